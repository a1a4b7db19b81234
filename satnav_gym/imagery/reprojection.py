"""A raster in any CRS or orientation, resampled onto a Mercator grid.

GDAL's warp gives a pixel different values in different windows. Here a pixel depends on its place alone:
PROJ is asked only at a fixed lattice of knots, and positions between knots are interpolated.
"""

import math

import numpy as np
import pyproj

from satnav_gym.errors import SceneError
from satnav_gym.geo import MERCATOR_RADIUS_M
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.window import Window
from satnav_gym.jit import compiled_without_gil

_KNOT_SPACING_PX = 32
_WORLD_EDGE_MERC = math.pi * MERCATOR_RADIUS_M
_PHASES = 256


def _cubic_weights() -> np.ndarray:
    """Catmull-Rom taps by sub-pixel phase. Bilinear taps would blur a second time before the camera does."""
    distance = np.abs(np.arange(_PHASES)[:, None] / _PHASES - np.arange(-1, 3))
    near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
    weights = np.rint(np.where(distance < 1, near, far) * 1024).astype(np.int32)
    weights[:, 1] += 1024 - weights.sum(axis=1)
    return weights


_CUBIC_WEIGHTS = _cubic_weights()


class Reprojection:
    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        try:
            self._from_mercator = pyproj.Transformer.from_crs(3857, raster.crs.to_wkt(), always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise SceneError(f"{raster.path}: its CRS cannot be placed on the Earth: {error}") from None
        self.grid = self._enclosing_grid()

    def source_pixels(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the crossings of these ascending grid columns and rows lie in the raster."""
        columns, rows = columns / _KNOT_SPACING_PX, rows / _KNOT_SPACING_PX
        knot_columns, knot_rows = (
            np.arange(math.floor(a[0]), math.floor(a[-1]) + 2) for a in (columns, rows)
        )
        x_merc, y_merc = np.meshgrid(
            self.grid.west_merc + knot_columns * _KNOT_SPACING_PX * self.grid.pixel_width_merc,
            self.grid.north_merc - knot_rows * _KNOT_SPACING_PX * self.grid.pixel_height_merc,
        )
        x, y = np.nan_to_num(self._from_mercator.transform(x_merc, y_merc), posinf=1e12, neginf=-1e12)
        a, b, c, d, e, f = (~self._raster.transform)[:6]
        return _interpolate(a * x + b * y + c, columns, rows), _interpolate(d * x + e * y + f, columns, rows)

    def read_rgb(self, window: Window, out: np.ndarray) -> None:
        centres = np.arange(window.left, window.right) + 0.5, np.arange(window.top, window.bottom) + 0.5
        columns, rows = self.source_pixels(*centres)
        reach = Window(
            int(columns.min()) - 3, int(rows.min()) - 3, int(columns.max()) + 3, int(rows.max()) + 3
        )
        reach = reach.clamped(self._raster.width, self._raster.height)
        source = np.empty((*reach.shape, 3), np.uint8)
        self._raster.read_rgb(reach, source)
        _resample(source, reach.left, reach.top, columns, rows, out)

    def _to_mercator(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        a, b, c, d, e, f = self._raster.transform[:6]
        x, y = a * columns + b * rows + c, d * columns + e * rows + f
        return np.array(self._from_mercator.transform(x, y, direction="INVERSE"))

    def _enclosing_grid(self) -> Grid:
        """Square pixels, as fine as the raster's finer axis is at its centre."""
        raster, fractions = self._raster, np.linspace(0, 1, 33)
        x_merc, y_merc = self._to_mercator(*np.meshgrid(fractions * raster.width, fractions * raster.height))
        if not (np.isfinite(x_merc).all() and (np.abs(y_merc) < _WORLD_EDGE_MERC).all()):
            raise SceneError(
                f"{raster.path}: lies beyond Web Mercator's 85 degrees of latitude; is its CRS right?"
            )
        if np.ptp(x_merc) > _WORLD_EDGE_MERC:
            raise SceneError(f"{raster.path}: crosses the antimeridian; cut it at longitude 180")
        corner = self._to_mercator(
            raster.width / 2 + np.array([0, 1, 0]), raster.height / 2 + np.array([0, 0, 1])
        )
        pixel_merc = float(np.hypot(*(corner[:, 1:] - corner[:, :1])).min())
        width, height = (math.ceil(np.ptp(values) / pixel_merc - 1e-6) for values in (x_merc, y_merc))
        return Grid(float(x_merc.min()), float(y_merc.max()), pixel_merc, pixel_merc, width, height)


@compiled_without_gil
def _interpolate(knots: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Bilinear values at these positions, which count knots from the grid's corner."""
    out = np.empty((len(rows), len(columns)))
    lefts, across = (
        (np.floor(columns) - math.floor(columns[0])).astype(np.uint32),
        columns - np.floor(columns),
    )
    for i, row in enumerate(rows):
        above = math.floor(row) - math.floor(rows[0])
        line = knots[above] + (row - math.floor(row)) * (knots[above + 1] - knots[above])
        for j in range(len(columns)):
            out[i, j] = line[lefts[j]] + across[j] * (line[lefts[j] + 1] - line[lefts[j]])
    return out


@compiled_without_gil
def _resample(
    source: np.ndarray, left: int, top: int, columns: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Sample `source`, the raster's window at (`left`, `top`), with its edge pixels repeating."""
    height, width, _ = source.shape
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            column, column_phase = divmod(math.floor((columns[i, j] - 0.5) * _PHASES + 0.5), _PHASES)
            row, row_phase = divmod(math.floor((rows[i, j] - 0.5) * _PHASES + 0.5), _PHASES)
            red = green = blue = 1 << 19
            for tap_y in range(4):
                y = np.uint32(min(max(row - top + tap_y - 1, 0), height - 1))
                for tap_x in range(4):
                    x = np.uint32(min(max(column - left + tap_x - 1, 0), width - 1))
                    weight = _CUBIC_WEIGHTS[row_phase, tap_y] * _CUBIC_WEIGHTS[column_phase, tap_x]
                    red += weight * source[y, x, 0]
                    green += weight * source[y, x, 1]
                    blue += weight * source[y, x, 2]
            out[i, j, 0] = min(max(red >> 20, 0), 255)
            out[i, j, 1] = min(max(green >> 20, 0), 255)
            out[i, j, 2] = min(max(blue >> 20, 0), 255)
