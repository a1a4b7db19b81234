"""A raster that has a place on the Earth, at any level of its pyramid."""

import numpy as np

from satnav_gym._runtime.compiling import compiled, compiled_without_gil
from satnav_gym.imagery.coverage import Coverage
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.placement import Placement
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.source import SceneLike, as_source
from satnav_gym.imagery.window import Window

_READ_WIDTH_PX, _READ_HEIGHT_PX = 2048, 256  # bounds the memory that a coarse level takes to build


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
    def grid(self) -> Grid:
        """The box round the scene, at about its resolution."""
        west, south, east, north = self.placement.bounds_merc
        width, height = (max(round(side / self.placement.pixel_merc), 1) for side in (east - west, north - south))
        return Grid(west, north, (east - west) / width, (north - south) / height, width, height)

    def read(self, level: int, window: Window, out: np.ndarray) -> None:
        """Fill `out` with a window of one level. Edge pixels repeat past the raster."""
        inside = window.clamped(level_side(self.raster.width, level), level_side(self.raster.height, level))
        # Where that part goes. For a window wholly outside, it is the nearest row or column.
        height, width = inside.shape
        top = min(max(inside.top - window.top, 0), len(out) - height)
        left = min(max(inside.left - window.left, 0), out.shape[1] - width)
        rows = out[top : top + height]
        if level:
            self._read_boxes(level, inside, rows[:, left : left + width])
        else:
            self.raster.read_rgb(inside, rows[:, left : left + width])
        if inside != window:
            rows[:, :left], rows[:, left + width :] = rows[:, left, None], rows[:, left + width - 1, None]
            out[:top], out[top + height :] = rows[0], rows[-1]

    def _read_boxes(self, level: int, window: Window, out: np.ndarray) -> None:
        source = Window(*(edge << level for edge in window)).clamped(self.raster.width, self.raster.height)
        sums = np.zeros(out.shape, np.int64)
        for part in source.split(_READ_WIDTH_PX, _READ_HEIGHT_PX):
            pixels = np.empty((*part.shape, 3), np.uint8)
            self.raster.read_rgb(part, pixels)
            _add_to_boxes(pixels, part.left - source.left, part.top - source.top, level, sums)
        _average_boxes(sums, *source.shape, level, out)


@compiled
def level_side(side_px: int, level: int) -> int:
    return ((side_px - 1) >> level) + 1


@compiled_without_gil
def _add_to_boxes(pixels: np.ndarray, left: int, top: int, level: int, sums: np.ndarray) -> None:
    """Rows are summed first, because that loop runs on vector instructions."""
    height, width, _ = pixels.shape
    rows, box = pixels.reshape(height, width * 3), 1 << level
    column_sums = np.empty(width * 3, np.uint16)  # holds _READ_HEIGHT_PX rows
    for first_row in range(0, height, box):
        column_sums[:] = 0
        for row in rows[first_row : first_row + box]:
            for i in range(width * 3):
                column_sums[i] += row[i]
        boxes = sums[(top + first_row) >> level, left >> level :]
        for i in range(level_side(width, level)):
            red = green = blue = 0
            for column in range(np.uint64(i * box), np.uint64(min((i + 1) * box, width))):
                at = column * np.uint64(3)
                red += column_sums[at]
                green += column_sums[at + np.uint64(1)]
                blue += column_sums[at + np.uint64(2)]
            boxes[i, 0] += red
            boxes[i, 1] += green
            boxes[i, 2] += blue


@compiled_without_gil
def _average_boxes(sums: np.ndarray, height: int, width: int, level: int, out: np.ndarray) -> None:
    """The mean, rounded half up. A box that overhangs the raster averages the pixels that it has."""
    box = 1 << level
    for row in range(sums.shape[0]):
        for column in range(sums.shape[1]):
            count = min(box, height - row * box) * min(box, width - column * box)
            for channel in range(3):
                total = sums[row, column, channel] + count // 2
                out[row, column, channel] = total >> 2 * level if count == box * box else total // count
