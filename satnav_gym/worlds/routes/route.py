"""A route, the facts about it, and what the camera sees along it."""

import math
from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely import LineString, Point

from satnav_gym import geo
from satnav_gym.worlds.features import Landmark

POINT_SPACING_M = 20.0
# The view reaches 50 m to its sides, so a landmark centred within 37 m shows whole at any heading.
SIGHT_M = 37.0
VIEW_CORNER_M = 71.0


@dataclass(frozen=True)
class Cue:
    """One thing to tell the pilot. `kind` picks the templates in `wording`, and `facts` fill them."""

    kind: str
    facts: dict[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Route:
    family: str
    subtype: str
    legs: tuple[LineString, ...]
    cues: tuple[Cue, ...]

    @property
    def path(self) -> LineString:
        """Points about 20 m apart that include the ends of every leg."""
        points = [Point(self.legs[0].coords[0])]
        for leg in self.legs:
            shares = np.linspace(0, 1, max(1, round(leg.length / POINT_SPACING_M)) + 1)
            points.extend(leg.interpolate(shares[1:], normalized=True))
        return LineString(points)


@dataclass(frozen=True)
class Sighting:
    """A landmark square to one side of a line."""

    landmark: Landmark
    along_m: float
    side: str

    def cue(self, kind: str) -> Cue:
        return Cue(kind, {"landmark": self.landmark.name, "side": self.side})


def sightings(line: LineString, landmarks: tuple[Landmark, ...], margin_m: float = 25) -> list[Sighting]:
    """The landmarks that a line passes just once, in order, leaving out those near its ends."""
    centres = shapely.centroid([landmark.outline for landmark in landmarks])
    samples = line.interpolate(np.arange(0, line.length, 5))
    found = []
    for index in np.flatnonzero(shapely.dwithin(line, centres, SIGHT_M)):
        centre = centres[index]
        along_m = line.project(centre)
        if line.distance(centre) < 16 or not margin_m < along_m < line.length - margin_m:
            continue
        behind, here, ahead = line.interpolate([along_m - POINT_SPACING_M, along_m, along_m + 10])
        angles_deg = [
            turn_deg(heading_deg(*step), heading_deg(here, centre))
            for step in ((behind, here), (here, ahead))
        ]
        abeam = all(abs(abs(angle_deg) - 90) < 22 for angle_deg in angles_deg)
        once = np.all(np.diff(np.flatnonzero(shapely.dwithin(samples, centre, VIEW_CORNER_M))) == 1)
        if abeam and once:
            found.append(Sighting(landmarks[index], along_m, side_of(angles_deg[0])))
    return sorted(found, key=lambda sighting: sighting.along_m)


def heading_deg(start: Point, end: Point) -> float:
    return math.degrees(math.atan2(end.x - start.x, end.y - start.y))


def turn_deg(from_deg: float, to_deg: float) -> float:
    """Positive to the right."""
    return geo.wrap_turn(to_deg - from_deg)


def side_of(angle_deg: float) -> str:
    return "right" if angle_deg > 0 else "left"
