"""The sentences that lead a reader along a walk through the road network.

In a town every junction is known, so junctions are counted. On a real map they are counted only where no drive,
hidden road or unmapped road could change the count. Elsewhere a turn is found by the road's end or by a landmark.
"""

from functools import cache
from itertools import pairwise
from random import Random

import numpy as np
import shapely

from satnav_gym.worlds.features import FeatureMap, named
from satnav_gym.worlds.routes.landmark_index import END_MARGIN_M, LandmarkIndex, PassedLandmark
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.network import Link, Network
from satnav_gym.worlds.routes.route import OPENING_M, Cue, points_of, side_of

# A start or a goal lies this far from any junction, so that there is no doubt which is the first or last.
CLEARANCE_M = 35.0
SHORTEST_LINK_M = 30.0  # junctions any closer together would be counted as one by some and two by others
MOST_COUNTED = 3  # on a real map

Leg = tuple[Link, ...]
"""Links that follow one another with no turn."""


class RoadCues:
    """Many routes share each link and each leg, so what is known of them is cached."""

    def __init__(self, feature_map: FeatureMap, network: Network, limits: Limits) -> None:
        self._network, self._is_real_map = network, limits.is_real_map
        self._landmarks = LandmarkIndex(feature_map, limits)
        openings = np.array(feature_map.side_openings, complex)
        self._opening_index = shapely.STRtree(shapely.points(openings.real, openings.imag))
        self._seen, self._in_view = cache(self._find_passed), cache(self._find_in_view)
        self._openings, self._shape = cache(self._find_openings), cache(self._find_shape)
        self._places, self._way_name = cache(self._find_places), cache(_way_name)
        self.passed_once = cache(self._find_passed_once)

    def to_last_leg(self, legs: tuple[Leg, ...], start_m: float, rng: Random) -> list[Cue] | None:
        """The cues up to the last turn, or None if a reader could not be sure where to turn."""
        cues = [Cue("start_over", {"way": self._way_name(legs[0][:1])})]
        for leg, onward in pairwise(legs):
            from_m, side = start_m if leg is legs[0] else 0, side_of(leg[-1].turn_deg(onward[0]))
            if to_end := self.to_end(leg, from_m, side):
                kind = "turn" if onward[0].kind == leg[0].kind else "turn_onto"
                turn = Cue(kind, {"side": side, "place": self.place(leg), "way": self._way_name(onward[:1])})
                cues += [to_end, *self._pass_on_the_way(leg, start_m if leg is legs[0] else None, rng), turn]
            elif onward[0].kind == leg[0].kind == "road" and (mark := self._landmark_before_turn(leg, from_m, side)):
                cues += [self.follow(leg), mark.cue("until_beside"), Cue("turn_next", {"side": side})]
            else:
                return None
        return cues

    def to_end(self, leg: Leg, from_m: float, side: str | None = None) -> Cue | None:
        """The cue that picks out the junction at the end of a leg, from `from_m` along its first link."""
        way, places = self._way_name(leg), self._places(leg)
        if self._is_real_map:
            if self._shape(leg[-1]) == "T-shaped junction" and not self._has_close_junction(leg[-1]):
                return Cue("follow_to_end" if len(leg) == 1 else "straight_to_end", {"way": way})
            if not self._can_be_counted(leg, from_m) or self._has_rival_turn(leg[-1], side):
                return None
        kind = "follow_to_crossroads" if self.place(leg) == "crossroads" else "follow_to"
        return Cue(kind, {"way": way, "place": places[-1], "nth": places.count(places[-1])})

    def follow(self, leg: Leg) -> Cue:
        """The cue for a leg that ends part of the way along its last link."""
        way, places = self._way_name(leg), self._places(leg[:-1])
        if not places:
            return Cue("follow", {"way": way})
        if self._is_real_map:
            return Cue("follow_straight", {"way": way})
        return Cue("follow_past", {"way": way, "place": places[-1], "count": places.count(places[-1])})

    def place(self, leg: Leg) -> str:
        """What a leg ends at."""
        return (self._is_real_map and self._shape(leg[-1])) or self._places(leg)[-1]

    def _pass_on_the_way(self, leg: Leg, start_m: float | None, rng: Random) -> list[Cue]:
        link = rng.choice(leg)
        from_m = start_m if start_m is not None and link is leg[0] else None
        seen = [
            one
            for one in (self.passed_once(leg, link) if self._is_real_map else self._seen(link))
            if one.is_brief
            and one.clear_from_m < (from_m or 0)
            and one.along_m > (0 if from_m is None else from_m + CLEARANCE_M)
        ]
        return [rng.choice(seen).cue("pass_on_the_way")] if seen else []

    def _landmark_before_turn(self, leg: Leg, from_m: float, side: str) -> PassedLandmark | None:
        """A landmark on a leg's last link, after which the junction is the next opening on that side."""
        link, from_m = leg[-1], from_m if len(leg) == 1 else 0
        if self._has_rival_turn(link, side):
            return None
        openings_m = [along_m for along_m, on in self._openings(link) if on == side]
        first_m = max([from_m, *openings_m]) + END_MARGIN_M / 2
        marks = [
            one
            for one in self.passed_once(leg, link)
            if one.clear_from_m < from_m and first_m < one.along_m < link.line.length_m - END_MARGIN_M / 2
        ]
        return marks[-1] if marks else None

    def _can_be_counted(self, leg: Leg, from_m: float) -> bool:
        if len(leg) > MOST_COUNTED or any(link.line.length_m < SHORTEST_LINK_M for link in leg):
            return False
        if self._places(leg)[-1] != "junction":
            return True
        has_minor_road = any(
            other.ways[0].is_minor and not link.ways[-1].is_minor
            for link in leg[:-1]
            for other in self._network.exits(link)
        )
        return not has_minor_road and all(
            along_m < (from_m - OPENING_M / 2 if link is leg[0] else -np.inf)
            for link in leg
            for along_m, _ in self._openings(link)
        )

    def _has_close_junction(self, link: Link) -> bool:
        return any(other.line.length_m < END_MARGIN_M for other in self._network.exits(link))

    def _has_rival_turn(self, link: Link, side: str | None) -> bool:
        """Whether there is another junction, or an opening on the same side, just before or after a link's end."""
        return self._has_close_junction(link) or any(
            along_m > link.line.length_m - END_MARGIN_M and side in (on, None) for along_m, on in self._openings(link)
        )

    def _find_openings(self, link: Link) -> list[tuple[float, str]]:
        """How far along a link, and on which side, each side road lies that is not in the network."""
        line = link.line.to_shapely()
        points = self._opening_index.geometries[self._opening_index.query(line, "dwithin", OPENING_M + 4)]
        along_m = shapely.line_locate_point(line, points)
        course = link.line.at(along_m + 4) - link.line.at(along_m - 4)
        is_left = ((points_of(points) - link.line.at(along_m)) * course.conjugate()).imag > 0
        return [(m, "left" if left else "right") for m, left in zip(along_m.tolist(), is_left, strict=True)]

    def _find_shape(self, link: Link) -> str:
        """What a link ends at: a "T-shaped junction" where the road ends, a "crossroads", or else "" for no word."""
        if self._network.place(link) != "junction":
            return ""
        angles_deg = sorted(a for other in self._network.exits(link) if abs(a := link.turn_deg(other)) < 160)
        ahead = link.line.facing(link.line.length_m - OPENING_M, OPENING_M) + link.line.points[-1]
        if len(angles_deg) == 2 and np.allclose(angles_deg, (-90, 90), atol=30):
            goes_on = len(self._opening_index.query(shapely.Point(ahead.real, ahead.imag), "dwithin", OPENING_M * 0.7))
            return "" if goes_on else "T-shaped junction"
        return "crossroads" if len(angles_deg) == 3 and np.allclose(angles_deg, (-90, 0, 90), atol=25) else ""

    def _find_passed_once(self, leg: Leg, link: Link) -> list[PassedLandmark]:
        """The landmarks that a link passes, except those whose description also fits one elsewhere on its leg."""
        if not self._seen(link):
            return []
        others = [other for other in leg if other is not link]
        in_view = [landmark for other in others for landmark in self._in_view(other)]
        elsewhere = {one.landmark for other in others for one in self._seen(other)}
        return [
            one
            for one in self._seen(link)
            if one.landmark not in elsewhere and not self._landmarks.lookalikes(one.landmark, in_view)
        ]

    def _find_passed(self, link: Link) -> list[PassedLandmark]:
        return self._landmarks.along(link.line, 0, link.line.length_m, 4 if self._is_real_map else END_MARGIN_M)

    def _find_in_view(self, link: Link) -> list[int]:
        return self._landmarks.in_view(link.line.to_shapely())

    def _find_places(self, links: Leg) -> list[str]:
        """What each link ends at. If one crossing may not be a bridge, all are called crossings."""
        places = [str(self._network.place(link)) for link in links]
        if "crossing" not in places:
            return places
        crossing = "water crossing" if links[0].kind == "road" else "road crossing"
        return [crossing if place in ("bridge", "crossing") else place for place in places]


def _way_name(leg: Leg) -> str:
    """The most exact name that is true of the whole leg."""
    ways = [way for link in leg for way in link.ways]
    nouns, names = {way.noun or way.kind for way in ways}, {way.proper_name for way in ways}
    noun = nouns.pop() if len(nouns) == 1 else "road" if leg[0].kind == "road" else "waterway"
    return named(noun, names.pop() if len(names) == 1 else "")
