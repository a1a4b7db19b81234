"""The landmarks that the camera sees along a line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from satnav_gym.worlds.features import Landmark
from satnav_gym.worlds.routes.route import POINT_SPACING_M, Cue, Polyline, points_of, side_of, turn_deg

NEAREST_M = 16.0  # any nearer, and a landmark is below the drone rather than to one side
END_MARGIN_M = 25.0
VIEW_PER_RANGE = 1.9  # out to the corners of the picture


class PassedLandmark(NamedTuple):
    """A landmark that lies directly to the left or right of a point on a line."""

    landmark: int
    name: str
    along_m: float
    side: str

    def cue(self, kind: str) -> Cue:
        return Cue(kind, {"landmark": self.name, "side": self.side})


class LandmarkIndex:
    """A spatial index of a map's landmarks. Each is identified by its position in the map's list."""

    def __init__(self, landmarks: Sequence[Landmark], landmark_range_m: float) -> None:
        self._centres = shapely.centroid([landmark.outline for landmark in landmarks])
        self._index = shapely.STRtree(self._centres)
        self._range_m = landmark_range_m
        self.names = [landmark.name for landmark in landmarks]
        self.centres: list[complex] = points_of(self._centres).tolist()

    def within(self, geometry: shapely.Geometry, distance_m: float) -> list[int]:
        return sorted(self._index.query(geometry, "dwithin", distance_m).tolist())

    def in_view(self, geometry: shapely.Geometry) -> list[int]:
        return self.within(geometry, VIEW_PER_RANGE * self._range_m)

    def has_lookalike(self, landmark: int, others: Sequence[int]) -> bool:
        """Whether one of `others` has the same description."""
        return any(other != landmark and self.names[other] == self.names[landmark] for other in others)

    def along(self, line: Polyline, start_m: float, end_m: float) -> list[PassedLandmark]:
        """The landmarks that part of a line passes just once, in order, without those near its ends."""
        shape = line.to_shapely(start_m, end_m)
        in_view, samples = self.in_view(shape), line.at(np.arange(start_m, end_m, 5))
        found = []
        for landmark in self.within(shape, self._range_m):
            centre, along_m = self.centres[landmark], start_m + shape.project(self._centres[landmark])
            if not start_m + END_MARGIN_M < along_m < end_m - END_MARGIN_M:
                continue
            behind, here, ahead = line.at([along_m - POINT_SPACING_M, along_m, along_m + 10]).tolist()
            angles_deg = [turn_deg(course, centre - here) for course in (here - behind, ahead - here)]
            is_abeam = abs(centre - here) > NEAREST_M and all(abs(abs(a) - 90) < 22 for a in angles_deg)
            seen_from = np.flatnonzero(np.abs(samples - centre) < VIEW_PER_RANGE * self._range_m)
            if is_abeam and np.all(np.diff(seen_from) == 1) and not self.has_lookalike(landmark, in_view):
                found.append(PassedLandmark(landmark, self.names[landmark], along_m, side_of(angles_deg[0])))
        return sorted(found, key=lambda passed: passed.along_m)
