"""Decoding the imagery along some routes, to find damage before an agent flies there."""

from collections.abc import Iterable

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled
from satnav_gym.imagery.placement import linearise
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window

_CELL_PX = 1024


def check_imagery_along(scene: Scene, routes: Iterable[np.ndarray], reach_per_altitude: float) -> None:
    """Decode all that a camera can see from these routes. An uncompressed scene has nothing to decode.

    The routes are first gathered on a coarse grid, which is then read in the file's order, so that nothing is
    decoded twice.

    Args:
        scene: The scene.
        routes: For each, its `[lon, lat, alt]` positions, of shape (points, 3). The first altitude is the camera's.
        reach_per_altitude: The distance from the agent to a corner of its picture, for each metre of altitude.

    Raises:
        SceneError: Some of that imagery is damaged.
    """
    raster, placement = scene.raster, scene.placement
    if not raster.is_compressed:
        return
    is_seen = np.zeros((-(-raster.height // _CELL_PX), -(-raster.width // _CELL_PX)), bool)
    for route in routes:
        _mark_route(route, placement.record, reach_per_altitude / placement.pixel_merc, is_seen)
    for top, left in (np.argwhere(is_seen) * _CELL_PX).tolist():
        raster.check(Window(left, top, left + _CELL_PX, top + _CELL_PX).clamped(raster.width, raster.height))


@compiled
def _mark_route(route: np.ndarray, placement: Record, reach_px_per_altitude: float, is_seen: np.ndarray) -> None:
    """Mark the cells in the box round each leg."""
    last_column = last_row = 0.0
    for index in range(len(route)):
        x_merc, y_merc = geo.to_mercator(route[index, 0], route[index, 1])
        # The placement means nothing outside its box, where a wrong route may go.
        x_merc = placement.x_merc + _within(x_merc - placement.x_merc, placement.half_width_merc)
        y_merc = placement.y_merc + _within(y_merc - placement.y_merc, placement.half_height_merc)
        column, row = linearise(placement, 0, x_merc, y_merc)[0], linearise(placement, 1, x_merc, y_merc)[0]
        if index:
            reach_px = geo.mercator_scale(y_merc) * route[0, 2] * reach_px_per_altitude
            left, right = _cells(column, last_column, reach_px)
            top, bottom = _cells(row, last_row, reach_px)
            is_seen[top:bottom, left:right] = True
        last_column, last_row = column, row


@compiled
def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@compiled
def _cells(first_px: float, second_px: float, reach_px: float) -> tuple[int, int]:
    low, high = min(first_px, second_px) - reach_px, max(first_px, second_px) + reach_px
    return int(max(low, 0) // _CELL_PX), int(max(high, 0) // _CELL_PX) + 1
