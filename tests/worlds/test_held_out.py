"""`val_unseen` over real scenes: no picture of another split shows its ground."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import Affine
from scipy.spatial import KDTree

from satnav_gym.errors import ConfigError
from satnav_gym.task.validation import validate
from satnav_gym.worlds import generate
from tests.worlds import village
from tests.worlds.village import lon_lat, metres, read_splits

REACH_M = 50 * 2**0.5  # from the drone to a corner of its picture
EAST_DEG = 1 / 102_800  # a metre


def points(episodes):
    found = metres([point for episode in episodes for point in episode["reference_path"]])
    return np.column_stack([found.real, found.imag])


def seen_and_unseen(folder):
    splits = read_splits(folder)
    seen, unseen = points(splits["train"] + splits["val_seen"]), points(splits["val_unseen"])
    assert KDTree(seen).query(unseen)[0].min() > 2 * REACH_M + 20
    return seen, unseen


@pytest.mark.slow
@pytest.mark.parametrize(("side", "axis", "sign"), [("west", 0, -1), ("North", 1, 1)])
def test_a_side_of_a_mapped_scene_is_held_out(side, axis, sign, photo, village_map, tmp_path):
    counts = generate(tmp_path, scene=photo, features=village_map, held_out=side, episodes=60)
    assert counts == {"train": 48, "val_seen": 6, "val_unseen": 6}
    seen, unseen = seen_and_unseen(tmp_path)
    assert (sign * unseen[:, axis]).min() > (sign * seen[:, axis]).max()


def test_a_large_scene_holds_a_region_out_unless_told_not_to(tmp_path):
    scene = village.write_raster(tmp_path / "large.tif", 1500)
    assert "val_unseen" not in generate(tmp_path / "none", scene=scene, episodes=10, held_out="none")
    generate(tmp_path / "out", scene=scene, episodes=60)
    seen, unseen = seen_and_unseen(tmp_path / "out")
    (written,) = json.loads((tmp_path / "out/held_out.geojson").read_bytes())["features"]
    region = shapely.transform(shapely.geometry.shape(written["geometry"]), village.LOCAL, interleaved=False)
    assert shapely.contains_xy(region, unseen).all()
    assert shapely.distance(region, shapely.points(seen)).min() > REACH_M


def test_a_box_is_held_out(photo, tmp_path):
    generate(tmp_path / "out", scene=photo, episodes=60, held_out=[*lon_lat(-250 - 250j), *lon_lat(250 + 250j)])
    seen, unseen = seen_and_unseen(tmp_path / "out")
    assert np.abs(unseen).max() < 250 - REACH_M < 250 < np.abs(seen).max(axis=1).min()
    with pytest.raises(ConfigError, match="leaves no route in one of the two parts"):
        generate(tmp_path / "tiny", scene=photo, held_out=[*lon_lat(0j), *lon_lat(100 + 100j)])


def test_the_last_of_several_scenes_is_unseen_even_where_they_overlap(tmp_path):
    places = {"a/one.tif": -5000, "a/two.tif": 0, "b/three.tif": 400}
    scenes = [village.write_raster(tmp_path / name, 600, village.LON + m * EAST_DEG) for name, m in places.items()]
    generate(tmp_path / "out", scene=scenes, episodes=60)
    names = {split: {each["scene_id"] for each in own} for split, own in read_splits(tmp_path / "out").items()}
    assert names == {"train": {"one", "two"}, "val_seen": {"one", "two"}, "val_unseen": {"three"}}
    assert points(read_splits(tmp_path / "out")["val_unseen"])[:, 0].min() > 300 + REACH_M
    assert validate(tmp_path / "out/task.yaml").problems == []


def test_another_year_of_the_same_place_is_not_unseen(tmp_path):
    scenes = [village.write_raster(tmp_path / name, 500) for name in ("2011.tif", "2021.tif")]
    with pytest.raises(ConfigError, match=r"scene 2021 is held out.*held_out=none"):
        generate(tmp_path / "out", scene=scenes, episodes=10)
    with pytest.raises(ConfigError, match="two scenes named 2011"):
        generate(tmp_path / "out", scene=scenes[:1] * 2, episodes=10)
    assert generate(tmp_path / "out", scene=scenes, episodes=10, held_out="none") == {"train": 9, "val_seen": 1}


def test_the_command_takes_tiles_a_list_of_maps_and_the_scenes_bands(cli, tmp_path, make):
    roads, houses = [village.line([-400, 400], highway="primary")], [village.building(25j, colour="blue")]
    whole = village.write_raster(tmp_path / "whole.tif", 600, pixels=village.painted(roads + houses, 600)[::-1])
    (tmp_path / "tiles").mkdir()
    with rasterio.open(whole) as source:
        a, b, c, *rest = source.transform[:6]
        for left in (0, 300):
            window = rasterio.windows.Window(left, 0, 300, 600)
            profile = source.profile | {"width": 300, "transform": Affine(a, b, c + left * a, *rest)}
            with rasterio.open(tmp_path / f"tiles/{left}.tif", "w", **profile) as tile:
                tile.write(source.read(window=window))
    maps = [village.write_map(tmp_path / f"{n}.geojson", each) for n, each in enumerate([roads, houses])]
    arguments = [f"scene={tmp_path}/tiles/", f"features=[{maps[0]},{maps[1]}]", f"output_dir={tmp_path}/out"]
    said = cli("generate", *arguments, "episodes=10", "+DATASET.SCENES.tiles.BANDS=[3,2,1]")
    assert "Used: 600 m of road, 1 landmarks" in said
    assert all("blue building" in text for text in village.texts(read_splits(tmp_path / "out")["train"]))
    frame = make(config=tmp_path / "out/task.yaml", image_size=8).reset(seed=0)[0]["rgb"]
    assert tuple(frame[0, 0]) == village.GRASS
