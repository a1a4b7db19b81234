"""A route, the facts about it, and the lines that it follows.

A point is a complex number: metres east, plus i times metres north.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely import LineString

POINT_SPACING_M = 20.0
START_SPACING_M = 4.0
STRETCH_M = 150.0
OPENING_M = 16  # how far up a side road its point in `FeatureMap.side_openings` lies
# Neighbouring stretches may go to different splits, so their starts keep this far apart.
STRETCH_GAP_M = 45.0
MEASURED_STOP = "stop_after"


class Cue(NamedTuple):
    """One sentence of an instruction. `kind` picks the templates in `instructions`, and `facts` fill them."""

    kind: str
    facts: dict[str, str | float] = {}  # noqa: RUF012


def measured_stop(mark: str, mark_index: int) -> Cue:
    """A stop at a distance from a point of the path. The metres are filled in once the expert has flown them."""
    return Cue(MEASURED_STOP, {"mark": mark, "mark_index": mark_index})


class Route(NamedTuple):
    """A path, and the cues of its instruction."""

    subtype: str
    facing: complex  # the direction at the start
    path: np.ndarray  # complex points, about POINT_SPACING_M apart
    corners: Sequence[int]  # the points of the path that are waypoints, without its ends
    cues: Sequence[Cue]


StartRoutes = Iterator[Route]
"""The routes from one start: one position and one heading."""
StartArea = Iterator[StartRoutes]
"""Starts so close together that their routes are alike. One split takes them all."""
MEASURED_STARTS: StartRoutes = iter(())
"""A marker in a start area: the routes of the starts after it stop on a distance."""


class Polyline:
    """A line that is measured once, so that many routes can be cut from it."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._along_m = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
        self.length_m = float(self._along_m[-1])

    def at(self, along_m: np.ndarray | Sequence[float]) -> np.ndarray:
        return np.interp(along_m, self._along_m, self.points)

    def to_shapely(self, start_m: float = 0, end_m: float = math.inf) -> LineString:
        between = self.points[(start_m < self._along_m) & (self._along_m < min(end_m, self.length_m))]
        points = np.concatenate([self.at([start_m]), between, self.at([end_m])])
        return LineString(np.column_stack([points.real, points.imag]))

    def path(self, start_m: float, end_m: float) -> np.ndarray:
        """Evenly spaced points, both ends included."""
        steps = count_steps(end_m - start_m)
        return self.at(start_m + np.arange(steps + 1) * ((end_m - start_m) / steps))

    def path_from_start(self, start_m: float, end_m: float, first_step_m: float = POINT_SPACING_M) -> np.ndarray:
        """A path whose first step does not depend on its end, so that all routes from one start begin alike."""
        if end_m - start_m < 1.5 * first_step_m:
            return self.path(start_m, end_m)
        return np.concatenate([self.at([start_m]), self.path(start_m + first_step_m, end_m)])

    def facing(self, along_m: float, ahead_m: float = POINT_SPACING_M) -> complex:
        here, ahead = self.at([along_m, along_m + ahead_m]).tolist()
        return ahead - here


def count_steps(length_m: float) -> int:
    return max(1, round(length_m / POINT_SPACING_M))


def points_of(geometry: shapely.Geometry | np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(geometry) @ np.array([1, 1j])


def stretches(start_m: float, end_m: float) -> list[list[float]]:
    """The starts along part of a line, divided among start areas."""
    span_m = end_m - start_m + STRETCH_GAP_M
    count = max(1, round(span_m / STRETCH_M))
    offsets_m = np.arange(0, max(span_m / count - STRETCH_GAP_M, 1), START_SPACING_M)
    return [(start_m + index * span_m / count + offsets_m).tolist() for index in range(count)]


def straight_path(corners: Sequence[complex], stride_m: float) -> tuple[np.ndarray, list[int]]:
    """Points a stride apart along straight legs, and where among them the inner corners are."""
    points, ends = [corners[0]], []
    for end in corners[1:]:
        start = points[-1]
        strides = max(1, round(abs(end - start) / stride_m))
        points += [start + (end - start) * stride / strides for stride in range(1, strides + 1)]
        ends.append(len(points) - 1)
    return np.array(points), ends[:-1]


def turn_deg(arriving: complex, leaving: complex) -> float:
    """From one direction to another, positive to the right.

    >>> turn_deg(1j, 1)
    90.0
    """
    return math.degrees(cmath.phase(arriving * leaving.conjugate()))


def turned(direction: complex, right_deg: float) -> complex:
    return direction * cmath.rect(1, -math.radians(right_deg))


def side_of(angle_deg: float) -> str:
    return "right" if angle_deg > 0 else "left"
