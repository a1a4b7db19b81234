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

from satnav_gym.worlds.features import Map
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import Cue, Fan, Origin, Route, Track, side_of, straight_path, turn_deg, turned
from satnav_gym.worlds.routes.sights import Sights
from satnav_gym.worlds.sampling import fork, shuffled

SUBTYPES = {2: "one_turn", 3: "two_turn"}  # by the number of legs
MOST_CHOICES = 8  # at each turn; a city centre has hundreds


class _Reach(NamedTuple):
    shortest_leg_m: float
    longest_leg_m: float
    off_centre_m: float


TOWN, SPARSE_MAP = _Reach(70, 320, 4.5), _Reach(50, 350, 12)


class _Leg(NamedTuple):
    landmark: int
    turn_deg: float  # before the leg
    direction: complex
    length_m: float
    start: complex
    end: complex


def origins(chart: Map, limits: Limits, rng: Random) -> Iterator[Origin]:
    hopper = _Hopper(chart, limits)
    for landmark in shuffled(sorted(hopper.distinct), rng):
        yield hopper.origin(landmark, fork(rng))


class _Hopper:
    def __init__(self, chart: Map, limits: Limits) -> None:
        self._frame, self._limits = chart.frame, limits
        self._reach = SPARSE_MAP if limits.is_sparse else TOWN
        self._sights = sights = Sights(chart.landmarks, limits.sight_m)
        self._neighbours, self._describe = cache(self._find_neighbours), cache(self._cues)
        self.distinct = {
            landmark
            for landmark, centre in enumerate(sights.centres)
            if limits.is_in_airspace(centre)
            and not sights.has_namesake(landmark, sights.in_view(Point(centre.real, centre.imag)))
        }

    def origin(self, landmark: int, rng: Random) -> Origin:
        for first in shuffled(self._legs(landmark, self._sights.centres[landmark], None), rng):
            yield self._fan(landmark, first, rng)

    def _fan(self, origin: int, first: _Leg, rng: Random) -> Fan:
        plans = []
        for second in self._onward(first, rng):
            plans += [[first, second], *([first, second, third] for third in self._onward(second, rng))]
        names = self._sights.names
        for legs in shuffled(plans, rng):
            cues = [Cue("start_above", {"landmark": names[origin]})]
            cues += [cue for leg in legs for cue in self._describe(leg)]
            cues.append(Cue("stop_above", {"landmark": names[legs[-1].landmark]}))
            path, corners = straight_path([first.start, *(leg.end for leg in legs)], self._limits.stride_m)
            yield Route(SUBTYPES[len(legs)], first.direction, path, corners, cues)

    def _cues(self, leg: _Leg) -> list[Cue]:
        turn = Cue("turn_by", {"side": side_of(leg.turn_deg), "degrees": abs(leg.turn_deg)})
        fly = Cue("fly_to", {"landmark": self._sights.names[leg.landmark], "metres": leg.length_m})
        passed = self._sights.along(Track(np.array([leg.start, leg.end])), 0, leg.length_m)
        return [*([turn] if leg.turn_deg else []), fly, *(one.cue("pass_on_the_way") for one in passed[:1])]

    def _onward(self, leg: _Leg, rng: Random) -> list[_Leg]:
        return shuffled(self._legs(leg.landmark, leg.end, leg.direction), rng)[:MOST_CHOICES]

    def _find_neighbours(self, landmark: int) -> list[int]:
        """The landmarks a leg away, without any that a pilot would meet a namesake of on the way."""
        here, sights = self._sights.centres[landmark], self._sights
        return [
            other
            for other in sights.within(Point(here.real, here.imag), self._reach.longest_leg_m)
            if other in self.distinct
            and abs(sights.centres[other] - here) > self._reach.shortest_leg_m
            and not sights.has_namesake(other, sights.in_view(Track(np.array([here, sights.centres[other]])).line()))
        ]

    def _legs(self, landmark: int, here: complex, facing: complex | None) -> list[_Leg]:
        """The legs that end over another landmark. A first leg takes any course."""
        action_deg, stride_m = self._limits.config.simulator.turn_angle, self._limits.stride_m
        drift, legs = self._frame.drift_at(here.imag), []
        for target in self._neighbours(landmark):
            offset = self._sights.centres[target] - here
            angle_deg, direction = 0.0, offset / abs(offset)
            if facing is not None:
                angle_deg = action_deg * round(turn_deg(facing, offset) / action_deg)
                if not 45 <= abs(angle_deg) <= 135:
                    continue
                direction = turned(facing, angle_deg)
            length_m = stride_m * round(abs(offset) / drift / stride_m)
            flown = direction * length_m * drift
            if abs(flown - offset) < min(self._reach.off_centre_m, self._limits.sight_m):
                legs.append(_Leg(target, angle_deg, direction, length_m, here, here + flown))
        return legs
