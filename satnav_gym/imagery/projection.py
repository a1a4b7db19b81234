"""Moving a raster's pixels into another coordinate reference system, and fitting a polynomial to that mapping."""

from pathlib import Path

import numpy as np
import pyproj
from affine import Affine
from numpy.polynomial import polynomial
from rasterio.crs import CRS

from satnav_gym.errors import SceneError

MAX_DEGREE = 7
_WANTED_ERROR_PX, _MAX_ERROR_PX = 0.002, 1.0


def pixel_lattice(width: int, height: int) -> np.ndarray:
    """Columns and rows, of shape (2, points), spread evenly over a raster. The first point is its corner, (0, 0)."""
    fractions = np.linspace(0, 1, 25)
    return np.array(np.meshgrid(fractions * width, fractions * height)).reshape(2, -1)


def to_crs_units(transform: Affine, pixels: np.ndarray) -> np.ndarray:
    """Apply an affine transform to points of shape (2, points)."""
    matrix = np.reshape(transform[:6], (2, 3))
    return matrix[:, :2] @ pixels + matrix[:, 2:]


def reproject_points(path: Path, points: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    """Points of shape (2, points) in another CRS, all by the datum shift that PROJ chooses for the middle one.

    PROJ would choose a shift for each point, and two shifts differ by up to a few metres. Imagery that is continuous
    would then be torn where the choice changes, as it does along the former border inside Germany.
    """
    try:
        transformer = pyproj.Transformer.from_crs(source.to_wkt(), target.to_wkt(), always_xy=True)
        each_its_own = np.array(transformer.transform(*points))
        if not np.isfinite(each_its_own).all():
            return each_its_own
        # The shift of the middle may come from a grid that ends inside the raster. A corner's is then tried.
        for index in (points.shape[1] // 2, 0, -1, 24, -25):
            transformer.transform(*points[:, index].tolist())
            moved = np.array(_last_operation(transformer).transform(*points))
            if np.isfinite(moved).all():
                return moved
        return each_its_own
    except pyproj.exceptions.ProjError as error:
        raise SceneError(f"{path}: its CRS cannot be placed on the Earth: {error}") from None


def _last_operation(transformer: pyproj.Transformer) -> pyproj.Transformer:
    try:
        return transformer.get_last_used_operation()
    except pyproj.exceptions.ProjError:  # the two systems are the same, so PROJ was not called
        return transformer


def fit_polynomial(path: Path, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The polynomial of the lowest degree that takes `points`, from -1 to 1, to `pixels`; both of shape (points, 2).

    Returns:
        The terms of the column and of the row, by powers of x and y, of shape (2, degree + 1, degree + 1).
    """
    for degree in range(1, MAX_DEGREE + 1):
        powers = polynomial.polyvander2d(points[:, 0], points[:, 1], (degree, degree))
        terms = np.linalg.lstsq(powers, pixels, rcond=None)[0]
        if (error_px := np.abs(powers @ terms - pixels).max()) <= _WANTED_ERROR_PX:
            break
    if error_px > _MAX_ERROR_PX:
        raise SceneError(f"{path}: covers too much of the Earth for its CRS; cut it, or warp it to EPSG:3857")
    return terms.T.reshape(2, degree + 1, degree + 1)
