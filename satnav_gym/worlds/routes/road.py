"""Road routes: walks along roads ("road"), waterways ("waterway") or both ("hybrid")."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from satnav_gym.worlds.features import Map, named
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.network import Link, Network
from satnav_gym.worlds.routes.route import Cue, Fan, Origin, Route, Track, count_steps, side_of, stretches
from satnav_gym.worlds.routes.sights import Sighting, Sights
from satnav_gym.worlds.sampling import fork, shuffled, varied

# A start or a goal lies this far from any junction, so that there is no doubt which is the first or last.
CLEARANCE_M = 35.0
SHORTEST_LINK_M = 30.0  # junctions any closer together would be counted as one by some and two by others
STRAIGHT_DEG = 25.0
MOST_LINKS = 5
MEASURED_STOP_SPACING_M = 60

Run = tuple[Link, ...]
"""Links that follow one another with no turn."""


class _Walk(NamedTuple):
    runs: tuple[Run, ...]
    before_m: float  # from the start of the first link to the start of the last

    @property
    def subtype(self) -> str:
        kinds = {run[0].kind for run in self.runs}
        return "hybrid" if len(kinds) > 1 else "road" if "road" in kinds else "waterway"


class _Stop(NamedTuple):
    along_m: float  # on the last link; or, for a distance on the first link, from the start
    sighting: Sighting | None


def origins(chart: Map, limits: Limits, rng: Random) -> Iterator[Origin]:
    walker = _Walker(chart, limits)
    parts = [
        (link, starts_m)
        for link in walker.network.links
        if link.track.length_m > 2 * SHORTEST_LINK_M
        for starts_m in stretches(_clearance_m(link), link.track.length_m - _clearance_m(link))
    ]
    for link, starts_m in shuffled(parts, rng):
        yield walker.origin(link, starts_m, fork(rng))


def _clearance_m(link: Link) -> float:
    return min(CLEARANCE_M, link.track.length_m / 2 - 1)


def _first_step_m(link: Link, start_m: float) -> float:
    """One of the even steps that end on the first junction."""
    ahead_m = link.track.length_m - start_m
    return ahead_m / count_steps(ahead_m)


class _Walker:
    def __init__(self, chart: Map, limits: Limits) -> None:
        self.network, self._limits = Network(chart.ways), limits
        self._sights = Sights(chart.landmarks, limits.sight_m)
        # Many routes share each link and each run.
        self._choices, self._track = cache(self._find_choices), cache(_joined)
        self._seen, self._in_view = cache(self._find_sightings), cache(self._find_in_view)
        self._following, self._turning = cache(self._follow_cue), cache(self._turn_cue)

    def origin(self, link: Link, starts_m: list[float], rng: Random) -> Origin:
        reach_m = starts_m[-1] + self._limits.longest_m
        walks = self._walks(_Walk(((link,),), 0), reach_m, {link.track.points[0]})
        plans = [(walk, stop) for walk in walks for stop in self._stops(walk, reach_m)]
        for start_m in shuffled(starts_m, rng):
            yield self._fan(link, start_m, plans, rng)

    def _walks(self, walk: _Walk, reach_m: float, nodes: set[complex]) -> Iterator[_Walk]:
        """A walk and all that continue it, through no junction twice."""
        yield walk
        *done, run = walk.runs
        before_m, node = walk.before_m + run[-1].track.length_m, run[-1].track.points[-1]
        if before_m < reach_m and len(nodes) < MOST_LINKS and node not in nodes:
            for onward, is_turn in self._choices(run[-1]):
                runs = (*done, run, (onward,)) if is_turn else (*done, (*run, onward))
                yield from self._walks(_Walk(runs, before_m), reach_m, nodes | {node})

    def _find_choices(self, link: Link) -> list[tuple[Link, bool]]:
        """The links onward that "straight on", "left" or "right" would pick out, and which are turns."""
        place = self.network.place(link)
        if place is None or not self._limits.is_in_airspace(link.track.points[-1]):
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
            if is_clear and not rivals and onward.track.length_m > SHORTEST_LINK_M:
                choices.append((onward, is_turn))
        return choices

    def _stops(self, walk: _Walk, reach_m: float) -> list[_Stop]:
        run = walk.runs[-1]
        first_m, last_m = _clearance_m(run[-1]), run[-1].track.length_m - _clearance_m(run[-1])
        last_m = min(last_m, reach_m - walk.before_m)
        stops = [_Stop(one.along_m, one) for one in self._unmistakable(run, run[-1]) if first_m < one.along_m < last_m]
        if self._limits.may_stop_by_distance:
            distances_m = range(40, int(min(last_m, self._limits.longest_m)), MEASURED_STOP_SPACING_M)
            stops += [_Stop(metres, None) for metres in distances_m]
        return stops

    def _unmistakable(self, run: Run, link: Link) -> list[Sighting]:
        """A link's sightings, without those that the rest of its run passes too, or passes a namesake of."""
        others = [other for other in run if other is not link]
        in_view = [landmark for other in others for landmark in self._in_view(other)]
        passed = {one.landmark for other in others for one in self._seen(other)}
        return [
            one
            for one in self._seen(link)
            if one.landmark not in passed and not self._sights.has_namesake(one.landmark, in_view)
        ]

    def _find_sightings(self, link: Link) -> list[Sighting]:
        return self._sights.along(link.track, 0, link.track.length_m)

    def _find_in_view(self, link: Link) -> list[int]:
        return self._sights.in_view(link.track.line())

    def _fan(self, first: Link, start_m: float, plans: list[tuple[_Walk, _Stop]], rng: Random) -> Fan:
        facing = first.track.facing(start_m, _first_step_m(first, start_m))
        for walk, (along_m, sighting) in varied(plans, lambda plan: (plan[0].subtype, not plan[1].sighting), rng):
            last = walk.runs[-1][-1]
            end_m = along_m + start_m if sighting is None and not walk.before_m else along_m
            is_fair = self._limits.shortest_m < walk.before_m + end_m - start_m < self._limits.longest_m
            if is_fair and end_m < last.track.length_m - _clearance_m(last):
                path, corners = self._path(walk.runs, start_m, last.track.length_m - end_m)
                cues = self._cues(walk.runs, start_m, rng)
                cues.append(sighting.cue("stop_beside") if sighting else self._measured_stop(walk.runs, along_m))
                yield Route(walk.subtype, facing, path, corners, cues)

    def _path(self, runs: tuple[Run, ...], start_m: float, short_m: float) -> tuple[np.ndarray, list[int]]:
        """From `start_m` along the first run to `short_m` before the end of the last, and its corners."""
        tracks = [self._track(run) for run in runs]
        ends_m = [track.length_m for track in tracks]
        ends_m[-1] -= short_m
        legs = [tracks[0].departure(start_m, ends_m[0], _first_step_m(runs[0][0], start_m))]
        legs += [track.path(0, end_m)[1:] for track, end_m in zip(tracks[1:], ends_m[1:], strict=True)]
        return np.concatenate(legs), [count - 1 for count in accumulate(map(len, legs[:-1]))]

    def _cues(self, runs: tuple[Run, ...], start_m: float, rng: Random) -> list[Cue]:
        cues = [Cue("start_over", {"way": _way_name(runs[0][:1])})]
        for run, onward in pairwise(runs):
            cues.append(self._following(run, True))
            link = rng.choice(run)
            ahead_m = start_m + CLEARANCE_M if link is runs[0][0] else 0
            if seen := [one for one in self._seen(link) if one.along_m > ahead_m]:
                cues.append(rng.choice(seen).cue("pass_on_the_way"))
            cues.append(self._turning(run, onward[0]))
        return [*cues, self._following(runs[-1], False)]

    def _places(self, links: Run) -> list[str]:
        """What each link ends at. One crossing that may not be a bridge makes crossings of them all."""
        places = [str(self.network.place(link)) for link in links]
        if "crossing" not in places:
            return places
        crossing = "water crossing" if links[0].kind == "road" else "road crossing"
        return [crossing if place in ("bridge", "crossing") else place for place in places]

    def _follow_cue(self, run: Run, ends_in_turn: bool) -> Cue:
        way = _way_name(run)
        if ends_in_turn:
            places = self._places(run)
            return Cue("follow_to", {"way": way, "place": places[-1], "nth": places.count(places[-1])})
        if places := self._places(run[:-1]):
            return Cue("follow_past", {"way": way, "place": places[-1], "count": places.count(places[-1])})
        return Cue("follow", {"way": way})

    def _turn_cue(self, run: Run, onward: Link) -> Cue:
        side, place = side_of(run[-1].turn_deg(onward)), self._places(run)[-1]
        kind = "turn" if onward.kind == run[0].kind else "turn_onto"
        return Cue(kind, {"side": side, "place": place, "way": _way_name((onward,))})

    def _measured_stop(self, runs: tuple[Run, ...], metres: float) -> Cue:
        if places := self._places(runs[-1][:-1]):
            mark = f"the last {places[-1]}"
        else:
            mark = "that corner" if len(runs) > 1 else "your starting point"
        return Cue("stop_after", {"metres": metres, "mark": mark})


def _joined(run: Run) -> Track:
    return Track(np.concatenate([run[0].track.points[:1], *(link.track.points[1:] for link in run)]))


def _way_name(run: Run) -> str:
    """As exact as is true of the whole run."""
    ways = [way for link in run for way in link.ways]
    nouns, names = {way.noun or way.kind for way in ways}, {way.proper_name for way in ways}
    noun = nouns.pop() if len(nouns) == 1 else "road" if run[0].kind == "road" else "waterway"
    return named(noun, names.pop() if len(names) == 1 else "")
