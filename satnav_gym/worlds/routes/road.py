"""Road routes: walks along roads ("road"), waterways ("waterway") or both ("hybrid")."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from satnav_gym.worlds.features import FeatureMap, named
from satnav_gym.worlds.routes.landmark_index import LandmarkIndex, PassedLandmark
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.network import Link, Network
from satnav_gym.worlds.routes.route import Cue, Polyline, Route, StartArea, StartRoutes, count_steps, side_of, stretches
from satnav_gym.worlds.sampling import child_rng, shuffled, shuffled_by_kind

# A start or a goal lies this far from any junction, so that there is no doubt which is the first or last.
CLEARANCE_M = 35.0
SHORTEST_LINK_M = 30.0  # junctions any closer together would be counted as one by some and two by others
STRAIGHT_DEG = 25.0
MAX_LINKS = 5
MEASURED_STOP_SPACING_M = 60

Leg = tuple[Link, ...]
"""Links that follow one another with no turn."""


class _Walk(NamedTuple):
    legs: tuple[Leg, ...]
    before_m: float  # from the start of the first link to the start of the last

    @property
    def subtype(self) -> str:
        kinds = {leg[0].kind for leg in self.legs}
        return "hybrid" if len(kinds) > 1 else "road" if "road" in kinds else "waterway"


class _Stop(NamedTuple):
    along_m: float  # on the last link; or, for a distance on the first link, from the start
    passed: PassedLandmark | None


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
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
        self._landmarks = LandmarkIndex(feature_map.landmarks, limits.landmark_range_m)
        # Many routes share each link and each leg.
        self._choices, self._line = cache(self._find_choices), cache(_joined)
        self._seen, self._in_view = cache(self._find_passed), cache(self._find_in_view)
        self._following, self._turning = cache(self._follow_cue), cache(self._turn_cue)

    def start_area(self, link: Link, starts_m: list[float], rng: Random) -> StartArea:
        reach_m = starts_m[-1] + self._limits.longest_m
        walks = self._walks(_Walk(((link,),), 0), reach_m, {link.line.points[0]})
        plans = [(walk, stop) for walk in walks for stop in self._stops(walk, reach_m)]
        for start_m in shuffled(starts_m, rng):
            yield self._routes_from(link, start_m, plans, rng)

    def _walks(self, walk: _Walk, reach_m: float, nodes: set[complex]) -> Iterator[_Walk]:
        """A walk and all that continue it, through no junction twice."""
        yield walk
        *done, leg = walk.legs
        before_m, node = walk.before_m + leg[-1].line.length_m, leg[-1].line.points[-1]
        if before_m < reach_m and len(nodes) < MAX_LINKS and node not in nodes:
            for onward, is_turn in self._choices(leg[-1]):
                legs = (*done, leg, (onward,)) if is_turn else (*done, (*leg, onward))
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
            if is_clear and not rivals and onward.line.length_m > SHORTEST_LINK_M:
                choices.append((onward, is_turn))
        return choices

    def _stops(self, walk: _Walk, reach_m: float) -> list[_Stop]:
        leg = walk.legs[-1]
        first_m, last_m = _clearance_m(leg[-1]), leg[-1].line.length_m - _clearance_m(leg[-1])
        last_m = min(last_m, reach_m - walk.before_m)
        stops = [_Stop(one.along_m, one) for one in self._passed_once(leg, leg[-1]) if first_m < one.along_m < last_m]
        if self._limits.may_stop_by_distance:
            distances_m = range(40, int(min(last_m, self._limits.longest_m)), MEASURED_STOP_SPACING_M)
            stops += [_Stop(metres, None) for metres in distances_m]
        return stops

    def _passed_once(self, leg: Leg, link: Link) -> list[PassedLandmark]:
        """The landmarks that a link passes, except those whose description also fits one elsewhere on its leg."""
        others = [other for other in leg if other is not link]
        in_view = [landmark for other in others for landmark in self._in_view(other)]
        elsewhere = {one.landmark for other in others for one in self._seen(other)}
        return [
            one
            for one in self._seen(link)
            if one.landmark not in elsewhere and not self._landmarks.has_lookalike(one.landmark, in_view)
        ]

    def _find_passed(self, link: Link) -> list[PassedLandmark]:
        return self._landmarks.along(link.line, 0, link.line.length_m)

    def _find_in_view(self, link: Link) -> list[int]:
        return self._landmarks.in_view(link.line.to_shapely())

    def _routes_from(self, first: Link, start_m: float, plans: list[tuple[_Walk, _Stop]], rng: Random) -> StartRoutes:
        facing = first.line.facing(start_m, _first_step_m(first, start_m))
        for walk, (along_m, passed) in shuffled_by_kind(plans, lambda plan: (plan[0].subtype, not plan[1].passed), rng):
            last = walk.legs[-1][-1]
            end_m = along_m + start_m if passed is None and not walk.before_m else along_m
            fits = self._limits.shortest_m < walk.before_m + end_m - start_m < self._limits.longest_m
            if fits and end_m < last.line.length_m - _clearance_m(last):
                path, corners = self._path(walk.legs, start_m, last.line.length_m - end_m)
                cues = self._cues(walk.legs, start_m, rng)
                cues.append(passed.cue("stop_beside") if passed else self._measured_stop(walk.legs, along_m))
                yield Route(walk.subtype, facing, path, corners, cues)

    def _path(self, legs: tuple[Leg, ...], start_m: float, short_m: float) -> tuple[np.ndarray, list[int]]:
        """From `start_m` along the first leg to `short_m` before the end of the last, and its corners."""
        lines = [self._line(leg) for leg in legs]
        ends_m = [line.length_m for line in lines]
        ends_m[-1] -= short_m
        parts = [lines[0].path_from_start(start_m, ends_m[0], _first_step_m(legs[0][0], start_m))]
        parts += [line.path(0, end_m)[1:] for line, end_m in zip(lines[1:], ends_m[1:], strict=True)]
        return np.concatenate(parts), [count - 1 for count in accumulate(map(len, parts[:-1]))]

    def _cues(self, legs: tuple[Leg, ...], start_m: float, rng: Random) -> list[Cue]:
        cues = [Cue("start_over", {"way": _way_name(legs[0][:1])})]
        for leg, onward in pairwise(legs):
            cues.append(self._following(leg, True))
            link = rng.choice(leg)
            ahead_m = start_m + CLEARANCE_M if link is legs[0][0] else 0
            if seen := [one for one in self._seen(link) if one.along_m > ahead_m]:
                cues.append(rng.choice(seen).cue("pass_on_the_way"))
            cues.append(self._turning(leg, onward[0]))
        return [*cues, self._following(legs[-1], False)]

    def _places(self, links: Leg) -> list[str]:
        """What each link ends at. If one crossing may not be a bridge, all are called crossings."""
        places = [str(self.network.place(link)) for link in links]
        if "crossing" not in places:
            return places
        crossing = "water crossing" if links[0].kind == "road" else "road crossing"
        return [crossing if place in ("bridge", "crossing") else place for place in places]

    def _follow_cue(self, leg: Leg, ends_in_turn: bool) -> Cue:
        way = _way_name(leg)
        if ends_in_turn:
            places = self._places(leg)
            return Cue("follow_to", {"way": way, "place": places[-1], "nth": places.count(places[-1])})
        if places := self._places(leg[:-1]):
            return Cue("follow_past", {"way": way, "place": places[-1], "count": places.count(places[-1])})
        return Cue("follow", {"way": way})

    def _turn_cue(self, leg: Leg, onward: Link) -> Cue:
        side, place = side_of(leg[-1].turn_deg(onward)), self._places(leg)[-1]
        kind = "turn" if onward.kind == leg[0].kind else "turn_onto"
        return Cue(kind, {"side": side, "place": place, "way": _way_name((onward,))})

    def _measured_stop(self, legs: tuple[Leg, ...], metres: float) -> Cue:
        if places := self._places(legs[-1][:-1]):
            mark = f"the last {places[-1]}"
        else:
            mark = "that corner" if len(legs) > 1 else "your starting point"
        return Cue("stop_after", {"metres": metres, "mark": mark})


def _joined(leg: Leg) -> Polyline:
    return Polyline(np.concatenate([leg[0].line.points[:1], *(link.line.points[1:] for link in leg)]))


def _way_name(leg: Leg) -> str:
    """The most exact name that is true of the whole leg."""
    ways = [way for link in leg for way in link.ways]
    nouns, names = {way.noun or way.kind for way in ways}, {way.proper_name for way in ways}
    noun = nouns.pop() if len(nouns) == 1 else "road" if leg[0].kind == "road" else "waterway"
    return named(noun, names.pop() if len(names) == 1 else "")
