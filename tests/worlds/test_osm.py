"""GeoJSON as exporters write it, and as it goes wrong."""

import re

import numpy as np
import pytest
from pyproj import Transformer

from satnav_gym.errors import ConfigError, EpisodeError, MissingFileError
from satnav_gym.worlds import generate
from tests.worlds import village
from tests.worlds.village import feature, line, lon_lat, polygon, read_splits

WEST_EAST = [-500, 0, 500]


@pytest.fixture
def run(photo, tmp_path_factory):
    def episodes_from(features, episodes=60, encoding="utf-8"):
        folder = tmp_path_factory.mktemp("osm")
        path = village.write_map(folder / "map.geojson", features, encoding)
        generate(folder / "out", episodes=episodes, scene=photo, features=path)
        return [episode for split in read_splits(folder / "out").values() for episode in split]

    return episodes_from


def words(episodes):
    return " ".join(episode["instruction"]["instruction_text"] for episode in episodes)


def nested(item):
    return item | {"properties": {"type": "way", "id": 1, "tags": item["properties"]}}


def packed(item):
    tags = ",".join(f'"{key}"=>"{value}"' for key, value in (item["properties"] or {}).items() if value)
    return item | {"properties": {"osm_id": "1", "highway": None, "other_tags": tags}}


def collected(item):
    return item | {"geometry": item["geometry"] and {"type": "GeometryCollection", "geometries": [item["geometry"]]}}


@pytest.mark.parametrize(("export", "encoding"), [(nested, "utf-8-sig"), (packed, "utf-8"), (collected, "utf-16")])
def test_every_exporters_form_gives_the_same_episodes(export, encoding, run):
    assert run([export(item) for item in village.features()], encoding=encoding) == run(village.features())


@pytest.mark.parametrize(
    ("features", "family"),
    [
        ([line(WEST_EAST, highway="track")], "Road"),
        ([feature("MultiLineString", [lon_lat([-500, 0]), lon_lat([0, 500j])], waterway="canal")], "Road"),
        ([polygon(4 * village.POND, highway="primary")], "Road"),
        ([line([*village.POND, village.POND[0]], natural="wood")], "Boundary"),
        ([polygon([-9000, 9000, 9000j], natural="water")], "Boundary"),
        ([polygon([0, 200 + 200j, 200, 200j], landuse="farmland")], "Boundary"),
        ([feature("Point", [*lon_lat(at), 8], name=name) for name, at in village.LANDMARKS.items()], "LandmarkSet"),
    ],
    ids=["one road", "canal", "ring road", "closed way", "lake past the edge", "bow tie", "named points"],
)
def test_one_kind_of_feature_is_enough(features, family, run):
    assert [episode["trajectory_type"] for episode in run(features)] == [family] * 60


@pytest.mark.parametrize(
    ("tags", "crossed", "place"),
    [
        ({}, line([-500j, 0, 500j], highway="primary"), "junction"),
        ({}, line([90 + 2j, 90 + 500j], highway="primary"), "junction"),
        ({}, line([90 + 500j, 90 - 2j], highway="primary"), "junction"),
        ({"bridge": "yes"}, line([-510j, 500j], highway="primary"), "overpass"),
        ({"bridge": "yes"}, line([-510j, 500j], waterway="river"), "bridge"),
        ({"bridge": "no"}, line([-510j, 500j], waterway="river"), "crossing"),
    ],
)
def test_a_meeting_is_called_what_its_tags_support(tags, crossed, place, run):
    said = words(run([line(WEST_EAST, highway="primary", **tags), crossed]))
    assert set(re.findall("junction|overpass|bridge|crossing", said)) == {place}
    assert ("turn" in said) == (place != "overpass")


def test_names_stay_on_one_line_inside_their_quotes(run):
    said = words(run([line(WEST_EAST, highway="primary", name=' The "Old"\n\0{Road} ')]))
    assert set(re.findall('named "(.*?)"', said)) == {"The 'Old' {Road}"}


def test_a_malformed_feature_is_left_out_with_a_warning(run):
    broken = [feature("LineString", [[1, 2]]), feature("Point", [float("nan"), 0]), feature("Blob", [])]
    with pytest.warns(UserWarning, match="3 feature.* index 1"):
        assert len(run([line(WEST_EAST, highway="primary"), *broken])) == 60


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
        ([7], ConfigError, "index 0 is not an object"),
        ([feature("Polygon", "round")], ConfigError, "malformed geometry"),
        ([line(WEST_EAST, highway="primary", tunnel="yes")], ConfigError, "none of the 1 .* scene village"),
        ([line([0, 20], highway="primary")], EpisodeError, "village.tif can give no episode"),
    ],
)
def test_a_map_that_gives_nothing_says_why(features, error, cause, run):
    with pytest.raises(error, match=f"map.geojson.*{cause}"):
        run(features)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<osm/>", "cannot be read as GeoJSON"),
        (b'{"name": "\xe9"}', "cannot be read as GeoJSON"),
        (b"[" * 100_000, "cannot be read as GeoJSON"),
        (b'{"elements": []}', "Overpass JSON"),
        (b"[]", "not a GeoJSON FeatureCollection"),
    ],
    ids=["xml", "latin-1", "deep", "overpass", "list"],
)
def test_a_file_that_is_not_geojson_is_named(content, cause, photo, tmp_path):
    (tmp_path / "map.json").write_bytes(content)
    with pytest.raises(ConfigError, match=f"map.json: .*{cause}"):
        generate(tmp_path / "out", scene=photo, features=tmp_path / "map.json")


def test_a_missing_or_huge_file_is_refused(photo, tmp_path):
    path = tmp_path / "planet.geojson"
    with pytest.raises(MissingFileError, match=r"planet\.geojson"):
        generate(tmp_path / "out", scene=photo, features=path)
    with path.open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(ConfigError, match="limited to 256 MiB"):
        generate(tmp_path / "out", scene=photo, features=path)
