"""Approach routes: a short flight to the named one of the landmarks in view. They suit reinforcement learning."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np
from shapely import Point

from satnav_gym.worlds.features import Map
from satnav_gym.worlds.routes.limits import APPROACH, Limits
from satnav_gym.worlds.routes.route import Cue, Fan, Origin, Route, turned
from satnav_gym.worlds.routes.sights import Sights
from satnav_gym.worlds.sampling import fork, shuffled

FAMILY = APPROACH
STARTS_PER_PAIR = 200
MOST_NEIGHBOURS = 8  # a city centre has hundreds
_REACH_PER_SIGHT = 1.7  # into the corners of the picture


def origins(chart: Map, limits: Limits, rng: Random) -> Iterator[Origin]:
    """An origin is a pair of landmarks that one picture can hold."""
    sights, reach_m = Sights(chart.landmarks, limits.sight_m), _REACH_PER_SIGHT * limits.sight_m
    pairs = [
        (one, other)
        for one, centre in enumerate(sights.centres)
        for other in [each for each in sights.within(_point(centre), 2 * reach_m) if each > one][:MOST_NEIGHBOURS]
        if abs(centre - sights.centres[other]) > limits.goal_gap_m(FAMILY)
    ]
    for pair in shuffled(pairs, rng):
        yield _origin(pair, sights, limits, fork(rng))


def _origin(pair: tuple[int, int], sights: Sights, limits: Limits, rng: Random) -> Origin:
    """Starts at any heading, with both in the picture, so that only the instruction tells which is the goal."""
    centres = [sights.centres[landmark] for landmark in pair]
    for _ in range(STARTS_PER_PAIR):
        start = sum(centres) / 2 + turned(limits.sight_m * math.sqrt(rng.random()), 360 * rng.random())
        facing = turned(1j, 360 * rng.random())
        if all(
            limits.shows((centre - start) / facing) and limits.admits(FAMILY, _path(start, centre))
            for centre in centres
        ):
            in_view = sights.within(_point(start), _REACH_PER_SIGHT * limits.sight_m + limits.half_view_m)
            if not any(sights.has_namesake(landmark, in_view) for landmark in pair):
                yield _fan(start, facing, shuffled(pair, rng), sights)


def _fan(start: complex, facing: complex, landmarks: list[int], sights: Sights) -> Fan:
    for landmark in landmarks:
        cue = Cue("approach", {"landmark": sights.names[landmark]})
        yield Route("in_view", facing, _path(start, sights.centres[landmark]), [], [cue])


def _path(start: complex, goal: complex) -> np.ndarray:
    return np.array([start, goal])


def _point(point: complex) -> Point:
    return Point(point.real, point.imag)
