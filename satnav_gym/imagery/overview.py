"""A north-up picture of any part of a scene, for maps."""

import math

import numpy as np
from PIL import Image

from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window

BACKGROUND = (46, 50, 56)


def blank_overview(grid: Grid) -> np.ndarray:
    return np.tile(np.tile(np.array(BACKGROUND, np.uint8), (grid.width, 1)), (grid.height, 1, 1))


def draw_overview(scene: Scene, grid: Grid) -> np.ndarray:
    """The scene resampled onto `grid`, which may overhang it."""
    source, picture = scene.grid, blank_overview(grid)
    left = max(math.ceil((source.west_merc - grid.west_merc) / grid.pixel_width_merc), 0)
    right = min(math.floor((source.east_merc - grid.west_merc) / grid.pixel_width_merc), grid.width)
    top = max(math.ceil((grid.north_merc - source.north_merc) / grid.pixel_height_merc), 0)
    bottom = min(math.floor((grid.north_merc - source.south_merc) / grid.pixel_height_merc), grid.height)
    if left >= right or top >= bottom:
        return picture

    span = grid.pixel_width_merc / min(source.pixel_width_merc, source.pixel_height_merc)
    level = max(math.floor(math.log2(span)), 0)
    x0, x1 = (
        (grid.west_merc + column * grid.pixel_width_merc - source.west_merc)
        / source.pixel_width_merc
        / 2**level
        for column in (left, right)
    )
    y0, y1 = (
        (source.north_merc - grid.north_merc + row * grid.pixel_height_merc)
        / source.pixel_height_merc
        / 2**level
        for row in (top, bottom)
    )
    window = Window(math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1))
    pixels = np.empty((*window.shape, 3), np.uint8)
    scene.read(level, window, pixels)
    box = (x0 - window.left, y0 - window.top, x1 - window.left, y1 - window.top)
    resized = Image.fromarray(pixels).resize((right - left, bottom - top), Image.Resampling.BILINEAR, box)
    picture[top:bottom, left:right] = resized
    return picture
