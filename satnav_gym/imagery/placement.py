"""Where a raster lies on the Mercator plane, whatever its CRS and orientation.

A raster is never resampled into another grid, which would blur it before the camera does. A polynomial,
fitted to PROJ once, takes the camera to the raster's own pixels instead.
"""

import math

import numpy as np
from numpy.polynomial import polynomial
from rasterio.crs import CRS

from satnav_gym._runtime.compiling import Record, compiled_no_alloc
from satnav_gym.errors import SceneError
from satnav_gym.geo import MERCATOR_RADIUS_M
from satnav_gym.imagery.projection import MAX_DEGREE, fit_polynomial, pixel_lattice, reproject_points, to_crs_units
from satnav_gym.imagery.raster import Raster

_WORLD_EDGE_MERC = math.pi * MERCATOR_RADIUS_M

PLACEMENT = np.dtype(
    [
        ("x_merc", "f8"),  # the middle of the box round the raster
        ("y_merc", "f8"),
        ("half_width_merc", "f8"),
        ("half_height_merc", "f8"),
        ("degree", "i8"),
        # Of the raster's column and of its row, by powers of x and y as they go from -1 to 1 across the box.
        ("terms", "f8", (2, MAX_DEGREE + 1, MAX_DEGREE + 1)),
    ]
)


class Placement:
    """The mapping from Mercator metres to a raster's pixels.

    Raises:
        SceneError: The raster lies beyond Web Mercator's limits, crosses the antimeridian, or has an unusable CRS.
    """

    def __init__(self, raster: Raster) -> None:
        a, b, _, d, e, _ = raster.transform[:6]
        is_mercator, pixels = raster.crs == CRS.from_epsg(3857), pixel_lattice(raster.width, raster.height)
        points_merc = _to_mercator(raster, pixels, is_mercator)
        low, high = points_merc.min(axis=1), points_merc.max(axis=1)
        self.is_rectangle = is_mercator and (b == d == 0 or a == e == 0)
        """Whether the raster fills its box."""
        self.bounds_merc: tuple[float, ...] = (*low.tolist(), *high.tolist())
        """West, south, east and north."""
        self._middle, self._half = (low + high) / 2, (high - low) / 2
        self._terms = fit_polynomial(raster.path, (points_merc.T - self._middle) / self._half, pixels.T)

        self.record = np.zeros(1, PLACEMENT)[0]
        """The same mapping as one `PLACEMENT`, for compiled code."""
        padding = MAX_DEGREE + 1 - len(self._terms[0])
        for name, value in zip(
            PLACEMENT.names or (), (*self._middle, *self._half, len(self._terms[0]) - 1), strict=False
        ):
            self.record[name] = value
        self.record["terms"] = np.pad(self._terms, ((0, 0), (0, padding), (0, padding)))
        self.pixel_merc = 1 / max(math.hypot(*linearise(self.record, axis, *self._middle)[1:]) for axis in (0, 1))
        """The size of a pixel along its finer axis, in the middle."""

    def pixels_at(self, xs_merc: np.ndarray, ys_merc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The raster's column and row at every pair of an x and a y, each of shape (ys, xs). Its corner is (0, 0)."""
        # The polynomial is meaningless far outside its box, so such points are moved to just outside it.
        xs, ys = (
            ((values - self._middle[axis]) / self._half[axis]).clip(-1.1, 1.1)
            for axis, values in enumerate((xs_merc, ys_merc))
        )
        return polynomial.polygrid2d(ys, xs, self._terms[0].T), polynomial.polygrid2d(ys, xs, self._terms[1].T)


@compiled_no_alloc
def linearise(placement: Record, axis: int, x_merc: float, y_merc: float) -> tuple[float, float, float]:
    """A point's column (axis 0) or row (axis 1), and how fast that grows per Mercator metre east and north."""
    x = (x_merc - placement.x_merc) / placement.half_width_merc
    y = (y_merc - placement.y_merc) / placement.half_height_merc
    value = per_x = per_y = 0.0
    for i in range(placement.degree, -1, -1):  # Horner's rule, with its derivatives
        inner = inner_per_y = 0.0
        for j in range(placement.degree, -1, -1):
            inner, inner_per_y = inner * y + placement.terms[axis, i, j], inner_per_y * y + inner
        value, per_x, per_y = value * x + inner, per_x * x + value, per_y * x + inner_per_y
    return value, per_x / placement.half_width_merc, per_y / placement.half_height_merc


def _to_mercator(raster: Raster, pixels: np.ndarray, is_mercator: bool) -> np.ndarray:
    points = to_crs_units(raster.transform, pixels)
    if not is_mercator:
        points = reproject_points(raster.path, points, raster.crs, CRS.from_epsg(3857))
    if not (np.isfinite(points).all() and (np.abs(points[1]) <= _WORLD_EDGE_MERC).all()):
        raise SceneError(f"{raster.path}: lies beyond Web Mercator's 85 degrees of latitude; is its CRS right?")
    if np.ptp(points[0]) > _WORLD_EDGE_MERC or np.abs(points[0]).max() > _WORLD_EDGE_MERC + 1:
        raise SceneError(f"{raster.path}: crosses the antimeridian; cut it at longitude 180")
    return points
