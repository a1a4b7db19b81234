"""The landmarks that the camera sees along a line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from satnav_gym.worlds.features import Landmark
from satnav_gym.worlds.routes.route import POINT_SPACING_M, Cue, Track, points_of, side_of, turn_deg

NEAREST_M = 16.0  # any nearer, and a landmark is below the drone rather than to one side
END_MARGIN_M = 25.0
VIEW_PER_SIGHT = 1.9  # out to the corners of the picture


class Sighting(NamedTuple):
    """A landmark square to one side of a line."""

    landmark: int
    name: str
    along_m: float
    side: str

    def cue(self, kind: str) -> Cue:
        return Cue(kind, {"landmark": self.name, "side": self.side})


class Sights:
    """An index of a map's landmarks, which it knows by number."""

    def __init__(self, landmarks: Sequence[Landmark], sight_m: float) -> None:
        self._centres = shapely.centroid([landmark.outline for landmark in landmarks])
        self._index = shapely.STRtree(self._centres)
        self._sight_m = sight_m
        self.names = [landmark.name for landmark in landmarks]
        self.centres: list[complex] = points_of(self._centres).tolist()

    def within(self, geometry: shapely.Geometry, distance_m: float) -> list[int]:
        return sorted(self._index.query(geometry, "dwithin", distance_m).tolist())

    def in_view(self, geometry: shapely.Geometry) -> list[int]:
        return self.within(geometry, VIEW_PER_SIGHT * self._sight_m)

    def has_namesake(self, landmark: int, others: Sequence[int]) -> bool:
        return any(other != landmark and self.names[other] == self.names[landmark] for other in others)

    def along(self, track: Track, start_m: float, end_m: float) -> list[Sighting]:
        """The landmarks that part of a track passes just once, in order, without those near its ends."""
        line = track.line(start_m, end_m)
        in_view, samples = self.in_view(line), track.at(np.arange(start_m, end_m, 5))
        found = []
        for landmark in self.within(line, self._sight_m):
            centre, along_m = self.centres[landmark], start_m + line.project(self._centres[landmark])
            if not start_m + END_MARGIN_M < along_m < end_m - END_MARGIN_M:
                continue
            behind, here, ahead = track.at([along_m - POINT_SPACING_M, along_m, along_m + 10]).tolist()
            angles_deg = [turn_deg(course, centre - here) for course in (here - behind, ahead - here)]
            is_abeam = abs(centre - here) > NEAREST_M and all(abs(abs(a) - 90) < 22 for a in angles_deg)
            seen_from = np.flatnonzero(np.abs(samples - centre) < VIEW_PER_SIGHT * self._sight_m)
            if is_abeam and np.all(np.diff(seen_from) == 1) and not self.has_namesake(landmark, in_view):
                found.append(Sighting(landmark, self.names[landmark], along_m, side_of(angles_deg[0])))
        return sorted(found, key=lambda sighting: sighting.along_m)
