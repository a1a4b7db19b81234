"""An OpenStreetMap export as the `FeatureMap` of a scene."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from shapely import LineString, Point, Polygon

from satnav_gym import geo
from satnav_gym.errors import ConfigError
from satnav_gym.worlds.features import Area, FeatureMap, Landmark, LocalPlane, Way
from satnav_gym.worlds.maps import tags as osm
from satnav_gym.worlds.maps.geojson import Tags, read_features, simple_parts

SMALLEST_AREA_M2 = 1000.0
WIDEST_LANDMARK_M = 150.0  # "above the park" is no one place
LANDMARK_SPACING_M = 30.0

Feature = tuple[Tags, shapely.Geometry]


def read_map(path: Path, name: str, plane: LocalPlane) -> FeatureMap:
    """The features that show on the scene, cut off at its plane."""
    features = read_features(path)
    half_m = plane.side_m / 2
    window = shapely.box(*plane.to_lon_lat(-half_m, -half_m), *plane.to_lon_lat(half_m, half_m))
    overlapping = [(tags, shape) for tags, shape in features if window.intersects(shape.envelope)]
    if not overlapping:
        raise ConfigError(f"{path}: no feature overlaps scene {name}; {_why_apart(features, window)}")
    visible = [(tags, _on_map(shape, tags, plane)) for tags, shape in overlapping if osm.is_visible(tags)]
    feature_map = FeatureMap(
        name, plane, tuple(_ways(visible, plane)), tuple(_areas(visible, plane)), _landmarks(visible)
    )
    if not (feature_map.ways or feature_map.areas or feature_map.landmarks):
        raise ConfigError(
            f"{path}: none of the {len(overlapping)} features near scene {name} is usable: routes need roads "
            "(highway=*), waterways (waterway=*), areas (such as natural=water), or named or tagged "
            "landmarks, that lie on the scene and are visible from above"
        )
    return feature_map


def _why_apart(features: list[Feature], window: Polygon) -> str:
    if not features:
        return "the file holds no geometry"
    shapes = [shape for _, shape in features]
    if shapely.intersects(shapely.transform(window, np.fliplr), shapely.envelope(shapes)).any():
        return "longitude and latitude look swapped: GeoJSON's order is [lon, lat]"
    bounds = shapely.total_bounds(shapes)
    if np.abs(bounds).max() > 360:
        return "its coordinates look projected, and must be WGS84 degrees: convert with ogr2ogr -t_srs EPSG:4326"
    features_at, scene_at = (np.round(box, 4).tolist() for box in (bounds, window.bounds))
    return f"as [west, south, east, north], the features span {features_at} and the scene {scene_at}"


def _on_map(shape: shapely.Geometry, tags: Tags, plane: LocalPlane) -> shapely.Geometry:
    """A shape in metres. Exporters differ on whether a closed way is a line or a polygon; its tags decide."""
    limits = (180, geo.MAX_LATITUDE_DEG)
    shape = shapely.transform(shape, lambda lon_lat: plane.from_lon_lat(lon_lat.clip(np.negative(limits), limits)))
    is_way = ("highway" in tags or "waterway" in tags) and "area" not in tags
    if isinstance(shape, Polygon) and is_way and "highway" in tags:
        return LineString(shape.exterior)
    if isinstance(shape, LineString) and not is_way and shape.is_closed and len(shape.coords) > 3:
        return Polygon(shape)
    return shape


def _ways(features: list[Feature], plane: LocalPlane) -> Iterator[Way]:
    for tags, shape in features:
        road, waterway = osm.noun_in(osm.ROADS, tags), osm.noun_in(osm.WATERWAYS, tags)
        if isinstance(shape, LineString) and (noun := road or waterway):
            for line in simple_parts(shapely.clip_by_rect(shape, *plane.outline.bounds)):
                if line.length > 0:
                    yield Way("road" if road else "river", line, 0, noun, osm.proper_name(tags), "bridge" in tags)


def _areas(features: list[Feature], plane: LocalPlane) -> Iterator[Area]:
    """Namesakes that touch are one area, since no edge shows between them."""
    alike = defaultdict(list)
    for tags, shape in features:
        if isinstance(shape, Polygon) and (noun := osm.area_noun(tags)):
            alike[noun, osm.proper_name(tags)].append(shapely.make_valid(shape) & plane.outline)
    drawn = set()
    for (noun, name), shapes in alike.items():
        for outline in simple_parts(shapely.union_all(shapes)):
            # One outline is often mapped twice, as a park and as a wood, say.
            if outline.area > SMALLEST_AREA_M2 and (extent := tuple(np.round(outline.bounds))) not in drawn:
                drawn.add(extent)
                yield Area(noun, outline.normalize(), proper_name=name)


def _landmarks(features: list[Feature]) -> tuple[Landmark, ...]:
    """Of several in one spot, such as a school's building and its point, the largest stands for all."""
    found = [
        Landmark("", "", shape, noun, osm.proper_name(tags))
        for tags, shape in features
        if isinstance(shape, Point | Polygon)
        and (noun := osm.landmark_noun(tags))
        and 2 * shapely.minimum_bounding_radius(shape) < WIDEST_LANDMARK_M
    ]
    found.sort(key=lambda landmark: -landmark.outline.area)
    centres = shapely.centroid([landmark.outline for landmark in found])
    index, kept = shapely.STRtree(centres), set[int]()
    for number, centre in enumerate(centres):
        if kept.isdisjoint(index.query(centre, "dwithin", LANDMARK_SPACING_M).tolist()):
            kept.add(number)
    return tuple(found[number] for number in sorted(kept))
