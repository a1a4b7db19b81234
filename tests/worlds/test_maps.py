"""Maps as the usual tools write them, and as they go wrong."""

import json
import re
import sys
from xml.sax.saxutils import quoteattr

import numpy as np
import pyogrio.raw
import pytest
import shapely
from pyproj import Transformer

from satnav_gym.errors import ConfigError, EpisodeError, MissingExtraError, MissingFileError
from satnav_gym.worlds import generate
from satnav_gym.worlds.features import LocalPlane
from satnav_gym.worlds.maps.files import map_files
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.maps.selection import read_map
from tests.worlds import village
from tests.worlds.village import feature, line, lon_lat, polygon, texts

WEST_EAST = [-500, 0, 500]
PLANE = LocalPlane(village.LON, village.LAT, 1300)
SMALL_MAP = [
    line([-900, 0, 900], highway="residential"),
    line([-300j, 0], highway="track", bridge="yes"),
    line([200 - 300j, 200 + 300j], highway="primary", tunnel="yes"),
    line([300 - 300j, 300 + 300j], waterway="stream"),
    polygon(village.POND, natural="water"),
    polygon(village.PARK, landuse="forest"),
    polygon(50 + 50j + village.SHAPES["square"], building="yes"),
    line([9000, 9500], highway="primary"),
]
# Metres and square metres, from the coordinates above. The long road is cut off at the scene's edge.
IN_SMALL_MAP = {
    ("road", False): 1300,
    ("track", True): 300,
    ("stream", False): 600,
    "body of water": 24 * 45**2 * np.sin(np.pi / 24),
    "wood": 110 * 110,
    "building": 200,
}


def read(*paths, report=None):
    return read_map(map_files(paths), "village", PLANE, False, report or MapReport())


def sizes(feature_map):
    found = dict.fromkeys(((way.noun, way.is_bridge) for way in feature_map.ways), 0)
    for way in feature_map.ways:
        found[way.noun, way.is_bridge] += way.centreline.length
    return found | {each.kind: each.outline.area for each in (*feature_map.areas, *feature_map.landmarks)}


def geojson(retag, encoding="utf-8"):
    def write(folder):
        features = [item | {"properties": retag(item["properties"])} for item in SMALL_MAP]
        return [village.write_map(folder / "map.geojson", features, encoding)]

    return write


def write_layer(path, features, crs, layer=None):
    to_crs = Transformer.from_crs(4326, crs or 4326, always_xy=True).transform
    shapes = [shapely.geometry.shape(item["geometry"]) for item in features]
    keys = sorted({key for item in features for key in item["properties"]})
    columns = [np.array([item["properties"].get(key) for item in features], object) for key in keys]
    wkb = shapely.to_wkb(shapely.transform(shapes, to_crs, interleaved=False))
    pyogrio.raw.write(path, wkb, columns, keys, layer=layer, geometry_type=shapes[0].geom_type, crs=crs)
    return path


def of_type(kind):
    return [item for item in SMALL_MAP if item["geometry"]["type"] == kind]


def geopackage(folder):
    write_layer(folder / "map.gpkg", of_type("LineString"), "EPSG:32650", "one")
    return [write_layer(folder / "map.gpkg", of_type("Polygon"), "EPSG:3857", "other")]


def folder_of_shapefiles(folder):
    write_layer(folder / "a.shp", of_type("LineString"), "EPSG:2326")  # northing first, and another datum
    write_layer(folder / "b.shp", of_type("Polygon"), "EPSG:4326")
    return [folder]


def geofabrik(folder):
    layers = {
        "roads": {0: "residential", 1: "track_grade2", 2: "primary"},
        "waterways": {3: "stream"},
        "water_a": {4: "river"},
        "landuse_a": {5: "forest", 4: "residential"},
        "buildings_a": {6: "building"},
    }
    for name, classes in layers.items():
        features = [
            SMALL_MAP[n] | {"properties": {"fclass": fclass, "bridge": "FT"[n == 1], "tunnel": "FT"[n == 2]}}
            for n, fclass in classes.items()
        ]
        write_layer(folder / f"gis_osm_{name}_free_1.shp", features, "EPSG:4326")
    return sorted(folder.glob("*.shp"))


def untagged_layers(folder):
    paths = [village.write_map(folder / "map.geojson", SMALL_MAP[:4])]
    for name, item in zip(("Ponds", "woods", "building_footprints_2021"), SMALL_MAP[4:], strict=False):
        paths.append(write_layer(folder / f"{name}.gpkg", [item | {"properties": {}}], "EPSG:32650"))
    return paths


def osm_xml(folder):
    """With the falling, negative ids that an editor gives to new nodes."""
    nodes, ways = {}, []
    for number, item in enumerate(SMALL_MAP):
        points = shapely.get_coordinates(shapely.geometry.shape(item["geometry"])).tolist()
        refs = "".join(f'<nd ref="{nodes.setdefault(tuple(point), -1 - len(nodes))}"/>' for point in points)
        tags = "".join(f'<tag k="{key}" v={quoteattr(value)}/>' for key, value in item["properties"].items())
        ways.append(f'<way id="{number + 1}">{refs}{tags}</way>')
    listed = [f'<node id="{number}" lon="{lon}" lat="{lat}"/>' for (lon, lat), number in nodes.items()]
    (folder / "map.osm").write_text("\n".join(['<?xml version="1.0"?><osm version="0.6">', *listed, *ways, "</osm>"]))
    return [folder / "map.osm"]


def with_flags(true, false):
    return lambda tags: (
        {"bridge": false, "tunnel": false}
        | {key: true if key in ("bridge", "tunnel") else value for key, value in tags.items()}
    )


def osmnx(as_list):
    def retag(tags):
        if "highway" not in tags:
            return tags | {"reversed": False}
        return tags | {"highway": as_list(["footway", tags["highway"]]), "reversed": [False, True]}

    return retag


WRITERS = {
    "plain": geojson(dict),
    "byte-order mark": geojson(dict, "utf-8-sig"),
    "nested tags": geojson(lambda tags: {"type": "way", "id": 1, "tags": tags}),
    "other_tags": geojson(lambda tags: {"other_tags": ",".join(f'"{k}"=>"{v}"' for k, v in tags.items())}),
    "capitals": geojson(lambda tags: {key.upper(): f" {value.title()}" for key, value in tags.items()}),
    "true and false": geojson(with_flags(True, False)),
    "1 and 0": geojson(with_flags(1, 0)),
    "yes and null": geojson(with_flags("viaduct", None)),
    "nan": geojson(with_flags("True", "nan")),
    "lists": geojson(osmnx(list)),
    "lists as text": geojson(osmnx(str)),
    "semicolons": geojson(osmnx(";".join)),
} | {write.__name__: write for write in (geopackage, folder_of_shapefiles, geofabrik, untagged_layers, osm_xml)}


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_of_a_map_gives_its_features(form, tmp_path):
    assert sizes(read(*WRITERS[form](tmp_path))) == pytest.approx(IN_SMALL_MAP, rel=0.01)


def test_a_street_that_is_written_twice_is_one_street(tmp_path):
    both_ways = [line(WEST_EAST, highway="primary"), line(WEST_EAST[::-1], highway="primary")]
    assert len(read(village.write_map(tmp_path / "map.geojson", both_ways)).ways) == 1


def test_a_real_extract_is_clipped_to_the_scene(shared_data):
    plane = LocalPlane(24.944, 60.17, 300)
    found = read_map([shared_data / "places/Helsinki.osm.pbf"], "city", plane, True, MapReport())
    shapes = [way.centreline for way in found.ways] + [each.outline for each in found.landmarks]
    assert np.abs(shapely.total_bounds(shapes)).max() == pytest.approx(150)
    assert "Kaivokatu" in {way.proper_name for way in found.ways}
    assert "Ateneum" in {each.proper_name for each in found.landmarks}


def test_the_report_says_what_was_left_out_and_why(tmp_path):
    others = [
        line(WEST_EAST, highway="footway"),
        feature("Point", lon_lat(9j), shop="clothes", name="Shop"),
        feature("LineString", lon_lat([5]), highway="primary"),
    ]
    far = village.write_map(tmp_path / "far.geojson", SMALL_MAP[-1:])
    read(village.write_map(tmp_path / "map.geojson", SMALL_MAP + others), far, report=(report := MapReport()))
    said = "\n".join(report.lines())
    for words in (
        "under the ground or a roof: highway=primary (1)",
        "not a kind that shows from above: highway=footway (1)",
        "a point, with no outline to see: shop=clothes (1)",
        "malformed geometry: map.geojson (1)",
        "no feature on the scene: far.geojson",
    ):
        assert words in said


@pytest.mark.parametrize(
    ("features", "family"),
    [
        ([line(WEST_EAST, highway="track")], "Road"),
        ([feature("MultiLineString", [lon_lat([-500, 0]), lon_lat([0, 500j])], waterway="canal")], "Road"),
        ([polygon(2 * village.POND, highway="primary")], "Road"),
        ([line([*village.POND, village.POND[0]], natural="water")], "Boundary"),
        ([polygon([-9000, 9000, 9000j], natural="water")], "Boundary"),
        ([polygon([0, 200 + 200j, 200, 200j], landuse="farmland")], "Boundary"),
        (
            [
                feature("Point", [*lon_lat(at), 8], man_made="water_tower", paint=village.ROOFS[colour])
                for colour, at in {"red": 0, "blue": 100, "white": 90j}.items()
            ],
            "LandmarkSet",
        ),
    ],
    ids=["one road", "canal", "ring road", "closed way", "lake past the edge", "bow tie", "tagged points"],
)
def test_one_kind_of_feature_is_enough(features, family, over):
    assert [episode["trajectory_type"] for episode in over(features, 12)] == [family] * 12


@pytest.mark.parametrize(
    ("tags", "crossed", "place"),
    [
        ({}, line([-500j, 0, 500j], highway="primary"), "junction"),
        ({}, line([90 + 2j, 90 + 500j], highway="primary"), "junction"),
        ({}, line([90 + 500j, 90 - 2j], highway="primary"), "junction"),
        ({"bridge": "yes"}, line([-510j, 500j], highway="primary"), None),
        ({"bridge": "yes"}, line([-510j, 500j], waterway="river"), "bridge"),
        ({"bridge": "no"}, line([-510j, 500j], waterway="river"), "crossing"),
    ],
)
def test_a_meeting_is_called_what_its_tags_support(tags, crossed, place, over):
    said = " ".join(texts(over([crossed, line(WEST_EAST, highway="primary", **tags)], 400 if place else 40)))
    assert set(re.findall(r"first (?:water |road )?(\w+)", said)) == {place} - {None}
    assert bool(re.search("left|right", said)) == bool(place)


def test_names_are_used_only_on_request_and_stay_on_one_line_inside_their_quotes(over):
    road = [line(WEST_EAST, highway="primary", name=' The "Old"\n\t{Road} 深南 ')]
    assert "Old" not in " ".join(texts(over(road, 4)))
    assert set(re.findall('named "(.*?)"', " ".join(texts(over(road, 4, names=True))))) == {"The 'Old' {Road} 深南"}


def moved(move):
    return [feature("LineString", move(np.array(lon_lat(WEST_EAST))).tolist(), highway="primary")]


def to_utm(points):
    return np.transpose(Transformer.from_crs(4326, 32650, always_xy=True).transform(*points.T))


@pytest.mark.parametrize(
    ("features", "error", "cause"),
    [
        (moved(np.fliplr), ConfigError, "look swapped"),
        (moved(to_utm), ConfigError, "look projected"),
        (moved(lambda points: points + 1), ConfigError, "no feature overlaps scene village.*features span"),
        ([], ConfigError, "no geometry"),
        ([7], ConfigError, "no geometry"),
        ([feature("Polygon", "round")], ConfigError, "no geometry that can be read"),
        ([line(WEST_EAST, highway="primary", tunnel="yes")], ConfigError, "no feature on scene village.*under the"),
        ([line([0, 20], highway="primary")], EpisodeError, "village.tif can give no episode"),
    ],
)
def test_a_map_that_gives_nothing_says_why(features, error, cause, photo, tmp_path):
    with pytest.raises(error, match=f"map.geojson.*{cause}"):
        generate(tmp_path / "out", scene=photo, features=village.write_map(tmp_path / "map.geojson", features))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map.json", json.dumps({"type": "FeatureCollection", "features": SMALL_MAP}).encode("utf-16")),
        ("map.json", json.dumps({"type": "FeatureCollection", "features": SMALL_MAP}).encode()[:500]),
        ("map.json", b"[" * 100_000),
        ("map.json", b'{"elements": []}'),
        ("map.gpkg", b""),
        ("map.osm.pbf", b"<html>Not found</html>"),
    ],
    ids=["utf-16", "cut short", "deep", "overpass", "empty", "error page"],
)
def test_a_file_that_is_not_a_map_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=f"{name}: cannot be read as a map"):
        read(tmp_path / name)


def test_a_shapefile_without_its_crs_is_refused(tmp_path):
    write_layer(tmp_path / "roads.shp", SMALL_MAP[:1], "EPSG:32650")
    (tmp_path / "roads.prj").unlink()
    with pytest.raises(ConfigError, match=r"roads has no CRS.*\.prj"):
        read(tmp_path / "roads.shp")


def test_a_missing_file_an_empty_folder_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    with pytest.raises(MissingFileError, match=r"planet\.geojson"):
        read(tmp_path / "planet.geojson")
    with pytest.raises(ConfigError, match="holds no map file"):
        read(tmp_path)
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(MissingExtraError, match=r"satnav_gym\[maps\]"):
        read(tmp_path)
