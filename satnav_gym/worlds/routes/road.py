"""Road routes: walks along roads ("road"), waterways ("waterway") or both ("hybrid")."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from random import Random
from typing import Literal, NamedTuple

import numpy as np

from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.routes.landmark_index import END_MARGIN_M, PassedLandmark
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.network import Link, Network
from satnav_gym.worlds.routes.road_cues import CLEARANCE_M, SHORTEST_LINK_M, Leg, RoadCues
from satnav_gym.worlds.routes.route import (
    MEASURED_STARTS,
    Cue,
    Polyline,
    Route,
    StartArea,
    StartRoutes,
    count_steps,
    measured_stop,
    side_of,
    stretches,
)
from satnav_gym.worlds.sampling import child_rng, shuffled, shuffled_by_kind

FAMILY = "Road"
STRAIGHT_DEG = 25.0
MAX_LINKS = 5
# A real street has many more side roads than a town's, so a walk has more links, and its turns are limited instead.
MAX_LINKS_ON_REAL_MAP, MAX_LEGS_ON_REAL_MAP = 10, 3
MEASURED_STOP_SPACING_M = 60


class _Walk(NamedTuple):
    legs: tuple[Leg, ...]
    before_m: float  # from the start of the first link to the start of the last

    @property
    def subtype(self) -> str:
        kinds = {leg[0].kind for leg in self.legs}
        return "hybrid" if len(kinds) > 1 else "road" if "road" in kinds else "waterway"


class _Stop(NamedTuple):
    kind: Literal["landmark", "junction", "distance"]
    along_m: float  # on the last link; or, for a distance on the first link, from the start
    passed: PassedLandmark | None = None


_Plan = tuple[_Walk, _Stop]


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    """A start area is a stretch of road or waterway, flown one way."""
    roads = _RoadRoutes(feature_map, limits)
    parts = [
        (link, starts_m)
        for link in roads.network.links
        if link.line.length_m > 2 * SHORTEST_LINK_M
        for starts_m in stretches(_clearance_m(link), link.line.length_m - _clearance_m(link))
    ]
    for link, starts_m in shuffled(parts, rng):
        yield roads.start_area(link, starts_m, child_rng(rng))


def _clearance_m(link: Link) -> float:
    return min(CLEARANCE_M, link.line.length_m / 2 - 1)


def _first_step_m(link: Link, start_m: float) -> float:
    """One of the even steps that end on the first junction."""
    ahead_m = link.line.length_m - start_m
    return ahead_m / count_steps(ahead_m)


class _RoadRoutes:
    def __init__(self, feature_map: FeatureMap, limits: Limits) -> None:
        self.network, self._limits = Network(feature_map.ways), limits
        self._cues = RoadCues(feature_map, self.network, limits)
        # Many routes share each link and each leg.
        self._choices, self._line = cache(self._find_choices), cache(_joined)

    def start_area(self, link: Link, starts_m: list[float], rng: Random) -> StartArea:
        if not any(map(self._limits.is_in_bounds, link.line.at([starts_m[0], starts_m[-1]]).tolist())):
            return
        reach_m = starts_m[-1] + self._limits.longest_m
        walks = list(self._walks(_Walk(((link,),), 0), reach_m, {link.line.points[0]}))
        plans = [(walk, stop) for walk in walks for stop in self._visible_stops(walk, reach_m)]
        starts_m = shuffled(starts_m, rng)
        yield from (self._routes_from(link, start_m, plans, rng) for start_m in starts_m)
        if self._limits.may_stop_by_distance:
            yield MEASURED_STARTS
            measured = [(walk, stop) for walk in walks for stop in self._measured_stops(walk, reach_m)]
            yield from (self._routes_from(link, start_m, measured, rng) for start_m in starts_m)

    def _walks(self, walk: _Walk, reach_m: float, nodes: set[complex]) -> Iterator[_Walk]:
        """A walk and all that continue it, through no junction twice."""
        yield walk
        *done, leg = walk.legs
        before_m, node = walk.before_m + leg[-1].line.length_m, leg[-1].line.points[-1]
        most_links, most_legs = MAX_LINKS, MAX_LINKS
        if self._limits.is_real_map:
            most_links, most_legs = MAX_LINKS_ON_REAL_MAP, MAX_LEGS_ON_REAL_MAP
        if before_m < reach_m and len(nodes) < most_links and node not in nodes:
            for onward, is_turn in self._choices(leg[-1]):
                legs = (*done, leg, (onward,)) if is_turn else (*done, (*leg, onward))
                if len(legs) <= most_legs:
                    yield from self._walks(_Walk(legs, before_m), reach_m, nodes | {node})

    def _find_choices(self, link: Link) -> list[tuple[Link, bool]]:
        """The links onward that "straight on", "left" or "right" would pick out, and which are turns."""
        place = self.network.place(link)
        if place is None or not self._limits.is_in_bounds(link.line.points[-1]):
            return []
        exits = defaultdict(list)
        for onward in self.network.exits(link):
            angle_deg = link.turn_deg(onward)
            if abs(angle_deg) < 160:
                exits["straight" if abs(angle_deg) < STRAIGHT_DEG else side_of(angle_deg), onward.kind].append(onward)
        choices = []
        for (direction, kind), (onward, *rivals) in exits.items():
            is_turn = direction != "straight"
            is_clear = place != "overpass" and 50 < abs(link.turn_deg(onward)) < 130 if is_turn else kind == link.kind
            may_be_short = self._limits.is_real_map and not is_turn  # there, junctions need not be counted
            if is_clear and not rivals and (may_be_short or onward.line.length_m > SHORTEST_LINK_M):
                choices.append((onward, is_turn))
        return choices

    def _visible_stops(self, walk: _Walk, reach_m: float) -> list[_Stop]:
        leg, link = walk.legs[-1], walk.legs[-1][-1]
        first_m, last_m = _clearance_m(link), link.line.length_m - _clearance_m(link)
        if self._limits.is_real_map:  # where the junctions before a landmark are not counted
            first_m, last_m = END_MARGIN_M if len(leg) == 1 else 0, link.line.length_m
        stops = [
            _Stop("landmark", one.along_m, one)
            for one in self._cues.passed_once(leg, link)
            if first_m < one.along_m < min(last_m, reach_m - walk.before_m)
        ]
        if self._limits.is_real_map and self.network.place(link) in ("junction", "bridge", "fork"):
            stops.append(_Stop("junction", link.line.length_m))
        return stops

    def _measured_stops(self, walk: _Walk, reach_m: float) -> list[_Stop]:
        link = walk.legs[-1][-1]
        last_m = min(link.line.length_m - _clearance_m(link), reach_m - walk.before_m, self._limits.longest_m)
        return [_Stop("distance", metres) for metres in range(40, int(last_m), MEASURED_STOP_SPACING_M)]

    def _routes_from(self, first: Link, start_m: float, plans: list[_Plan], rng: Random) -> StartRoutes:
        facing = first.line.facing(start_m, _first_step_m(first, start_m))
        for walk, stop in shuffled_by_kind(plans, lambda plan: (plan[0].subtype, plan[1].kind), rng):
            legs, end_m = walk.legs, stop.along_m + (start_m if stop.kind == "distance" and not walk.before_m else 0)
            short_m = legs[-1][-1].line.length_m - end_m
            if not self._limits.shortest_m < walk.before_m + end_m - start_m < self._limits.longest_m:
                continue
            if stop.kind == "distance" and short_m < _clearance_m(legs[-1][-1]):
                continue
            ending = self._ending(walk, stop, start_m)
            if ending is not None and (cues := self._cues.to_last_leg(legs, start_m, rng)):
                path, corners = self._path(legs, start_m, short_m)
                if stop.kind == "distance":
                    mark = ("that turn", corners[-1]) if corners else ("your starting point", 0)
                    ending.append(measured_stop(*mark))
                yield Route(walk.subtype, facing, path, corners, cues + ending)

    def _ending(self, walk: _Walk, stop: _Stop, start_m: float) -> list[Cue] | None:
        """The cues for the last leg, or None if a reader could not be sure where to stop."""
        leg = walk.legs[-1]
        if stop.kind == "junction":
            to_end = self._cues.to_end(leg, start_m if len(walk.legs) == 1 else 0)
            return to_end and [to_end, Cue("stop_at", {"place": self._cues.place(leg)})]
        if stop.passed is None:
            end_m = stop.along_m + (0 if walk.before_m else start_m)
            has_landmark = any(abs(one.along_m - end_m) < CLEARANCE_M for one in self._cues.passed_once(leg, leg[-1]))
            return None if has_landmark else [self._cues.follow(leg)]
        is_clear = stop.passed.clear_from_m < (0 if walk.before_m else start_m)
        return [self._cues.follow(leg), stop.passed.cue("stop_beside")] if is_clear else None

    def _path(self, legs: tuple[Leg, ...], start_m: float, short_m: float) -> tuple[np.ndarray, list[int]]:
        """From `start_m` along the first leg to `short_m` before the end of the last, and its corners."""
        lines = [self._line(leg) for leg in legs]
        ends_m = [line.length_m for line in lines]
        ends_m[-1] -= short_m
        parts = [lines[0].path_from_start(start_m, ends_m[0], _first_step_m(legs[0][0], start_m))]
        parts += [line.path(0, end_m)[1:] for line, end_m in zip(lines[1:], ends_m[1:], strict=True)]
        return np.concatenate(parts), [count - 1 for count in accumulate(map(len, parts[:-1]))]


def _joined(leg: Leg) -> Polyline:
    return Polyline(np.concatenate([leg[0].line.points[:1], *(link.line.points[1:] for link in leg)]))
