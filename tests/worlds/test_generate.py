"""What holds of a generated dataset in every mode, and which arguments are errors."""

import json
import re
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import Geod

from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, EpisodeError, MissingFileError, SceneError
from satnav_gym.task.validation import validate
from satnav_gym.worlds import generate
from tests.worlds import village
from tests.worlds.village import read_splits

SPHERE = Geod(a=6_371_000, f=0)
every_mode = pytest.mark.parametrize("mode", ["map", "scene", "towns"])


def start_of(episode):
    return (episode["scene_id"], *episode["start_position"], episode["start_rotation"])


@pytest.fixture
def expert_scores(make):
    """The expert's success on the first episodes of each split, flown a step at a time."""

    def fly(folder, most=30):
        scores = []
        for split, episodes in read_splits(folder).items():
            env = make(config=folder / "task.yaml", split=split, image_size=4)
            for index in range(min(most, len(episodes))):
                env.reset(options={"episode": index})
                is_over = False
                while not is_over:
                    _, _, terminated, truncated, info = env.step(env.unwrapped.expert_action())
                    is_over = terminated or truncated
                    assert not info["blocked"]
                scores.append(info["success"])
        return set(scores)

    return fly


@every_mode
def test_the_expert_flies_a_moved_dataset_from_another_directory(mode, datasets, expert_scores, make, monkeypatch):
    assert expert_scores(datasets[mode]) == {1}
    monkeypatch.chdir(datasets[mode].parent)
    assert {episode.split for episode in make(config=f"{mode}/task.yaml").unwrapped.episodes} == {"train"}


@every_mode
def test_splits_have_their_shares_and_families(mode, datasets):
    splits = read_splits(datasets[mode])
    sizes = {"train": 480, "val_seen": 60, "val_unseen": 60} if mode == "towns" else {"train": 540, "val_seen": 60}
    assert {name: len(split) for name, split in splits.items()} == sizes
    families = {"Directions"} if mode == "scene" else {"Boundary", "LandmarkSet", "Road"}
    for split in splits.values():
        assert {episode["trajectory_type"] for episode in split} == families
        assert {episode["instruction"]["instruction_type"] for episode in split} == {"templated"}


@every_mode
def test_what_is_written_passes_validate(mode, datasets):
    findings = validate(datasets[mode] / "task.yaml")
    assert (findings.problems, findings.episodes.total()) == ([], 600)


@every_mode
def test_the_geojson_holds_every_route(mode, datasets):
    written = json.loads((datasets[mode] / "routes.geojson").read_bytes())["features"]
    lines = {(each["properties"]["split"], each["properties"]["episode_id"]): each["geometry"] for each in written}
    assert lines == {
        (split, episode["episode_id"]): {
            "type": "LineString",
            "coordinates": [p[:2] for p in episode["reference_path"]],
        }
        for split, episodes in read_splits(datasets[mode]).items()
        for episode in episodes
    }


def test_the_contact_sheet_shows_routes_over_the_imagery_with_their_words(datasets):
    sheet = np.array(Image.open(datasets["map"] / "contact_sheet.jpg"), int)
    first, caption = sheet[36:456, 12:432], sheet[460:520, 12:432]
    for colour, least_px in ((village.GRASS, 50_000), ((255, 225, 77), 200), ((255, 64, 64), 50)):
        assert (np.abs(first - colour).max(axis=2) < 25).sum() > least_px
    assert (caption.max(axis=2) < 100).sum() > 500


def test_unseen_towns_are_in_no_other_split(datasets):
    towns = {name: {e["scene_id"] for e in split} for name, split in read_splits(datasets["towns"]).items()}
    assert towns["train"] == towns["val_seen"] == {"Town-2-1", "Town-2-2"}
    assert towns["val_unseen"] == {"Town-2-3"}


@every_mode
def test_episodes_share_starts_and_differ_in_goal_and_words(mode, datasets):
    for split in read_splits(datasets[mode]).values():
        by_start = defaultdict(list)
        for episode in split:
            by_start[start_of(episode)].append(episode)
        # The last group may be cut short by the split's size.
        for group in list(by_start.values())[:-1]:
            # The small map has few Boundary areas with several goals, and so uses those with one too.
            if len(group) == 1 and (mode, group[0]["trajectory_type"]) == ("map", "Boundary"):
                continue
            goals = [episode["goals"][0]["position"][:2] for episode in group]
            radius_m = 30 if group[0]["trajectory_type"] == "LandmarkSet" else 10
            assert max((SPHERE.inv(*a, *b)[2] for a, b in combinations(goals, 2)), default=0) > 2 * radius_m - 1
            assert len({episode["instruction"]["instruction_text"] for episode in group}) == len(group)


@every_mode
def test_no_route_is_repeated_or_has_a_near_twin_in_another_split(mode, datasets):
    splits = read_splits(datasets[mode])
    paths = [str(episode["reference_path"]) for split in splits.values() for episode in split]
    assert len(set(paths)) == len(paths)
    train, val_seen = (
        np.array([shapely.LineString(np.array(e["reference_path"])[:, :2]) for e in splits[name]])
        for name in ("train", "val_seen")
    )
    assert shapely.frechet_distance(train[:, None], val_seen).min() > 20 / 111_000


@pytest.mark.parametrize("mode", [pytest.param("map", marks=pytest.mark.slow), "scene"])
def test_a_seed_decides_the_bytes(mode, datasets, photo, village_map, tmp_path):
    arguments = {"episodes": 600, "scene": photo, "features": village_map if mode == "map" else None}
    for seed in (0, 1):
        generate(tmp_path / str(seed), seed=seed, **arguments)
    first, same, other = (
        (folder / "episodes/train.json").read_bytes() for folder in (datasets[mode], tmp_path / "0", tmp_path / "1")
    )
    assert first == same != other


@pytest.mark.slow
def test_one_town_is_painted_and_reproducible_and_has_no_unseen_split(tmp_path, monkeypatch, unpainted):
    monkeypatch.setattr("satnav_gym.worlds.sources.TOWN_SIDE_PX", 256)
    done = []
    counts = generate(tmp_path / "a", episodes=40, towns=1, seed=7, on_progress=done.append)
    assert counts == {"train": 36, "val_seen": 4}
    assert sum(done) == 40
    with rasterio.open(tmp_path / "a/scenes/Town-7-1.tif") as scene:
        assert scene.read().std(axis=(1, 2)).min() > 15
    with unpainted():
        generate(tmp_path / "b", episodes=40, towns=1, seed=7)
    assert read_splits(tmp_path / "a") == read_splits(tmp_path / "b")


@pytest.mark.slow
@pytest.mark.parametrize("has_map", [True, False])
def test_other_settings_are_proved_and_recorded(has_map, photo, village_map, tmp_path, expert_scores):
    config = {
        "SIMULATOR": {"FORWARD_STEP_SIZE": 4, "TURN_ANGLE": 30, "RGB_SENSOR": {"HFOV": 60}},
        "ENVIRONMENT": {"MAX_EPISODE_STEPS": 70},
    }
    generate(tmp_path, episodes=40, scene=photo, features=village_map if has_map else None, altitude=80, config=config)
    recorded = read_config(tmp_path / "task.yaml")
    assert (recorded.simulator, recorded.environment) == (
        read_config(config).simulator,
        read_config(config).environment,
    )
    assert {episode["start_position"][2] for episode in read_splits(tmp_path)["train"]} == {80}
    assert expert_scores(tmp_path) == {1}


@pytest.mark.parametrize("name", ["a ${b} {split}/${x} 地图.v2.TIF", "back\\${slash}/007.tif", "x: #y/a.tif.tif"])
def test_an_awkwardly_named_scene_is_pointed_at_and_not_copied(name, tmp_path, expert_scores):
    generate(tmp_path / "out", episodes=4, scene=village.write_raster(tmp_path / name))
    written = {path.name for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert written == {"task.yaml", "train.json", "val_seen.json", "routes.geojson", "contact_sheet.jpg", "report.txt"}
    assert expert_scores(tmp_path / "out") == {1}


def test_a_scene_is_told_from_a_namesake_beside_it(tmp_path, expert_scores):
    village.write_raster(tmp_path / "photo.tif", lon=10)
    generate(tmp_path / "out", episodes=4, scene=village.write_raster(tmp_path / "photo.vrt"))
    assert expert_scores(tmp_path / "out") == {1}
    with pytest.raises(ConfigError, match="same stem"):
        generate(tmp_path / "other", scene=village.write_raster(tmp_path / "photo.tiff"))


@pytest.mark.parametrize("name", ["formats/drone_utm_south.tif", "imagery/haldimand.tif"])
def test_real_scenes_give_episodes(name, shared_data, tmp_path, expert_scores):
    assert generate(tmp_path, episodes=40, scene=shared_data / name, held_out="none") == {"train": 36, "val_seen": 4}
    assert expert_scores(tmp_path, most=8) == {1}


def test_a_small_scene_names_an_altitude_that_fits(tmp_path, expert_scores):
    scene = village.write_raster(tmp_path / "yard.tif", side_m=160)
    with pytest.raises(ConfigError, match=r"yard is too small for altitude=50.*altitude=\d+ would fit") as error:
        generate(tmp_path / "out", scene=scene)
    generate(tmp_path / "out", scene=scene, altitude=int(re.findall(r"altitude=(\d+)", str(error.value))[-1]))
    assert expert_scores(tmp_path / "out", most=5) == {1}
    with pytest.raises(ConfigError, match="no altitude would fit"):
        generate(tmp_path / "none", scene=village.write_raster(tmp_path / "shed.tif", side_m=30))


def test_a_small_map_says_how_many_episodes_it_can_give(photo, tmp_path):
    features = village.write_map(tmp_path / "park.geojson", [village.polygon(village.PARK, leisure="park")])
    with pytest.raises(EpisodeError, match=r"can give \d+ distinct episodes, not 100000") as error:
        generate(tmp_path / "out", episodes=100_000, scene=photo, features=features)
    assert not (tmp_path / "out").exists()
    most = int(re.search(r"give (\d+)", str(error.value))[1])
    assert sum(generate(tmp_path / "out", episodes=most, scene=photo, features=features).values()) == most


def test_settings_that_defeat_the_expert_are_named(photo, tmp_path):
    with pytest.raises(ConfigError, match=r"the expert solved 0 routes.*ARRIVAL_RADIUS"):
        generate(tmp_path, scene=photo, config={"TASK": {"EXPERT": {"ARRIVAL_RADIUS": 900}}})


@pytest.mark.slow
@pytest.mark.parametrize("config", [{"ENVIRONMENT": {"MAX_EPISODE_STEPS": 4}}, {"SIMULATOR": {"TURN_ANGLE": 180}}])
def test_settings_that_allow_no_route_end_the_search_of_a_large_scene(config, tmp_path):
    with pytest.raises(EpisodeError, match=r"can give no episode.*step size, turn angle and step cap"):
        generate(tmp_path / "out", scene=village.write_raster(tmp_path / "county.tif", 20_000), config=config)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"episodes": 0}, ConfigError, "episodes must be"),
        ({"episodes": 2.5}, ConfigError, "episodes must be"),
        ({"towns": "3"}, ConfigError, "towns must be"),
        ({"seed": None}, ConfigError, "seed must be"),
        ({"altitude": float("nan")}, ConfigError, "altitude must be"),
        ({"altitude": -5}, ConfigError, "altitude must be"),
        ({"features": "map.geojson"}, ConfigError, "features needs scene"),
        ({"towns": 2, "scene": "photo.tif"}, ConfigError, "towns has no effect with scene"),
        ({"config": {"TASK": {"POSSIBLE_ACTIONS": ["STOP"]}}}, ConfigError, "lacks MOVE_FORWARD"),
        ({"names": True}, ConfigError, "names has no effect"),
        ({"held_out": "left"}, ConfigError, "held_out must be auto, none, west"),
        ({"held_out": "west"}, ConfigError, "a region of one scene"),
        ({"held_out": [3, 2, 1, 4], "scene": "broken.tif"}, ConfigError, r"\[west, south, east, north\] in degrees"),
        ({"scene": []}, ConfigError, "scene must be a path"),
        ({"scene": 7}, ConfigError, "scene must be a path"),
        ({"scene": "absent.tif"}, MissingFileError, "absent.tif"),
        ({"scene": "notes.txt"}, ConfigError, "not a raster"),
        ({"scene": "broken.tif"}, SceneError, "broken.tif"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("notes.txt", "broken.tif"):
        (tmp_path / name).write_text("not a picture")
    with pytest.raises(error, match=words):
        generate("out", **arguments)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("key", ["DATASET.SPLIT=val", "TASK.MEASUREMENTS=[SPL]", "SIMULATOR.CACHE_MB=64"])
def test_a_task_setting_that_the_command_would_ignore_is_an_error(key, cli, photo, capsys):
    with pytest.raises(SystemExit) as error:
        cli("generate", f"scene={photo}", "output_dir=out", f"++{key}")
    assert f"{key.partition('=')[0]} has no effect" in str(error.value) + capsys.readouterr().err
