"""A north-up picture of any part of a scene, for maps."""

import math

import numpy as np
from PIL import Image

from satnav_gym.imagery.boxes import level_side
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.placement import linearise
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window

BACKGROUND = (46, 50, 56)


def blank_overview(grid: Grid) -> np.ndarray:
    """A plain background, uint8 (height, width, 3), for a simulator that has no overview."""
    return np.array(Image.new("RGB", (grid.width, grid.height), BACKGROUND))


def draw_overview(scene: Scene, grid: Grid) -> np.ndarray:
    """The scene resampled onto `grid`, as uint8 (height, width, 3). Parts outside the scene are `BACKGROUND`."""
    west, south, east, north = scene.placement.bounds_merc
    x_merc = min(max((grid.west_merc + grid.east_merc) / 2, west), east)
    y_merc = min(max((grid.south_merc + grid.north_merc) / 2, south), north)
    matrix = np.empty((2, 3))  # from the grid's pixels to the raster's
    for axis in (0, 1):
        value, per_east, per_north = linearise(scene.placement.record, axis, x_merc, y_merc)
        corner = value + per_east * (grid.west_merc - x_merc) + per_north * (grid.north_merc - y_merc)
        matrix[axis] = per_east * grid.pixel_width_merc, -per_north * grid.pixel_height_merc, corner
    level = max(math.floor(math.log2(np.hypot(*matrix[:, :2].T).max())), 0)
    matrix /= 2**level

    corners = matrix @ [(0, grid.width, 0, grid.width), (0, 0, grid.height, grid.height), (1, 1, 1, 1)]
    window = Window(*map(math.floor, corners.min(axis=1)), *map(math.ceil, corners.max(axis=1)))
    window = window.clamped(level_side(scene.raster.width, level), level_side(scene.raster.height, level))
    pixels = np.empty((*window.shape, 3), np.uint8)
    scene.read(level, window, pixels)
    matrix[:, 2] -= window[:2]
    size, terms, bilinear = (grid.width, grid.height), matrix.ravel().tolist(), Image.Resampling.BILINEAR
    return np.array(
        Image.fromarray(pixels).transform(size, Image.Transform.AFFINE, terms, bilinear, fillcolor=BACKGROUND)
    )
