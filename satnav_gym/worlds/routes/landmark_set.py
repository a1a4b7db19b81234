"""LandmarkSet routes: straight legs from one landmark to the next, with one turn or two.

The expert must come within 3 m of each point, which is less than a step. So every leg is a whole number of
steps and every turn a whole number of turning actions, and a landmark serves only if such a leg ends over it.
"""

from collections.abc import Iterator
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np
from shapely import Point

from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.routes.landmark_index import LandmarkIndex
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import (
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

SUBTYPES = {2: "one_turn", 3: "two_turn"}  # by the number of legs
MAX_CHOICES = 8  # at each turn; a city centre has hundreds


class _Reach(NamedTuple):
    shortest_leg_m: float
    longest_leg_m: float
    off_centre_m: float


TOWN, REAL_MAP = _Reach(70, 320, 4.5), _Reach(50, 350, 12)


class _Leg(NamedTuple):
    landmark: int
    turn_deg: float  # before the leg
    direction: complex
    length_m: float
    start: complex
    end: complex


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    routes = _LandmarkRoutes(feature_map, limits)
    for landmark in shuffled(sorted(routes.distinct), rng):
        yield routes.start_area(landmark, child_rng(rng))


class _LandmarkRoutes:
    def __init__(self, feature_map: FeatureMap, limits: Limits) -> None:
        self._plane, self._limits = feature_map.plane, limits
        self._reach = REAL_MAP if limits.is_real_map else TOWN
        self._landmarks = landmarks = LandmarkIndex(feature_map.landmarks, limits.landmark_range_m)
        self._neighbours, self._describe = cache(self._find_neighbours), cache(self._cues)
        self.distinct = {
            landmark
            for landmark, centre in enumerate(landmarks.centres)
            if limits.is_in_bounds(centre)
            and not landmarks.has_lookalike(landmark, landmarks.in_view(Point(centre.real, centre.imag)))
        }

    def start_area(self, landmark: int, rng: Random) -> StartArea:
        for first in shuffled(self._legs(landmark, self._landmarks.centres[landmark], None), rng):
            yield self._routes_from(landmark, first, rng)

    def _routes_from(self, start_area: int, first: _Leg, rng: Random) -> StartRoutes:
        plans = []
        for second in self._onward(first, rng):
            plans += [[first, second], *([first, second, third] for third in self._onward(second, rng))]
        names = self._landmarks.names
        for legs in shuffled(plans, rng):
            cues = [Cue("start_above", {"landmark": names[start_area]})]
            cues += [cue for leg in legs for cue in self._describe(leg)]
            cues.append(Cue("stop_above", {"landmark": names[legs[-1].landmark]}))
            path, corners = straight_path([first.start, *(leg.end for leg in legs)], self._limits.stride_m)
            yield Route(SUBTYPES[len(legs)], first.direction, path, corners, cues)

    def _cues(self, leg: _Leg) -> list[Cue]:
        turn = Cue("turn_by", {"side": side_of(leg.turn_deg), "degrees": abs(leg.turn_deg)})
        fly = Cue("fly_to", {"landmark": self._landmarks.names[leg.landmark], "metres": leg.length_m})
        passed = self._landmarks.along(Polyline(np.array([leg.start, leg.end])), 0, leg.length_m)
        return [*([turn] if leg.turn_deg else []), fly, *(one.cue("pass_on_the_way") for one in passed[:1])]

    def _onward(self, leg: _Leg, rng: Random) -> list[_Leg]:
        return shuffled(self._legs(leg.landmark, leg.end, leg.direction), rng)[:MAX_CHOICES]

    def _find_neighbours(self, landmark: int) -> list[int]:
        """The landmarks a leg away, except those whose description also fits one seen on the way."""
        here, landmarks = self._landmarks.centres[landmark], self._landmarks
        return [
            other
            for other in landmarks.within(Point(here.real, here.imag), self._reach.longest_leg_m)
            if other in self.distinct
            and abs(landmarks.centres[other] - here) > self._reach.shortest_leg_m
            and not landmarks.has_lookalike(
                other, landmarks.in_view(Polyline(np.array([here, landmarks.centres[other]])).to_shapely())
            )
        ]

    def _legs(self, landmark: int, here: complex, facing: complex | None) -> list[_Leg]:
        """The legs that end over another landmark. A first leg takes any course."""
        action_deg, stride_m = self._limits.config.simulator.turn_angle, self._limits.stride_m
        scale, legs = self._plane.scale_at(here.imag), []
        for target in self._neighbours(landmark):
            offset = self._landmarks.centres[target] - here
            angle_deg, direction = 0.0, offset / abs(offset)
            if facing is not None:
                angle_deg = action_deg * round(turn_deg(facing, offset) / action_deg)
                if not 45 <= abs(angle_deg) <= 135:
                    continue
                direction = turned(facing, angle_deg)
            length_m = stride_m * round(abs(offset) / scale / stride_m)
            flown = direction * length_m * scale
            if abs(flown - offset) < min(self._reach.off_centre_m, self._limits.landmark_range_m):
                legs.append(_Leg(target, angle_deg, direction, length_m, here, here + flown))
        return legs
