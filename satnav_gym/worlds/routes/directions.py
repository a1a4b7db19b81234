"""Directions: routes of distances and turns alone, for a scene with no map."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product
from random import Random

import numpy as np

from satnav_gym.worlds.features import FeatureMap, LocalPlane
from satnav_gym.worlds.routes.limits import DIRECTIONS, Limits
from satnav_gym.worlds.routes.route import Cue, Route, StartArea, StartRoutes, side_of, straight_path, turned
from satnav_gym.worlds.sampling import child_rng, shuffled

FAMILY = DIRECTIONS
SUBTYPES = {1: "one_turn", 2: "two_turn", 3: "three_turn"}
START_AREA_SPACING_M = 45.0
MAX_START_AREAS = 250_000
HEADINGS_DEG = range(0, 360, 3)
DRAWS_PER_START = 60
LONGEST_LEG_M = 200.0


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    """A start area is a point of a square lattice, with a start at each heading."""
    whole = replace(limits, region=None)
    from_centre = chain.from_iterable(_start_area(0j, feature_map.plane, whole, child_rng(rng)))
    if not any(limits.fits(FAMILY, route.path) for route in from_centre):
        return  # no other point has more room, and a large scene has too many to try
    east_m, north_m = limits.half_extent_m
    spacing_m = max(
        min(START_AREA_SPACING_M, limits.free_radius_m / 2), math.sqrt(4 * east_m * north_m / MAX_START_AREAS)
    )
    ticks_m = (spacing_m * np.arange(-(m // spacing_m), m // spacing_m + 1) for m in limits.half_extent_m)
    for point in shuffled([complex(*point) for point in product(*ticks_m)], rng):
        if limits.is_navigable(point) and limits.may_use(np.array([point]), needs_detail=True):
            yield _start_area(point, feature_map.plane, limits, child_rng(rng))


def _start_area(start: complex, plane: LocalPlane, limits: Limits, rng: Random) -> StartArea:
    for heading_deg in shuffled(HEADINGS_DEG, rng):
        yield _routes_from(start, turned(1j, heading_deg), plane.scale_at(start.imag), limits, rng)


def _routes_from(start: complex, facing: complex, scale: float, limits: Limits, rng: Random) -> StartRoutes:
    """Routes of whole steps and whole turning actions, so that an agent can do exactly what the instruction says."""
    angles_deg = limits.turn_angles_deg()
    most_strides = max(2, int(min(LONGEST_LEG_M, 1.5 * limits.free_radius_m, limits.longest_m / 2) / limits.stride_m))
    drawn = set()
    for _ in range(DRAWS_PER_START if angles_deg else 0):
        turns = rng.randint(1, len(SUBTYPES))
        corners, direction, cues = [start], facing, []
        for leg in range(turns + 1):
            if leg:
                angle_deg = rng.choice(angles_deg) * rng.choice((-1, 1))
                direction = turned(direction, angle_deg)
                cues.append(Cue("turn_here", {"side": side_of(angle_deg), "degrees": abs(angle_deg)}))
            length_m = limits.stride_m * rng.randint(1 + most_strides // 4, most_strides)
            corners.append(corners[-1] + direction * length_m * scale)
            cues.append(Cue("go", {"metres": length_m}))
            if not limits.is_in_bounds(corners[-1]):
                break
        else:
            if tuple(corners) not in drawn:
                drawn.add(tuple(corners))
                path = straight_path(corners, limits.stride_m * scale)
                yield Route(SUBTYPES[turns], facing, *path, [*cues, Cue("stop_here")])
