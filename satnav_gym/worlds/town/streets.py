"""A town's roads and its river: a grid with gaps in it, bent by smooth waves."""

import math
from itertools import pairwise, product
from random import Random

import numpy as np
import shapely
from shapely import LineString, MultiLineString

from satnav_gym.worlds.features import Way

# The outermost lines lie beyond the picture, so that roads run off its edge. The river takes the wide gap.
COLUMNS_M = (-720, -440, -265, -90, 90, 265, 440, 720)
ROWS_M = (-720, -440, -280, -120, 115, 280, 440, 720)
ROAD_WIDTH_M = 8.0
RIVER_WIDTH_M = 22.0
GAPS = 13
BEND_RADIUS_M = 45.0

Node = tuple[int, int]


def lay_out_ways(rng: Random) -> tuple[Way, ...]:
    phases = [rng.uniform(0, math.tau) for _ in range(5)]

    def bend(points_m: np.ndarray) -> np.ndarray:
        east_m, north_m = points_m.T
        east_shift_m = 24 * np.sin(north_m / 120 + east_m / 400 + phases[0]) + 16 * np.sin(east_m / 170 + phases[1])
        north_shift_m = 24 * np.sin(east_m / 130 - north_m / 350 + phases[2]) + 12 * np.sin(north_m / 190 + phases[3])
        return points_m + np.column_stack([east_shift_m, north_shift_m])

    east_m = np.arange(COLUMNS_M[0], COLUMNS_M[-1], 4.0)
    river = LineString(np.column_stack([east_m, 36 * np.sin(east_m / 72 + phases[4])]))
    streets = shapely.get_parts(shapely.line_merge(MultiLineString(_grid_with_gaps(rng))))
    roads = [_round_corners(street.simplify(0).normalize()).segmentize(4) for street in streets]
    roads.sort(key=lambda road: road.coords[0] + road.coords[1])
    return (
        Way("river", shapely.transform(river, bend), RIVER_WIDTH_M),
        *(Way("road", shapely.transform(road, bend), ROAD_WIDTH_M) for road in roads),
    )


def _grid_with_gaps(rng: Random) -> list[tuple[Node, Node]]:
    links = [((x, a), (x, b)) for x, (a, b) in product(COLUMNS_M[1:-1], pairwise(ROWS_M))]
    links += [((a, y), (b, y)) for y, (a, b) in product(ROWS_M[1:-1], pairwise(COLUMNS_M))]
    for _ in range(GAPS):
        # A node keeps two links at least, so that no road is a dead end.
        junctions = {node for link in links for node in link if sum(node in other for other in links) > 2}
        links.remove(rng.choice([link for link in links if junctions.issuperset(link)]))
    return links


def _round_corners(street: LineString) -> LineString:
    """Sweeping bends, which nobody could take for a turn at a junction."""
    points_m = np.array(street.coords)
    rounded = [points_m[0]]
    t = np.linspace(0, 1, 16)[:, None]
    for before, corner, after in zip(points_m, points_m[1:], points_m[2:], strict=False):
        back, on = ((end - corner) * BEND_RADIUS_M / math.dist(end, corner) for end in (before, after))
        rounded.extend(corner + (1 - t) ** 2 * back + t**2 * on)
    return LineString([*rounded, points_m[-1]])
