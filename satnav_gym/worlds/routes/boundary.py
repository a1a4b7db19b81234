"""Boundary routes along the edge of an area: a lap ("loop"), part of one ("arc"), or both ("extended")."""

from collections.abc import Iterator
from random import Random

import numpy as np
import shapely

from satnav_gym.worlds.features import Area, FeatureMap
from satnav_gym.worlds.routes.landmark_index import END_MARGIN_M, LandmarkIndex, PassedLandmark
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import (
    MEASURED_STARTS,
    STRETCH_GAP_M,
    Cue,
    Polyline,
    Route,
    StartArea,
    StartRoutes,
    measured_stop,
    points_of,
    stretches,
)
from satnav_gym.worlds.sampling import child_rng, shuffled, shuffled_by_kind

FAMILY = "Boundary"
LOOKALIKE_GAP_M = 10.0  # any closer, and it is unclear where one painted field ends and the next begins
REAL_LOOKALIKE_GAP_M = 30.0  # from the start, where the area is known by being the one that the drone is at
MEASURED_STOP_SPACING_M = 50
LAPS = 3  # a start in the first lap, and a route of under two

_Plan = tuple[str, float, list[Cue]]  # a subtype, a length, and how the instruction ends


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    """A start area is a stretch of an area's edge, flown one way round."""
    landmarks, areas = LandmarkIndex(feature_map, limits), feature_map.areas
    index, edges = shapely.STRtree([area.outline for area in areas]), []
    for area in areas:
        near = index.query(area.outline, "dwithin", REAL_LOOKALIKE_GAP_M if limits.is_real_map else LOOKALIKE_GAP_M)
        alike = [areas[n].outline for n in near if areas[n].description == area.description and areas[n] is not area]
        if limits.is_real_map or not alike:
            edges += [_Edge(area, alike, is_clockwise, limits, landmarks) for is_clockwise in (True, False)]
    parts = [(edge, starts_m) for edge in edges for starts_m in stretches(0, edge.lap_m - STRETCH_GAP_M)]
    for edge, starts_m in shuffled(parts, rng):
        yield edge.start_area(starts_m, child_rng(rng))


class _Edge:
    """An area's outline, flown one way round. `alike` are the outlines of nearby areas with its description."""

    def __init__(
        self, area: Area, alike: list[shapely.Polygon], is_clockwise: bool, limits: Limits, landmarks: LandmarkIndex
    ) -> None:
        ring = points_of(shapely.orient_polygons(area.outline, exterior_cw=is_clockwise).exterior)
        self._line = Polyline(np.concatenate([ring[:1], *[ring[1:]] * LAPS]))
        self.lap_m = self._line.length_m / LAPS
        self._area, self._alike, self._limits, self._landmarks = area, alike, limits, landmarks
        self._itself = landmarks.parts_of(area.outline)
        hidden_m = np.sort(self.lap_m - np.array(area.hidden_m) if is_clockwise else area.hidden_m)
        self._hidden_m = np.concatenate([hidden_m + lap * self.lap_m for lap in range(LAPS)] + [[np.inf]])
        sense, side = ("clockwise", "right") if is_clockwise else ("counterclockwise", "left")
        self._facts: dict[str, str | float] = {"area": area.name, "sense": sense, "side": side}

    def start_area(self, starts_m: list[float], rng: Random) -> StartArea:
        starts_m = [start_m for start_m in starts_m if self._is_clear_start(start_m)]
        if not starts_m:
            return
        end_m = min(starts_m[0] + self.lap_m, starts_m[-1] + self._reach_m(starts_m[-1]) + END_MARGIN_M)
        passed = self._landmarks.along(self._line, starts_m[0], end_m)
        seen = [one for one in passed if one.landmark not in self._itself]
        ahead = {
            start_m: [one for one in seen if one.clear_from_m < start_m < one.along_m - END_MARGIN_M]
            for start_m in starts_m
        }
        has_stops = any(ahead.values())
        # With nowhere to stop, every start would give the same lap.
        for start_m in shuffled(starts_m if has_stops else starts_m[:1], rng):
            yield self._routes_from(start_m, self._plans(start_m, ahead[start_m]), ahead[start_m], rng)
        if self._limits.may_stop_by_distance:
            yield MEASURED_STARTS
            for start_m in shuffled(starts_m, rng):
                yield self._routes_from(start_m, self._measured_plans(start_m, seen), ahead[start_m], rng)

    def _reach_m(self, start_m: float) -> float:
        """The longest route from a start, which ends well before the edge stops showing."""
        hidden_m = self._hidden_m[np.searchsorted(self._hidden_m, start_m - END_MARGIN_M / 2)]
        return min(self._limits.longest_m, hidden_m - END_MARGIN_M / 2 - start_m)

    def _is_clear_start(self, start_m: float) -> bool:
        """Whether the edge shows from here on, and nothing else nearby fits the area's description."""
        if not self._limits.is_real_map:
            return True
        start = complex(self._line.at([start_m])[0])
        if self._reach_m(start_m) < self._limits.shortest_m or not self._limits.is_in_bounds(start):
            return False
        point = shapely.Point(start.real, start.imag)
        nearby = self._landmarks.touching(point.buffer(REAL_LOOKALIKE_GAP_M))
        others = self._landmarks.fitting(self._area.description, self._area.outline.area, nearby) - self._itself
        return not (others or shapely.dwithin(point, self._alike, REAL_LOOKALIKE_GAP_M).any())

    def _plans(self, start_m: float, ahead: list[PassedLandmark]) -> list[_Plan]:
        stops = [(one.along_m - start_m, one.cue("stop_beside")) for one in ahead]
        plans = [("loop", self.lap_m, [Cue("close_loop")])]
        plans += [("arc", length_m, [stop]) for length_m, stop in stops]
        return plans + [("extended", self.lap_m + more_m, [Cue("overrun_loop"), stop]) for more_m, stop in stops]

    def _measured_plans(self, start_m: float, seen: list[PassedLandmark]) -> list[_Plan]:
        reach_m = int(min(self.lap_m - END_MARGIN_M, self._limits.longest_m))
        lengths_m = range(MEASURED_STOP_SPACING_M, reach_m, MEASURED_STOP_SPACING_M)
        return [
            ("arc", length_m, [measured_stop("your starting point", 0)])
            for length_m in lengths_m
            if all(abs(one.along_m - start_m - length_m) > END_MARGIN_M for one in seen)
        ]

    def _routes_from(self, start_m: float, plans: list[_Plan], ahead: list[PassedLandmark], rng: Random) -> StartRoutes:
        facing, reach_m = self._line.facing(start_m), self._reach_m(start_m)
        for subtype, length_m, ending in shuffled_by_kind(plans, lambda plan: (plan[0], plan[2][-1].kind), rng):
            if length_m > reach_m:
                continue
            path = self._line.path_from_start(start_m, start_m + length_m)
            if subtype == "loop":
                path[-1] = path[0]  # exactly, whichever way the last digit rounds
            earlier = [one for one in ahead if one.is_brief and one.along_m < start_m + length_m - END_MARGIN_M]
            passed = [rng.choice(earlier).cue("pass")] if earlier and subtype != "extended" else []
            # Part of a real edge may curve either way, so "clockwise" would mislead.
            follow = Cue("follow_side" if subtype == "arc" and self._limits.is_real_map else "follow_edge", self._facts)
            yield Route(subtype, facing, path, range(3, len(path) - 1, 3), [follow, *passed, *ending])
