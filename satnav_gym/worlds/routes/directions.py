"""Directions: routes of distances and turns alone, for a scene with no map."""

import math
from collections.abc import Iterator
from itertools import chain, product
from random import Random

import numpy as np

from satnav_gym.worlds.features import Frame, Map
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import Cue, Fan, Origin, Route, side_of, straight_path, turned
from satnav_gym.worlds.sampling import fork, shuffled

FAMILY = "Directions"
SUBTYPES = {1: "one_turn", 2: "two_turn", 3: "three_turn"}
ORIGIN_SPACING_M = 45.0
MOST_ORIGINS = 250_000
HEADINGS_DEG = range(0, 360, 3)
DRAWS_PER_START = 60
LONGEST_LEG_M = 200.0


def origins(chart: Map, limits: Limits, rng: Random) -> Iterator[Origin]:
    """An origin is a point of a square lattice, with a start at each heading."""
    from_centre = chain.from_iterable(_origin(0j, chart.frame, limits, fork(rng)))
    if not any(limits.admits(FAMILY, route.path) for route in from_centre):
        return  # no other point has more room, and a large scene has too many to try
    east_m, north_m = limits.airspace_m
    spacing_m = max(min(ORIGIN_SPACING_M, limits.room_m / 2), math.sqrt(4 * east_m * north_m / MOST_ORIGINS))
    ticks_m = (spacing_m * np.arange(-(m // spacing_m), m // spacing_m + 1) for m in limits.airspace_m)
    for point in shuffled([complex(*point) for point in product(*ticks_m)], rng):
        if limits.is_navigable(point):
            yield _origin(point, chart.frame, limits, fork(rng))


def _origin(start: complex, frame: Frame, limits: Limits, rng: Random) -> Origin:
    for heading_deg in shuffled(HEADINGS_DEG, rng):
        yield _fan(start, turned(1j, heading_deg), frame.drift_at(start.imag), limits, rng)


def _fan(start: complex, facing: complex, drift: float, limits: Limits, rng: Random) -> Fan:
    """Whole steps and whole turning actions, so that the instruction can be flown to the letter."""
    angles_deg = limits.turn_angles_deg()
    most_strides = max(2, int(min(LONGEST_LEG_M, 1.5 * limits.room_m, limits.longest_m / 2) / limits.stride_m))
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
            corners.append(corners[-1] + direction * length_m * drift)
            cues.append(Cue("go", {"metres": length_m}))
            if not limits.is_in_airspace(corners[-1]):
                break
        else:
            if tuple(corners) not in drawn:
                drawn.add(tuple(corners))
                path = straight_path(corners, limits.stride_m * drift)
                yield Route(SUBTYPES[turns], facing, *path, [*cues, Cue("stop_here")])
