"""Boundary routes along the edge of an area: a lap ("loop"), part of one ("arc"), or both ("extended")."""

from collections.abc import Iterator
from random import Random

import numpy as np
import shapely

from satnav_gym.worlds.features import Area, FeatureMap
from satnav_gym.worlds.routes.landmark_index import END_MARGIN_M, LandmarkIndex, PassedLandmark
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import (
    STRETCH_GAP_M,
    Cue,
    Polyline,
    Route,
    StartArea,
    StartRoutes,
    points_of,
    stretches,
)
from satnav_gym.worlds.sampling import child_rng, shuffled, shuffled_by_kind

LOOKALIKE_GAP_M = 10.0  # any closer, and it is unclear where one painted field ends and the next begins
MEASURED_STOP_SPACING_M = 50
LAPS = 3  # a start in the first lap, and a route of under two


def start_areas(feature_map: FeatureMap, limits: Limits, rng: Random) -> Iterator[StartArea]:
    landmarks = LandmarkIndex(feature_map.landmarks, limits.landmark_range_m)
    areas = (
        feature_map.areas
        if limits.is_real_map
        else [area for area in feature_map.areas if _has_no_lookalike_beside_it(area, feature_map)]
    )
    edges = [_Edge(area, is_clockwise, limits, landmarks) for area in areas for is_clockwise in (True, False)]
    parts = [(edge, starts_m) for edge in edges for starts_m in stretches(0, edge.lap_m - STRETCH_GAP_M)]
    for edge, starts_m in shuffled(parts, rng):
        yield edge.start_area(starts_m, child_rng(rng))


def _has_no_lookalike_beside_it(area: Area, town: FeatureMap) -> bool:
    lookalikes = [other.outline for other in town.areas if other.name == area.name and other is not area]
    return not shapely.dwithin(area.outline, lookalikes, LOOKALIKE_GAP_M).any()


class _Edge:
    """An area's outline, flown one way round."""

    def __init__(self, area: Area, is_clockwise: bool, limits: Limits, landmarks: LandmarkIndex) -> None:
        ring = points_of(shapely.orient_polygons(area.outline, exterior_cw=is_clockwise).exterior)
        self._line = Polyline(np.concatenate([ring[:1], *[ring[1:]] * LAPS]))
        self.lap_m = self._line.length_m / LAPS
        self._limits, self._landmarks = limits, landmarks
        sense, side = ("clockwise", "right") if is_clockwise else ("counterclockwise", "left")
        self._follow = Cue("follow_edge", {"area": area.name, "sense": sense, "side": side})

    def start_area(self, starts_m: list[float], rng: Random) -> StartArea:
        end_m = min(starts_m[0] + self.lap_m, starts_m[-1] + self._limits.longest_m)
        seen = self._landmarks.along(self._line, starts_m[0], end_m)
        # With nowhere to stop, every start would give the same lap.
        for start_m in shuffled(starts_m if seen or self._limits.may_stop_by_distance else starts_m[:1], rng):
            yield self._routes_from(start_m, [one for one in seen if one.along_m > start_m + END_MARGIN_M], rng)

    def _routes_from(self, start_m: float, seen: list[PassedLandmark], rng: Random) -> StartRoutes:
        stops = [(one.along_m - start_m, one.cue("stop_beside")) for one in seen]
        if self._limits.may_stop_by_distance:
            reach_m = int(min(self.lap_m - END_MARGIN_M, self._limits.longest_m))
            for metres in range(MEASURED_STOP_SPACING_M, reach_m, MEASURED_STOP_SPACING_M):
                stops.append((metres, Cue("stop_after", {"metres": metres, "mark": "your starting point"})))
        plans = [("loop", self.lap_m, [Cue("close_loop")])]
        plans += [("arc", length_m, [stop]) for length_m, stop in stops]
        plans += [("extended", self.lap_m + more_m, [Cue("overrun_loop"), stop]) for more_m, stop in stops]
        facing = self._line.facing(start_m)
        for subtype, length_m, ending in shuffled_by_kind(plans, lambda plan: (plan[0], plan[2][-1].kind), rng):
            if length_m > self._limits.longest_m:
                continue
            path = self._line.path_from_start(start_m, start_m + length_m)
            if subtype == "loop":
                path[-1] = path[0]  # exactly, whichever way the last digit rounds
            earlier = [one for one in seen if one.along_m < start_m + length_m - END_MARGIN_M]
            passed = [rng.choice(earlier).cue("pass")] if earlier and subtype != "extended" else []
            yield Route(subtype, facing, path, range(3, len(path) - 1, 3), [self._follow, *passed, *ending])
