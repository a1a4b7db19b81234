"""Choosing, by their tags, the features of a map that may show in the imagery."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely import LineString, Point, Polygon

from satnav_gym.errors import ConfigError
from satnav_gym.worlds.features import Area, FeatureMap, Landmark, LocalPlane, Way
from satnav_gym.worlds.maps import kinds
from satnav_gym.worlds.maps.files import Feature, read_features, simple_parts, why_apart
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.maps.tags import proper_name

SMALLEST_AREA_M2 = 1000.0


def read_map(files: Sequence[Path], name: str, plane: LocalPlane, use_names: bool, report: MapReport) -> FeatureMap:
    """The allowed features of some map files. They have no colours yet, and are not checked against the imagery."""
    features, empty = list[Feature](), []
    for path in files:
        features += (found := read_features(path, plane, report))
        if not found:
            empty.append(path)
    if not features:
        raise ConfigError(f"{files[0]}: no feature overlaps scene {name}; {why_apart(files[0], plane)}")
    for path in empty:
        report.leave_out("with no feature on the scene", f"{path.name}, where {why_apart(path, plane)}")

    lines: dict[tuple[Any, ...], list[LineString]] = defaultdict(list)  # by the fields of their `Way`
    shapes = defaultdict(list)
    for tags, shape in features:
        label = proper_name(tags) if use_names else ""
        if kinds.is_hidden(tags):
            report.leave_out("under the ground or a roof", kinds.label(tags))
        elif isinstance(shape, LineString) and (noun := kinds.noun_in(kinds.ROADS | kinds.WATERWAYS, tags)):
            is_road = kinds.noun_in(kinds.ROADS, tags) is not None
            is_minor = is_road and kinds.MINOR_ROADS.issuperset(tags["highway"])
            lines["road" if is_road else "river", noun, label, "bridge" in tags, is_minor].append(shape)
        elif not isinstance(shape, LineString) and (
            noun := kinds.structure_noun(kinds.AREAS if isinstance(shape, Polygon) else kinds.POINTS, tags)
        ):
            shapes[noun, label].append(shape)
        elif isinstance(shape, Point):
            report.leave_out("a point, with no outline to see", kinds.label(tags))
        else:
            report.leave_out("not a kind that shows from above", kinds.label(tags))

    ways = [
        Way(kind, line, 0, *details)
        for (kind, *details), alike in sorted(lines.items())
        for line in _in_order(shapely.get_parts(shapely.line_merge(shapely.MultiLineString(_in_order(alike)))))
    ]
    outlines = [(*key, outline) for key, alike in sorted(shapes.items()) for outline in _outlines(key[0], alike)]
    areas = [Area(noun, outline, "", label) for noun, label, outline in outlines if outline.area > SMALLEST_AREA_M2]
    landmarks = [Landmark("", "", outline, noun, label) for noun, label, outline in outlines if noun in kinds.LANDMARKS]
    return FeatureMap(name, plane, tuple(ways), tuple(areas), tuple(landmarks))


def _outlines(noun: str, alike: list[shapely.Geometry]) -> Iterator[shapely.Geometry]:
    """Woods or waters that touch are one, since no edge shows between them. Roofs and crops may differ."""
    is_joined = noun not in (kinds.BUILDING, kinds.FIELD, kinds.TANK, kinds.PITCH)
    yield from _in_order(list(simple_parts(shapely.union_all(alike))) if is_joined else alike)


def _in_order(shapes: Sequence[shapely.Geometry]) -> list[shapely.Geometry]:
    """Each shape once, in an order that does not depend on the file. OSMnx writes a street once for each direction."""
    # A centimetre hides the differences between formats and CRSs.
    rounded = shapely.normalize(shapely.transform(shapes, lambda points: points.round(2)))
    by_bytes = dict(zip(shapely.to_wkb(rounded), rounded, strict=True))
    return [by_bytes[key] for key in sorted(by_bytes) if by_bytes[key].is_valid]
