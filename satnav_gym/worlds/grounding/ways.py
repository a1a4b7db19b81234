"""The parts of roads and waterways that show in the imagery, and the side roads that the map lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage
from shapely.ops import substring

from satnav_gym.worlds.features import Way
from satnav_gym.worlds.grounding.picture import Picture, difference, is_leafy
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.routes.route import OPENING_M, Polyline, points_of

STATION_M = 2.0
WINDOW = 7  # stations that are judged together
HALF_WIDTHS_M = (2, 4, 7, 11, 17, 26)
MAP_ERROR_M = 3  # how far the map's line may lie from the middle of the road
LEAST_CONTRAST = {"road": 9.0, "river": 15.0}  # the shade in a dry valley has some contrast too
LONGEST_GAP_M = 20.0  # a tree or a shadow this long does not hide where a road goes
SHORTEST_PART_M = 24.0
_OFFSETS_M = np.arange(-34, 35)
_MIDDLE = len(_OFFSETS_M) // 2
_CHUNK = 128  # stations that are sampled at a time, so that a long road takes no more memory than a short one


def visible_ways(
    ways: Sequence[Way], roofs: shapely.STRtree, picture: Picture, report: MapReport
) -> tuple[tuple[Way, ...], tuple[complex, ...]]:
    """The parts of the ways that show, and a point on each side road that is not among them."""
    parts, doubtful, paved = [], [], []
    for way in ways:
        line = Polyline(points_of(way.centreline))
        along_m = np.linspace(0, line.length_m, max(2, round(line.length_m / STATION_M) + 1))
        chunks = np.array_split(along_m, -(-len(along_m) // _CHUNK))
        shows, beside = zip(*(_examine(way, line, chunk, picture) for chunk in chunks), strict=True)
        spans = visible_spans(np.concatenate(shows), along_m, LONGEST_GAP_M, SHORTEST_PART_M)
        if line.length_m < LONGEST_GAP_M:  # a bridge, or a link between two carriageways
            spans = [(0.0, line.length_m)]
        parts += [replace(way, centreline=substring(way.centreline, *span)) for span in spans]
        shown_m = sum(end_m - start_m for start_m, end_m in spans)
        report.use("m of road" if way.kind == "road" else "m of waterway", round(shown_m))
        report.leave_out("metres that do not show in the imagery", way.noun, round(line.length_m - shown_m))
        paved += beside
        if way.kind == "road":
            doubtful.append(line.at([min(OPENING_M, line.length_m), max(line.length_m - OPENING_M, 0)]))

    kept = list(_without_drives(parts))
    known = shapely.STRtree([way.centreline for way in kept])
    return tuple(kept), (*_away_from(doubtful, (known, 0.5)), *_away_from(paved, (known, 8), (roofs, 1)))


def visible_spans(
    shows: np.ndarray, along_m: np.ndarray, longest_gap_m: float, shortest_m: float
) -> list[tuple[float, float]]:
    """From and to where a line shows, across short gaps and without short glimpses.

    >>> visible_spans(np.array([1, 1, 1, 0, 1, 1, 0, 0, 0, 1], bool), np.arange(10.0), 2, 2)
    [(0.0, 5.0)]
    """
    spans: list[list[float]] = []
    for first, end in np.flatnonzero(np.diff(shows, prepend=False, append=False)).reshape(-1, 2):
        start_m, end_m = float(along_m[first]), float(along_m[end - 1])
        if spans and start_m - spans[-1][1] <= longest_gap_m:
            spans[-1][1:] = end_m, spans[-1][2] + end_m - start_m
        else:
            spans.append([start_m, end_m, end_m - start_m])
    length_m, end_gap_m = float(along_m[-1]), 0.7 * longest_gap_m
    return [
        # A road has no edges where it meets another, so its ends seldom show.
        (0.0 if start_m < end_gap_m else start_m, length_m if length_m - end_m < end_gap_m else end_m)
        for start_m, end_m, shown_m in spans
        if end_m - start_m >= min(shortest_m, length_m / 2) and shown_m >= 0.6 * (end_m - start_m)
    ]


def _examine(way: Way, line: Polyline, along_m: np.ndarray, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
    """At which stations a way shows as an even band between two edges; and the points beside it that are paved."""
    left = 1j * np.exp(1j * np.angle(line.at(along_m + 4) - line.at(along_m - 4)))
    points = line.at(along_m)[:, None] + left[:, None] * _OFFSETS_M
    lab = picture.lab_at(points)
    smooth = ndimage.uniform_filter(lab, (WINDOW, 1, 1), mode="nearest")
    verges = ndimage.uniform_filter1d(smooth, 3, axis=1)
    shifts = _MIDDLE + np.arange(-MAP_ERROR_M, MAP_ERROR_M + 1)
    shows = np.zeros(len(along_m), bool)
    for half_m in HALF_WIDTHS_M[: 3 if way.is_minor else None]:
        inner = shifts[:, None] + np.arange(-(half_m // 2), half_m // 2 + 1)
        band = smooth[:, inner].mean(axis=2)
        roughness = ndimage.uniform_filter1d(difference(lab[:, inner], band[:, :, None]).mean(axis=2), WINDOW, axis=0)
        sides = [difference(band, verges[:, shifts + side * (half_m + 2)]) for side in (-1, 1)]
        is_band = np.minimum(*sides) > np.maximum(LEAST_CONTRAST[way.kind], 1.8 * roughness)
        if way.kind == "road" and not way.is_minor:  # a street may run along a car park, and have one edge
            is_grey = np.hypot(band[..., 1], band[..., 2]) < 7
            is_band |= is_grey & (np.maximum(*sides) > np.maximum(1.5 * LEAST_CONTRAST["road"], 4 * roughness))
        # A river may be green, but then it is smooth.
        shows |= (is_band & ~(is_leafy(band) & ((way.kind == "road") | (roughness > 3)))).any(axis=1)
    return shows, _paved_beside(lab, points)[shows].ravel() if way.kind == "road" else np.empty(0, complex)


def _paved_beside(lab: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each station and side, a point if a side road may run out from there, and otherwise NaN."""
    surface = np.median(lab[:, _MIDDLE - 2 : _MIDDLE + 3], axis=(0, 1))
    is_alike = ndimage.maximum_filter1d(difference(lab, surface) < 14, 3, axis=0)  # the side road may slant
    found = []
    for side in (-1, 1):
        outward = _MIDDLE + side * np.arange(6, 28)
        has_same_surface = is_alike[:, outward].mean(axis=1) > 0.85
        # With another surface, it is an even band that differs from the ground before and after it.
        strips = lab[:, outward]
        band, stations = np.median(strips, axis=1), np.arange(len(lab))
        verges = (strips.take(stations + step, axis=0, mode="clip") for step in (-3, 3))
        contrast = np.minimum(*(np.median(difference(strips, verge), axis=1) for verge in verges))
        roughness = np.median(difference(strips, band[:, None]), axis=1)
        is_band = (contrast > np.maximum(LEAST_CONTRAST["road"], 1.5 * roughness)) & ~is_leafy(band)
        found.append(np.where(has_same_surface | is_band, points[:, _MIDDLE + side * OPENING_M], np.nan))
    return np.column_stack(found)


def _without_drives(ways: list[Way]) -> Iterator[Way]:
    """Leave out each short minor road that leads nowhere. No route could use it, and it would split its street."""
    index = shapely.STRtree([way.centreline for way in ways])
    for way in ways:
        is_short = way.is_minor and way.centreline.length < 3 * SHORTEST_PART_M
        ends = shapely.get_point(way.centreline, [0, -1])
        if not is_short or np.bincount(index.query(ends, "dwithin", MAP_ERROR_M)[0]).min() > 1:
            yield way


def _away_from(groups: list[np.ndarray], *obstacles: tuple[shapely.STRtree, float]) -> list[complex]:
    """The points that are not within the given metres of any shape in the given indexes."""
    points = np.concatenate([np.empty(0, complex), *groups])
    points = points[np.isfinite(points)]
    for index, distance_m in obstacles:
        points = np.delete(points, index.query(shapely.points(points.real, points.imag), "dwithin", distance_m)[0])
    return points.tolist()
