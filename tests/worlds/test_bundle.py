"""The bundled files: their form, their limits, and that the generator still makes them."""

import json
import math
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod, Transformer
from rasterio.enums import Compression

from satnav_gym.worlds.bundle import bundled_episodes, bundled_town
from satnav_gym.worlds.features import Area, FeatureMap, LocalPlane
from satnav_gym.worlds.output import write_episodes, write_scene
from satnav_gym.worlds.town.painting import paint

SPHERE = Geod(a=6_371_000, f=0)
MERCATOR = Transformer.from_crs("EPSG:4326", "EPSG:3857", always_xy=True)
GROUND_PER_MERCATOR = math.cos(math.radians(47))


def ground_path(episode):
    lon, lat, _ = np.transpose(episode["reference_path"])
    return shapely.LineString(np.column_stack(MERCATOR.transform(lon, lat)) * GROUND_PER_MERCATOR)


def test_the_generator_still_makes_the_bundled_episodes(splits, assets, tmp_path):
    write_episodes(tmp_path, bundled_episodes(bundled_town(), assets / "scenes"))
    fresh = {path.stem: json.loads(path.read_text())["episodes"] for path in tmp_path.glob("episodes/*")}
    assert fresh.keys() == splits.keys()
    for name, episodes in splits.items():
        for made, stored in zip(fresh[name], episodes, strict=True):
            assert made.keys() == stored.keys()
            for key, value in stored.items():
                if key in ("start_position", "waypoints", "reference_path"):
                    np.testing.assert_allclose(made[key], value, rtol=0, atol=1e-7)
                elif key == "goals":
                    assert made[key][0]["position"] == pytest.approx(value[0]["position"], abs=1e-7)
                elif key == "start_rotation":
                    assert made[key] == pytest.approx(value, abs=0.01)
                else:
                    assert made[key] == value


def test_the_assets_are_small_and_public_domain(assets):
    assert sum(path.stat().st_size for path in assets.rglob("*") if path.is_file()) < 2_800_000
    assert "CC0" in (assets / "LICENSE").read_text()


def test_the_scene_is_a_plain_mercator_raster_over_a_kilometre_wide(scene):
    assert scene.crs.to_epsg() == 3857
    assert scene.dtypes == ("uint8",) * 3
    assert (scene.nodata, scene.overviews(1), scene.compression) == (None, [], Compression.jpeg)
    assert scene.block_shapes[0] == (256, 256)
    assert (scene.transform.b, scene.transform.d, scene.transform.e) == (0, 0, -scene.transform.a)
    assert scene.width == scene.height
    assert scene.width * scene.res[0] * GROUND_PER_MERCATOR == pytest.approx(1200)


def test_the_splits_have_their_sizes_and_every_kind_of_route(splits):
    sizes = {"train": 150, "val_seen": 30, "example": 2, "approach": 1000}
    assert {name: len(split) for name, split in splits.items()} == sizes
    assert [episode["trajectory_type"] for episode in splits["example"]] == ["Road", "Boundary"]
    for name, each in (("train", 50), ("val_seen", 10)):
        families = Counter(episode["trajectory_type"] for episode in splits[name])
        assert families == {"Boundary": each, "LandmarkSet": each, "Road": each}
        subtypes = {episode["trajectory_subtype"] for episode in splits[name]}
        assert subtypes == {"loop", "arc", "extended", "one_turn", "two_turn", "road", "waterway", "hybrid"}


def test_no_id_or_route_occurs_twice(episodes):
    assert len({episode["episode_id"] for episode in episodes}) == len(episodes)
    pairs = combinations(map(ground_path, episodes), 2)
    assert min(shapely.frechet_distance(a, b) for a, b in pairs) > 39


@pytest.mark.parametrize("family", ["Boundary", "LandmarkSet", "Road"])
def test_nearly_every_episode_shares_its_start(family, splits):
    train = [episode for episode in splits["train"] if episode["trajectory_type"] == family]
    starts = Counter((*episode["start_position"], episode["start_rotation"]) for episode in train)
    assert list(starts.values()).count(1) <= 1


def test_routes_lie_well_inside_the_scene(episodes, scene):
    inside = shapely.box(*np.multiply(scene.bounds, GROUND_PER_MERCATOR)).buffer(-100)
    assert all(inside.contains(ground_path(episode)) for episode in episodes)


def test_routes_run_from_start_to_goal_in_even_steps(episodes):
    for episode in episodes:
        path = episode["reference_path"]
        assert path[0] == episode["start_position"] == episode["waypoints"][0]
        assert path[-1] == episode["goals"][0]["position"] == episode["waypoints"][-1]
        lon, lat, alt = np.transpose(path)
        bearings_deg, _, steps_m = SPHERE.inv(lon[:-1], lat[:-1], lon[1:], lat[1:])
        assert set(alt) == {50}
        assert 200 <= steps_m.sum() <= 600
        assert 14 < steps_m.min() <= steps_m.max() < 26
        assert math.cos(math.radians(episode["start_rotation"] - bearings_deg[0])) > 0.9999
        if episode["trajectory_subtype"] == "loop":
            assert path[-1] == path[0]
            assert max(SPHERE.inv(*path[0][:2], *point[:2])[2] for point in path) > 70
        else:
            assert SPHERE.inv(*path[0][:2], *path[-1][:2])[2] > 70


def test_a_feature_is_painted_at_its_place_on_earth(tmp_path):
    pond = Area("pond", shapely.Point(50, 30).buffer(12))
    town = FeatureMap("Pond", LocalPlane(10, 60, 200), ways=(), areas=(pond,), landmarks=())
    picture = paint(town, 256, seed=0)
    assert np.array_equal(picture, paint(town, 256, seed=0))
    write_scene(tmp_path / "pond.tif", picture, town.plane)
    with rasterio.open(tmp_path / "pond.tif") as scene:
        _, green, blue = scene.read()
        x_merc, y_merc = scene.xy(*np.argwhere(blue > green).mean(axis=0))
    # A ground metre is two Mercator metres at 60 degrees north.
    assert np.subtract((x_merc, y_merc), MERCATOR.transform(10, 60)) == pytest.approx([100, 60], abs=1)
