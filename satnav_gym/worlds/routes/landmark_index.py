"""The landmarks that the camera sees along a line."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely

from satnav_gym.worlds.features import GREY_SHADES, FeatureMap
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import POINT_SPACING_M, Cue, Polyline, points_of, side_of, turn_deg

NEAREST_M = 16.0  # any nearer, and a landmark is below the drone rather than to one side
NEAREST_ON_REAL_MAP_M = 10.0  # real houses are smaller than a town's landmarks
END_MARGIN_M = 25.0
VIEW_PER_RANGE = 1.9  # out to the corners of the picture
BESIDE_PER_RANGE = 1.15  # a real house stands further back from the road, and is still in the picture
SAMPLE_SPACING_M = 5


class PassedLandmark(NamedTuple):
    """A landmark that lies directly to the left or right of a point on a line."""

    landmark: int
    name: str
    along_m: float
    side: str
    clear_from_m: float  # from a start beyond this, nothing seen on the way fits the landmark's description
    is_brief: bool  # described without a neighbour, and so fit for a mention in passing

    def cue(self, kind: str) -> Cue:
        return Cue(kind, {"landmark": self.name, "side": self.side})


class LandmarkIndex:
    """A spatial index of a map's landmarks and distractors. Each is identified by its position in the two lists."""

    def __init__(self, feature_map: FeatureMap, limits: Limits) -> None:
        landmarks, everything = feature_map.landmarks, feature_map.landmarks + feature_map.distractors
        self._limits = limits
        self._centres = shapely.centroid([landmark.outline for landmark in landmarks])
        self._outlines, self._shapes = np.array([each.outline for each in everything], object), self._centres
        if limits.is_real_map:
            # A thing is in view if its middle is in a corner of the picture, or any of it is as near as a side.
            cores = shapely.buffer(self._outlines, limits.half_view_m - limits.reach_m, quad_segs=1)
            self._shapes = shapely.union(cores, shapely.centroid(self._outlines))
        self._centre_index, self._shape_index = shapely.STRtree(self._centres), shapely.STRtree(self._shapes)
        self._outline_index = shapely.STRtree(self._outlines)
        self._view_m = limits.reach_m if limits.is_real_map else VIEW_PER_RANGE * limits.landmark_range_m
        self._beside_m = limits.landmark_range_m * (BESIDE_PER_RANGE if limits.is_real_map else 1)
        self._descriptions = [landmark.description for landmark in landmarks]
        self._areas_m2 = [landmark.outline.area for landmark in landmarks]
        self._rival_m2 = [each.rival_up_to_m2 for each in everything]
        self._fitting = defaultdict(set)
        for number, each in enumerate(everything):
            for description in each.also_fits | {each.description}:
                self._fitting[description].add(number)
        self.names = [landmark.name for landmark in landmarks]
        self.kinds = [landmark.kind for landmark in landmarks]
        self._colours = [landmark.colour for landmark in landmarks]
        self._has_neighbour = [bool(landmark.next_to) for landmark in landmarks]
        self.centres: list[complex] = points_of(self._centres).tolist()

    def within(self, geometry: shapely.Geometry, distance_m: float) -> list[int]:
        """The landmarks whose centres are near a geometry."""
        return sorted(self._centre_index.query(geometry, "dwithin", distance_m).tolist())

    def in_view(self, geometry: shapely.Geometry, distance_m: float | None = None) -> list[int]:
        """The landmarks and distractors that a drone anywhere on a geometry could see."""
        return self._shape_index.query(geometry, "dwithin", distance_m or self._view_m).tolist()

    def touching(self, geometry: shapely.Geometry) -> list[int]:
        """The landmarks and distractors whose outlines meet a geometry."""
        return self._outline_index.query(geometry, "intersects").tolist()

    def fitting(self, description: str, area_m2: float, others: Iterable[int]) -> set[int]:
        """Those of `others` that could be mistaken for a thing of this description and size."""
        return {each for each in self._fitting[description].intersection(others) if area_m2 < self._rival_m2[each]}

    def lookalikes(self, landmark: int, others: Iterable[int]) -> set[int]:
        """Those of `others` that could be mistaken for a landmark."""
        return self.fitting(self._descriptions[landmark], self._areas_m2[landmark], others) - {landmark}

    def rough_lookalikes(self, landmark: int, others: Iterable[int]) -> set[int]:
        """Those of `others` that have a landmark's kind and colour, whatever their shape, size or shade of grey."""
        colour, kind = self._colours[landmark], self.kinds[landmark]
        descriptions = [f"{shade} {kind}".strip() for shade in (GREY_SHADES if colour in GREY_SHADES else [colour])]
        return set().union(*(self.fitting(each, self._areas_m2[landmark], others) for each in descriptions)) - {
            landmark
        }

    def distinct(self) -> list[int]:
        """The landmarks that a drone may fly over, and that have no lookalike in view from there."""
        return [
            landmark
            for landmark, centre in enumerate(self.centres)
            if self._limits.is_in_bounds(centre)
            and not self.lookalikes(landmark, self.in_view(self._centres[landmark]))
            and self._limits.is_navigable(centre)
            and self._limits.may_use(np.array([centre]))
        ]

    def parts_of(self, outline: shapely.Polygon) -> set[int]:
        """The landmarks and distractors that are an area itself, or a large part of it."""
        near = np.array(self.touching(outline), int)
        return set(near[shapely.area(self._outlines[near] & outline) > 0.3 * outline.area].tolist())

    def along(
        self, line: Polyline, start_m: float, end_m: float, margin_m: float = END_MARGIN_M
    ) -> list[PassedLandmark]:
        """The landmarks that part of a line passes just once, in order, without those near its ends."""
        shape = line.to_shapely(start_m, end_m)
        near = self.within(shape, self._beside_m)
        in_view, samples_m = self.in_view(shape) if near else [], np.arange(start_m, end_m, SAMPLE_SPACING_M)
        samples, found = line.at(samples_m), []
        nearest_m = NEAREST_ON_REAL_MAP_M if self._limits.is_real_map else NEAREST_M
        for landmark in near:
            centre, along_m = self.centres[landmark], start_m + shape.project(self._centres[landmark])
            if not start_m + margin_m < along_m < end_m - margin_m:
                continue
            behind, here, ahead = line.at([along_m - POINT_SPACING_M, along_m, along_m + 10]).tolist()
            angles_deg = [turn_deg(course, centre - here) for course in (here - behind, ahead - here)]
            is_abeam = abs(centre - here) > nearest_m and all(abs(abs(a) - 90) < 22 for a in angles_deg)
            seen_from = np.flatnonzero(np.abs(samples - centre) < self._view_m)
            if not (is_abeam and np.all(np.diff(seen_from) == 1)):
                continue
            lookalikes = self.lookalikes(landmark, in_view)
            if self._limits.is_real_map:
                count = np.searchsorted(samples_m, along_m + SAMPLE_SPACING_M)
                clear_from_m = self._last_doubt_m(centre, lookalikes, samples[:count], samples_m[:count])
            else:
                clear_from_m = np.inf if lookalikes else -np.inf
            if clear_from_m < along_m - SAMPLE_SPACING_M:
                side = side_of(angles_deg[0])
                is_brief = not self._has_neighbour[landmark]
                found.append(PassedLandmark(landmark, self.names[landmark], along_m, side, clear_from_m, is_brief))
        return sorted(found, key=lambda passed: passed.along_m)

    def _last_doubt_m(self, centre: complex, lookalikes: set[int], samples: np.ndarray, along_m: np.ndarray) -> float:
        """The last place at which a lookalike is in view, or at which a bend has already put the landmark abeam."""
        points = shapely.points(samples.real, samples.imag)
        is_doubtful = shapely.dwithin(points[:, None], self._shapes[list(lookalikes)], self._view_m).any(axis=1)
        offsets = centre - samples[:-1]
        is_level = np.abs(np.angle(offsets * np.diff(samples).conjugate(), deg=True)) > 80
        is_early = along_m[:-1] < along_m[-1] - 3 * SAMPLE_SPACING_M
        is_doubtful[:-1] |= is_level & is_early & (np.abs(offsets) < self._limits.half_view_m)
        return float(along_m[is_doubtful][-1] + SAMPLE_SPACING_M) if is_doubtful.any() else -np.inf
