"""Maps for web pages, which lay lines over a picture of the ground. Both are placed in metres east and south."""

import base64
from typing import Any, NamedTuple

import numpy as np
import simplejpeg

from satnav_gym import geo
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.overview import blank_overview
from satnav_gym.sim.backend import Backend
from satnav_gym.task.top_down_map import to_mercator


class Square(NamedTuple):
    """The ground that a map shows."""

    left_m: float
    top_m: float
    side_m: float

    @staticmethod
    def around(points: Any, padding_m: float) -> "Square":
        low, high = np.min(points, axis=0), np.max(points, axis=0)
        side_m = float((high - low).max() + 2 * max(padding_m, 1.0))
        left_m, top_m = ((low + high - side_m) / 2).tolist()
        return Square(left_m, top_m, side_m)

    def holds(self, x_m: float, y_m: float) -> bool:
        return 0 <= x_m - self.left_m <= self.side_m and 0 <= y_m - self.top_m <= self.side_m


class Plane:
    """The Mercator plane, moved to an origin and scaled to true metres there."""

    def __init__(self, origin: Any) -> None:
        self._origin_merc = to_mercator([origin])[0]
        self._scale = geo.mercator_scale(self._origin_merc[1])

    def points(self, positions: Any) -> list[list[float]]:
        return ((to_mercator(positions) - self._origin_merc) / (self._scale, -self._scale)).round(2).tolist()

    def lon_lat(self, x_m: float, y_m: float) -> tuple[float, float]:
        return geo.to_lon_lat(*self._mercator(x_m, y_m))

    def grid(self, square: Square, side_px: int) -> Grid:
        pixel_merc = square.side_m * self._scale / side_px
        return Grid(*self._mercator(square.left_m, square.top_m), pixel_merc, pixel_merc, side_px, side_px)

    def _mercator(self, x_m: float, y_m: float) -> tuple[float, float]:
        x_merc, y_merc = self._origin_merc.tolist()
        return x_merc + x_m * self._scale, y_merc - y_m * self._scale


def draw_ground(backend: Backend, grid: Grid) -> np.ndarray:
    """A north-up picture of part of the scene that agent 0 is in, as uint8 (H, W, 3)."""
    picture = backend.overview(0, grid)
    return blank_overview(grid) if picture is None else picture


def as_jpeg(picture: np.ndarray, quality: int) -> bytes:
    return simplejpeg.encode_jpeg(picture, quality, colorsubsampling="420")


def as_data_url(picture: np.ndarray, quality: int) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(picture, quality)).decode()}"
