"""LandmarkSet routes: straight legs from one landmark to the next, with one turn or two.

The expert must come within 3 m of each point, which is less than a step. So every leg is a whole number of
steps and every turn a whole number of turning actions, and a landmark serves only if such a leg ends over it.
"""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np
from shapely import LineString, Point

from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.routes.landmark_index import LandmarkIndex
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import (
    START_SPACING_M,
    Cue,
    Polyline,
    Route,
    StartArea,
    StartRoutes,
    side_of,
    straight_path,
    turn_deg,
    turned,
)
from satnav_gym.worlds.sampling import child_rng, shuffled

FAMILY = "LandmarkSet"
SUBTYPES = {2: "one_turn", 3: "two_turn"}  # by the number of legs
MAX_CHOICES = 8  # at each turn; a city centre has hundreds
SIDE_DEG, SIDE_GAP_M = 60, 30.0
FIRST_LEGS_M = range(60, 260, 20)
OVERFLOWN_M = 8.0
CACHED_LEGS = 50_000


class _Reach(NamedTuple):
    shortest_leg_m: float
    longest_leg_m: float
    off_centre_m: float
    least_turn_deg: float


TOWN, REAL_MAP = _Reach(70, 320, 4.5, 45), _Reach(50, 350, 10, 30)


class _Leg(NamedTuple):
    landmark: int
    turn_deg: float  # before the leg
    direction: complex
    length_m: float
    start: complex
    end: complex


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    """In a town, a start area is a landmark. On a real map it is the ground to one side of a landmark.

    A real map may have few landmarks that can be told apart, and too few routes would start at one.
    """
    routes = _LandmarkRoutes(feature_map, limits)
    if limits.is_real_map:
        for landmark, side_deg in shuffled(list(product(sorted(routes.distinct), range(0, 360, SIDE_DEG))), rng):
            yield routes.starts_toward(landmark, side_deg, child_rng(rng))
    else:
        for landmark in shuffled(sorted(routes.distinct), rng):
            yield routes.starts_above(landmark, child_rng(rng))


class _LandmarkRoutes:
    def __init__(self, feature_map: FeatureMap, limits: Limits) -> None:
        self._plane, self._limits = feature_map.plane, limits
        self._reach = REAL_MAP if limits.is_real_map else TOWN
        self._landmarks = LandmarkIndex(feature_map, limits)
        self._neighbours, self._describe = cache(self._find_neighbours), lru_cache(CACHED_LEGS)(self._cues)
        self._is_clear = cache(self._has_no_lookalike_on_the_way)
        self.distinct = set(self._landmarks.distinct())

    def starts_above(self, landmark: int, rng: Random) -> StartArea:
        opening = [Cue("start_above", {"landmark": self._landmarks.names[landmark]})]
        for first in shuffled(self._legs(landmark, self._landmarks.centres[landmark], None), rng):
            yield self._routes_from(opening, first, rng)

    def starts_toward(self, landmark: int, side_deg: int, rng: Random) -> StartArea:
        """Starts that face a landmark. Some headings are skipped, to keep them apart from the next side's."""
        end, stride_m = self._landmarks.centres[landmark], self._limits.stride_m
        lengths_m = sorted({stride_m * math.ceil(length_m / stride_m) for length_m in FIRST_LEGS_M})
        places = [
            (math.degrees(across_m / length_m), length_m)
            for length_m in lengths_m
            for across_m in np.arange(0, math.radians(SIDE_DEG) * length_m - SIDE_GAP_M, START_SPACING_M).tolist()
        ]
        for turn, length_m in shuffled(places, rng):
            direction = turned(1j, side_deg + turn)
            start = end - direction * length_m * self._plane.scale_at(end.imag)
            if self._limits.is_in_bounds(start) and self._has_no_lookalike_on_the_way(start, landmark):
                yield self._routes_from([], _Leg(landmark, 0, direction, length_m, start, end), rng)

    def _routes_from(self, opening: list[Cue], first: _Leg, rng: Random) -> StartRoutes:
        plans = []
        for second in self._onward(first, rng):
            plans += [[first, second], *([first, second, third] for third in self._onward(second, rng))]
        for legs in shuffled(plans, rng):
            names = [self._landmarks.names[leg.landmark] for leg in legs]
            path, corners = straight_path([first.start, *(leg.end for leg in legs)], self._limits.stride_m)
            if not self._limits.fits(FAMILY, path) or (self._limits.is_real_map and len(set(names)) < len(names)):
                continue
            cues = [*opening, *(cue for leg in legs for cue in self._describe(leg))]
            if self._limits.is_real_map:
                if cues[-1].kind == "pass_on_the_way":
                    cues.pop()  # "that building" must be the goal
                cues.append(Cue("stop_at", {"place": self._landmarks.kinds[legs[-1].landmark]}))
            else:
                cues.append(Cue("stop_above", {"landmark": names[-1]}))
            yield Route(SUBTYPES[len(legs)], first.direction, path, corners, cues)

    def _cues(self, leg: _Leg) -> list[Cue]:
        turn = Cue("turn_by", {"side": side_of(leg.turn_deg), "degrees": abs(leg.turn_deg)})
        # With its distances, a route could be flown blind.
        kind = "fly_until" if self._limits.is_real_map else "fly_to"
        fly = Cue(kind, {"landmark": self._landmarks.names[leg.landmark], "metres": leg.length_m})
        passed = self._landmarks.along(Polyline(np.array([leg.start, leg.end])), 0, leg.length_m)
        passed = [one for one in passed if one.is_brief and one.clear_from_m < 0]
        return [*([turn] if leg.turn_deg else []), fly, *(one.cue("pass_on_the_way") for one in passed[:1])]

    def _onward(self, leg: _Leg, rng: Random) -> list[_Leg]:
        return shuffled(self._legs(leg.landmark, leg.end, leg.direction), rng)[:MAX_CHOICES]

    def _find_neighbours(self, landmark: int) -> list[int]:
        """The landmarks that are one leg away."""
        here, landmarks = self._landmarks.centres[landmark], self._landmarks
        return [
            other
            for other in landmarks.within(Point(here.real, here.imag), self._reach.longest_leg_m)
            if other in self.distinct and abs(landmarks.centres[other] - here) > self._reach.shortest_leg_m
        ]

    def _has_no_lookalike_on_the_way(self, start: complex, target: int) -> bool:
        line = LineString([(point.real, point.imag) for point in (start, self._landmarks.centres[target])])
        if self._landmarks.lookalikes(target, self._landmarks.in_view(line)):
            return False
        if not self._limits.is_real_map:
            return True
        # A reader who comes right over a roof of about the right colour takes it for the landmark.
        overflown = set(self._landmarks.touching(line.buffer(OVERFLOWN_M, quad_segs=1)))
        overflown -= set(self._landmarks.touching(Point(start.real, start.imag).buffer(OVERFLOWN_M, quad_segs=1)))
        return not self._landmarks.rough_lookalikes(target, overflown)

    def _legs(self, landmark: int, here: complex, facing: complex | None) -> list[_Leg]:
        """The legs that end over another landmark. A first leg takes any course."""
        action_deg, stride_m = self._limits.config.simulator.turn_angle, self._limits.stride_m
        scale, legs = self._plane.scale_at(here.imag), []
        for target in self._neighbours(landmark):
            offset = self._landmarks.centres[target] - here
            angle_deg, direction = 0.0, offset / abs(offset)
            if facing is not None:
                angle_deg = action_deg * round(turn_deg(facing, offset) / action_deg)
                if not self._reach.least_turn_deg <= abs(angle_deg) <= 180 - self._reach.least_turn_deg:
                    continue
                direction = turned(facing, angle_deg)
            length_m = stride_m * round(abs(offset) / scale / stride_m)
            flown = direction * length_m * scale
            ends_over_it = abs(flown - offset) < min(self._reach.off_centre_m, self._limits.landmark_range_m)
            if ends_over_it and self._is_clear(self._landmarks.centres[landmark], target):
                legs.append(_Leg(target, angle_deg, direction, length_m, here, here + flown))
        return legs
