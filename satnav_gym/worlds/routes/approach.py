"""Approach routes: a short flight to one of two landmarks in view, for reinforcement learning."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np
from shapely import Point

from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.routes.landmark_index import LandmarkIndex
from satnav_gym.worlds.routes.limits import APPROACH, Limits
from satnav_gym.worlds.routes.route import Cue, Route, StartArea, StartRoutes, turned
from satnav_gym.worlds.sampling import child_rng, shuffled

FAMILY = APPROACH
STARTS_PER_PAIR = 200
MAX_NEIGHBOURS = 8  # a city centre has hundreds
_REACH_PER_RANGE = 1.7  # into the corners of the picture


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    """A start area is a pair of landmarks that one picture can hold."""
    landmarks, reach_m = (
        LandmarkIndex(feature_map, limits),
        _REACH_PER_RANGE * limits.landmark_range_m,
    )
    pairs = [
        (one, other)
        for one, centre in enumerate(landmarks.centres)
        for other in [each for each in landmarks.within(_point(centre), 2 * reach_m) if each > one][:MAX_NEIGHBOURS]
        if abs(centre - landmarks.centres[other]) > limits.goal_gap_m(FAMILY)
    ]
    for pair in shuffled(pairs, rng):
        yield _start_area(pair, landmarks, limits, child_rng(rng))


def _start_area(pair: tuple[int, int], landmarks: LandmarkIndex, limits: Limits, rng: Random) -> StartArea:
    """Starts at any heading, with both in the picture, so that only the instruction tells which is the goal."""
    centres = [landmarks.centres[landmark] for landmark in pair]
    for _ in range(STARTS_PER_PAIR):
        start = sum(centres) / 2 + turned(limits.landmark_range_m * math.sqrt(rng.random()), 360 * rng.random())
        facing = turned(1j, 360 * rng.random())
        if all(
            limits.shows((centre - start) / facing) and limits.allows(FAMILY, _path(start, centre))
            for centre in centres
        ):
            in_view = landmarks.in_view(_point(start), _REACH_PER_RANGE * limits.landmark_range_m + limits.half_view_m)
            if not any(landmarks.lookalikes(landmark, in_view) for landmark in pair):
                yield _routes_from(start, facing, shuffled(pair, rng), landmarks)


def _routes_from(start: complex, facing: complex, goals: list[int], landmarks: LandmarkIndex) -> StartRoutes:
    for landmark in goals:
        cue = Cue("approach", {"landmark": landmarks.names[landmark]})
        yield Route("in_view", facing, _path(start, landmarks.centres[landmark]), [], [cue])


def _path(start: complex, goal: complex) -> np.ndarray:
    return np.array([start, goal])


def _point(point: complex) -> Point:
    return Point(point.real, point.imag)
