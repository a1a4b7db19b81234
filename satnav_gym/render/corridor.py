"""The ground that the camera will see along an agent's route, so that it can be read before it is needed.

None of this affects a frame. It only chooses what else to read along with what a frame needs.
"""

import math
from typing import NamedTuple

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled, compiled_no_alloc
from satnav_gym.imagery import tiles
from satnav_gym.imagery.placement import linearise
from satnav_gym.imagery.tiles import APRON_PX, CORE_HEIGHT, CORE_WIDTH, TILE_HEIGHT, TILE_WIDTH
from satnav_gym.render.camera import view_from

_REACH_RADII = 8  # a route is followed this far from the agent, in radii of the footprint
_MAX_CENTRES = 256


class Corridor(NamedTuple):
    """Overlapping discs along a route, in the pixels of one level. Each holds the footprint at every heading."""

    level: int
    radius: float
    centres: np.ndarray  # float64 (M, 2): x and y


@compiled
def corridor_of(
    route: np.ndarray, pose: np.ndarray, scene: Record, width: int, height: int, ground_per_altitude: float
) -> Corridor:
    """The part of a route, float64 (K, 3), that is near `pose`, as seen from the altitude of `pose`."""
    view = view_from(pose, scene, width, height, ground_per_altitude)
    radius = math.hypot(width, height) / 2 * math.hypot(view.right_x, view.right_y)
    reach, (own_x, own_y) = _REACH_RADII * radius, _pixel(pose, scene, view.level)
    centres, count, x, y = np.empty((_MAX_CENTRES, 2)), 0, own_x, own_y
    for index in range(len(route)):
        end_x, end_y = _pixel(route[index], scene, view.level)
        if index == 0:
            x, y = end_x, end_y
        is_last = index == 0 or index == len(route) - 1
        for _ in range(_MAX_CENTRES):  # which also ends the loop for a point that is far outside the scene
            left = math.hypot(end_x - x, end_y - y)
            stride = max(radius / 2, math.hypot(x - own_x, y - own_y) - reach)
            if not (left > stride or is_last):
                break
            x, y = (
                (x + (end_x - x) * stride / left, y + (end_y - y) * stride / left) if left > stride else (end_x, end_y)
            )
            if math.hypot(x - own_x, y - own_y) < reach and count < _MAX_CENTRES:
                centres[count, 0], centres[count, 1] = x, y
                count += 1
            if not left > stride:
                break
    return Corridor(view.level, radius, centres[:count])


@compiled
def _span_between(corridor: Corridor, top: float, bottom: float, left: float, right: float) -> tuple[float, float]:
    """Widen `left` to `right` by every part of the corridor that joins it between rows `top` and `bottom`."""
    count = len(corridor.centres)
    for turn in range(2 * count):  # there and back, to follow the route both ways
        x, y = corridor.centres[min(turn, 2 * count - 1 - turn)]
        half = _half_width(corridor.radius, y, top, bottom)
        if half and x - half <= right and x + half >= left:
            left, right = min(left, x - half), max(right, x + half)
    return left, right


@compiled
def widened(blocks: np.ndarray, corridor: Corridor, scene: Record) -> np.ndarray:
    """More `BLOCK`s, which ask for the rest of the corridor in the rows that one agent's waiting blocks need.

    A read costs mostly by the row, so these come almost free now, and would cost as much again later.
    """
    first_tile, columns, rows = tiles.level_layout(scene.width, scene.height, corridor.level)
    first_tile += scene.first_tile
    # Cells are the pieces of all the level's tiles, on one grid that starts at the first tile's corner.
    side = 1 << tiles.piece_shift(corridor.level)
    cell_width, cell_height = min(side, CORE_WIDTH), min(side, CORE_HEIGHT)
    across, down = CORE_WIDTH // cell_width, CORE_HEIGHT // cell_height
    last_across, last_down = (TILE_WIDTH - 1) // side, (TILE_HEIGHT - 1) // side

    lefts, rights = np.full((rows + 1) * down, columns * across + across), np.full((rows + 1) * down, -1)
    for block in blocks:
        row, column = divmod(block.tile - first_tile, columns)
        for band in range(row * down + block.top, row * down + block.bottom + 1):
            lefts[band] = min(lefts[band], column * across + block.left)
            rights[band] = max(rights[band], column * across + block.right)

    extra, count = np.zeros(2 * columns * np.count_nonzero(rights >= 0), blocks.dtype), 0
    for band in range(len(rights)):
        if rights[band] < 0:
            continue
        top = float(band * cell_height - APRON_PX)
        left, right = float(lefts[band] * cell_width - APRON_PX), (rights[band] + 1) * cell_width - APRON_PX - 1.0
        left, right = _span_between(corridor, top, top + cell_height, left, right)
        first, last = max(int(left + APRON_PX) // cell_width, 0), int(right + APRON_PX) // cell_width
        for row in range(max(-((last_down - band) // down), 0), min(band // down + 1, rows)):
            for column in range(max(-((last_across - first) // across), 0), min(last // across + 1, columns)):
                block, count = extra[count], count + 1
                block.tile, block.top, block.bottom = (
                    first_tile + row * columns + column,
                    band - row * down,
                    band - row * down,
                )
                block.left, block.right = max(first - column * across, 0), min(last - column * across, last_across)
    return extra[:count]


@compiled
def covering_windows(corridor: Corridor, band_height: int) -> np.ndarray:
    """The corridor as one window for each band of rows: int64 (M, 4) of left, top, right and bottom."""
    if not len(corridor.centres):
        return np.empty((0, 4), np.int64)
    first = math.floor((corridor.centres[:, 1].min() - corridor.radius + APRON_PX) / band_height)
    last = math.floor((corridor.centres[:, 1].max() + corridor.radius + APRON_PX) / band_height)
    windows, count = np.empty((last + 1 - first, 4), np.int64), 0
    for band in range(first, last + 1):
        top, left, right = band * band_height - APRON_PX, math.inf, -math.inf
        for x, y in corridor.centres:
            half = _half_width(corridor.radius, y, float(top), float(top + band_height))
            if half:
                left, right = min(left, x - half), max(right, x + half)
        if left < right:
            window, count = windows[count], count + 1
            window[0], window[1], window[2], window[3] = math.floor(left), top, math.ceil(right), top + band_height
    return windows[:count]


@compiled
def _half_width(radius: float, y: float, top: float, bottom: float) -> float:
    """Half the width, between two rows, of a disc whose centre is in row `y`."""
    return math.sqrt(max(radius**2 - max(top - y, y - bottom, 0.0) ** 2, 0.0))


@compiled_no_alloc
def _pixel(position: np.ndarray, scene: Record, level: int) -> tuple[float, float]:
    x_merc, y_merc = geo.to_mercator(position[0], position[1])
    column, row = linearise(scene.placement, 0, x_merc, y_merc)[0], linearise(scene.placement, 1, x_merc, y_merc)[0]
    return column / (1 << level), row / (1 << level)
