"""A scene's pixels in a map's coordinates, at about the detail that a policy sees."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from skimage.color import rgb2lab

from satnav_gym.imagery.overview import draw_overview
from satnav_gym.imagery.scene import Scene
from satnav_gym.worlds.features import LocalPlane

TILE_PX = 256
PIXELS_PER_REACH = 90  # 128 pixels across a square picture
FINEST_PIXEL_M = 0.5
CACHED_TILES = 512  # 100 MB

Tile = tuple[int, int]
"""A tile's column and row. Tile (0, 0) has its north-west corner at the plane's centre."""


class Picture:
    """The scene is read in tiles, and only where it is looked at.

    Args:
        scene: The imagery.
        plane: The coordinates of the points that are looked up: complex metres, east + i north.
        reach_m: The distance from the drone to a corner of its picture.
    """

    def __init__(self, scene: Scene, plane: LocalPlane, reach_m: float) -> None:
        self.reach_m = reach_m
        self.pixel_m = max(reach_m / PIXELS_PER_REACH, FINEST_PIXEL_M)
        self.tile_m = TILE_PX * self.pixel_m
        self._scene, self._plane = scene, plane
        self.tile = lru_cache(CACHED_TILES)(self.read_tile)

    def rgb_at(self, points: np.ndarray) -> np.ndarray:
        """The nearest pixels, as uint8 of shape (*points.shape, 3)."""
        colours = np.empty((points.size, 3), np.uint8)
        for tile, chosen, rows, columns in self.by_tile(points.ravel()):
            colours[chosen] = self.tile(tile)[rows, columns]
        return colours.reshape(*points.shape, 3)

    def lab_at(self, points: np.ndarray) -> np.ndarray:
        """The same in CIELAB, where a distance of 10 is a difference that anyone sees."""
        return to_lab(self.rgb_at(points))

    def by_tile(self, points: np.ndarray) -> Iterator[tuple[Tile, np.ndarray, np.ndarray, np.ndarray]]:
        """Each tile that holds some of the points, which those are, and their rows and columns in it."""
        across, columns = np.divmod(np.floor(points.real / self.pixel_m).astype(int), TILE_PX)
        down, rows = np.divmod(np.floor(-points.imag / self.pixel_m).astype(int), TILE_PX)
        keys = across + 1j * down
        for key in np.unique(keys).tolist():
            chosen = keys == key
            yield (int(key.real), int(key.imag)), chosen, rows[chosen], columns[chosen]

    def point_at(self, tile: Tile, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The centres of a tile's pixels."""
        return (tile[0] * TILE_PX + columns + 0.5 - 1j * (tile[1] * TILE_PX + rows + 0.5)) * self.pixel_m

    def read_tile(self, tile: Tile) -> np.ndarray:
        """A tile as uint8 of shape (TILE_PX, TILE_PX, 3). `tile` does the same, and keeps it."""
        grid = self._plane.grid(tile[0] * self.tile_m, -tile[1] * self.tile_m, self.pixel_m, TILE_PX)
        return draw_overview(self._scene, grid)


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """uint8 colours as float32 CIELAB."""
    return rgb2lab(rgb.astype(np.float32) / 255)


def difference(lab: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How different colours look. Hue counts double, since shade changes lightness and little else."""
    return np.sqrt(np.square(lab - other) @ np.array([1, 4, 4], np.float32))


def is_leafy(lab: np.ndarray) -> np.ndarray:
    """Whether colours are the green of grass or leaves."""
    return (lab[..., 1] < -5) & (lab[..., 2] > 2)
