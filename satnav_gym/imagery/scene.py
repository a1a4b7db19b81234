"""A raster that has a place on the Earth, at any level of its pyramid."""

import numpy as np

from satnav_gym.imagery import boxes
from satnav_gym.imagery.boxes import level_side
from satnav_gym.imagery.coverage import Coverage
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.placement import Placement
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.source import SceneLike, as_source
from satnav_gym.imagery.window import Window

_READ_WIDTH_PX = 4096  # bounds the memory that a coarse level takes to build


class Scene:
    """A scene's pixels, its place on the Mercator plane, and where it has imagery.

    Level `n` of its pyramid averages boxes of 2**n pixels a side, counted from the raster's first row and column.

    Args:
        scene: A raster file, a folder of adjoining tiles, or a `SceneSource` that adds settings to one of these.

    Raises:
        MissingFileError: There is no such file or folder.
        SceneError: It cannot be read as georeferenced imagery.
    """

    def __init__(self, scene: SceneLike) -> None:
        self.source = as_source(scene)
        self.raster = Raster(self.source)
        self.placement = Placement(self.raster)
        is_whole = self.placement.is_rectangle and not self.raster.may_have_gaps
        self.coverage = None if is_whole else Coverage(self.raster, self.placement)

    def has_changed(self) -> bool:
        """Whether any of the scene's files has changed on disk since it was opened."""
        return self.raster.has_changed()

    @property
    def is_slow_at_full_resolution(self) -> bool:
        """Whether a read decodes or joins files, and does not only copy bytes."""
        return self.raster.is_compressed or self.source.path.is_dir()

    @property
    def grid(self) -> Grid:
        """The box round the scene, at about its resolution."""
        west, south, east, north = self.placement.bounds_merc
        width, height = (max(round(side / self.placement.pixel_merc), 1) for side in (east - west, north - south))
        return Grid(west, north, (east - west) / width, (north - south) / height, width, height)

    def read(self, level: int, window: Window, out: np.ndarray) -> None:
        """Fill `out`, uint8 (rows, columns, 3), with a window of one level. Edge pixels repeat past the raster."""
        inside = window.clamped(level_side(self.raster.width, level), level_side(self.raster.height, level))
        if inside == window:
            self._read_inside(level, window, out)
            return
        # Where that part goes. For a window wholly outside, it is the nearest row or column.
        height, width = inside.shape
        top = min(max(inside.top - window.top, 0), len(out) - height)
        left = min(max(inside.left - window.left, 0), out.shape[1] - width)
        rows = out[top : top + height]
        self._read_inside(level, inside, rows[:, left : left + width])
        rows[:, :left], rows[:, left + width :] = rows[:, left, None], rows[:, left + width - 1, None]
        out[:top], out[top + height :] = rows[0], rows[-1]

    def _read_inside(self, level: int, window: Window, out: np.ndarray) -> None:
        if not level:
            self.raster.read_rgb(window, out)
            return
        right, bottom = min(window.right << level, self.raster.width), min(window.bottom << level, self.raster.height)
        source = Window(window.left << level, window.top << level, right, bottom)
        is_small = level <= boxes.MAX_SMALL_LEVEL
        if is_small and self.raster.try_read_small_boxes(source, level, out):
            return
        sums = np.zeros(0 if is_small else out.shape, np.int64)
        for part in source.split(_READ_WIDTH_PX, boxes.MAX_ROWS):
            pixels, top, left = np.empty((*part.shape, 3), np.uint8), part.top - source.top, part.left - source.left
            self.raster.read_rgb(part, pixels)
            if is_small:
                boxes.average_small_boxes(pixels, level, out, top >> level, left >> level)
            else:
                boxes.add_to_large_boxes(pixels, level, sums, top, left)
        if not is_small:
            out[:] = boxes.average_large_boxes(sums, *source.shape, level)
