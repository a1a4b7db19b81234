import re

import numpy as np
import pytest
from omegaconf import OmegaConf

from satnav_gym import load_config
from satnav_gym.config import read_config
from satnav_gym.config.schema import radius_for
from satnav_gym.errors import ConfigError


def nested(key, value):
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def test_defaults_are_the_benchmarks():
    config = load_config()
    assert config.ENVIRONMENT.MAX_EPISODE_STEPS == 500
    assert (config.SIMULATOR.TYPE, config.SIMULATOR.FORWARD_STEP_SIZE, config.SIMULATOR.TURN_ANGLE) == (
        "satsim",
        10,
        15,
    )
    assert config.SIMULATOR.RGB_SENSOR == {"WIDTH": 448, "HEIGHT": 448, "HFOV": 90}
    assert config.TASK.SUCCESS_DISTANCE == {"DEFAULT": 10, "Boundary": 10, "LandmarkSet": 30, "Road": 10}
    assert config.TASK.MEASUREMENTS == ["DISTANCE_TO_GOAL", "SUCCESS", "ORACLE_SUCCESS", "SPL", "PATH_LENGTH"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_dict_and_dictconfig_agree(tmp_path, encoding):
    settings = {"SIMULATOR": {"TURN_ANGLE": 30}, "DATASET": {"DATA_PATH": "été"}, "TASK": None}
    (tmp_path / "a.yaml").write_text(
        "SIMULATOR:\r\n  TURN_ANGLE: '30'\r\nDATASET: {DATA_PATH: été}\r\nTASK:\r\n", encoding
    )
    assert read_config(tmp_path / "a.yaml") == read_config(settings) == read_config(OmegaConf.create(settings))
    assert read_config(load_config(settings)) == read_config(settings) != read_config()


def test_environment_variables_resolve(monkeypatch):
    monkeypatch.setenv("STEPS", "7")
    assert load_config(nested("ENVIRONMENT.MAX_EPISODE_STEPS", "${oc.env:STEPS}")).ENVIRONMENT.MAX_EPISODE_STEPS == 7


def test_other_tools_sections_are_kept_and_never_resolved():
    config = load_config(
        {"MODEL": {"KEY": "${oc.env:NOT_SET}", "SIZE": 84}} | nested("SIMULATOR.RGB_SENSOR.WIDTH", "${MODEL.SIZE}")
    )
    assert config.SIMULATOR.RGB_SENSOR.WIDTH == config.MODEL.SIZE == 84
    assert OmegaConf.to_container(config)["MODEL"]["KEY"] == "${oc.env:NOT_SET}"


def test_a_node_of_a_larger_config_resolves_against_its_root_and_is_left_unchanged():
    root = OmegaConf.create({"size": 84, "env": nested("SIMULATOR.RGB_SENSOR.WIDTH", "${size}")})
    OmegaConf.set_struct(root, True)
    OmegaConf.set_readonly(root, True)
    sensor = read_config(root.env, {"SIMULATOR.RGB_SENSOR.HEIGHT": np.int64(20)}).simulator.rgb_sensor
    assert (sensor.width, sensor.height) == (84, 20)
    assert root.env == {"SIMULATOR": {"RGB_SENSOR": {"WIDTH": 84}}}


def test_an_override_replaces_a_placeholder_that_cannot_resolve():
    config = read_config(nested("DATASET.DATA_PATH", "${oc.env:NOT_SET}"), {"DATASET.DATA_PATH": "a.json"})
    assert config.dataset.data_path == "a.json"


@pytest.mark.parametrize("path", ["a${b}.json", "a\\${b}.json", "C:\\a$b"])
def test_a_path_that_looks_like_an_interpolation_stays_text(path):
    config = load_config(read_config(None, {"DATASET.DATA_PATH": path}))
    assert config.DATASET.DATA_PATH == read_config(config, {"DATASET.SPLIT": "a"}).dataset.data_path == path


def test_paths_can_be_relative_to_the_yaml_file(tmp_path):
    (tmp_path / "task.yaml").write_text("DATASET:\n  SCENES_DIR: ${satnav.here:scenes}\n")
    assert str(tmp_path / "scenes") == load_config(tmp_path / "task.yaml").DATASET.SCENES_DIR


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        ("DATASETS", {}, "did you mean DATASET"),
        ("DATA_PATH", "a.json", "did you mean DATASET.DATA_PATH"),
        ("env", {"SIMULATOR": {}}, "pass that part"),
        ("simulator", {}, "did you mean SIMULATOR"),
        ("SIMULATOR.TURN_ANGEL", 5, "did you mean SIMULATOR.TURN_ANGLE"),
        ("SIMULATOR.RGB_SENSOR.HFVO", 5, "did you mean"),
        ("DATASET.scenes_dir", "x", "did you mean DATASET.SCENES_DIR"),
        ("TASK.SUCCESS_DISTANCE.Landmark", 5, "LandmarkSet"),
        ("TASK.SUCCESS_DISTANCE.Road", -1, "> 0"),
        ("TASK.SUCCESS_DISTANCE", 0, "> 0"),
        ("TASK.MEASUREMENTS", ["SPL", "SUCESS"], "'SUCESS'"),
        ("TASK.MEASUREMENTS", "SPL", "array"),
        ("TASK.POSSIBLE_ACTIONS", ["HOVER"], "'HOVER'"),
        ("TASK.REWARD._target_", "a.B", "TASK.PLUGINS"),
        ("TASK.SENSORS", [{"_target_": "a.B"}], "TASK.PLUGINS"),
        ("TASK.MEASUREMENTS", ["SPL", {"_target_": "a.B"}], "TASK.PLUGINS"),
        ("TASK.PLUGINS", [{"_target_": "a.B"}], "a key of your choice"),
        ("TASK.PLUGINS", {"_target_": "a.B"}, "a key of your choice"),
        ("TASK.PLUGINS.mine", {"target": "a.B"}, "must hold `_target_`"),
        ("SIMULATOR.BACKEND", {"drift": 1}, "must hold `_target_`"),
        ("TASK.REWARD.TYPE", "dense", "route, sparse"),
        ("SIMULATOR.TYPE", "habitat", "only satsim is built in"),
        ("SIMULATOR.TYPE", "custom", "SIMULATOR.CLASS"),
        ("SIMULATOR.RGB_SENSOR.WIDTH", 3, ">= 4"),
        ("SIMULATOR.RGB_SENSOR.WIDTH", 4097, "<= 4096"),
        ("SIMULATOR.RGB_SENSOR.WIDTH", 84.5, "int"),
        ("SIMULATOR.RGB_SENSOR.HFOV", 180, "< 180"),
        ("SIMULATOR.RGB_SENSOR", 84, "section"),
        ("SIMULATOR.FORWARD_STEP_SIZE", float("nan"), "nan"),
        ("SIMULATOR.FORWARD_STEP_SIZE", "ten", "'ten'"),
        ("ENVIRONMENT.MAX_EPISODE_STEPS", True, "bool"),
        ("ENVIRONMENT.RANK", 1, "WORLD_SIZE"),
        ("ENVIRONMENT.START.ROUTE_FRACTION", [0.8, 0.2], "low, high"),
        ("DATASET.DATA_PATH", "${oc.env:NOT_SET}", "NOT_SET"),
        ("DATASET.DATA_PATH", "???", "Missing"),
    ],
)
def test_a_bad_setting_is_an_error_that_names_its_key(key, value, hint):
    with pytest.raises(ConfigError, match=re.escape(key)) as raised:
        load_config(nested(key, value))
    assert hint in str(raised.value)


@pytest.mark.parametrize(
    "text", ["", "TASK: [unclosed", "- a list", "just words", "7", "TASK: {}\nTASK: {}", "A:\n\tB: 1"]
)
def test_a_bad_yaml_file_is_an_error_that_names_it(tmp_path, text):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"bad\.yaml"):
        load_config(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [("#" * 2**21, "at most 1 MiB"), ("A: " + "[" * 900 + "]" * 900, "nest")],
    ids=["size", "depth"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, text, message):
    (tmp_path / "big.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "big.yaml")


def test_a_missing_file_is_named():
    with pytest.raises(FileNotFoundError, match=r"nowhere\.yaml"):
        load_config("nowhere.yaml")


def test_an_unknown_key_gets_one_warning_unless_a_custom_simulator_owns_it():
    with pytest.warns(UserWarning, match="SIMULATOR.WIND") as warned:
        load_config({"SIMULATOR": {"WIND": 3}})
    assert len(warned) == 1
    assert load_config({"SIMULATOR": {"TYPE": "custom", "CLASS": "a.B", "WIND": 3}}).SIMULATOR.WIND == 3


@pytest.mark.parametrize(("given", "kept"), [("airsim", "airsim"), ("custom", "custom"), ("SatSim", "custom")])
def test_a_simulator_with_a_class_may_have_any_type(given, kept):
    simulator = load_config({"SIMULATOR": {"TYPE": given, "CLASS": "a.B", "WIND": 3}}).SIMULATOR
    assert (kept, 3) == (simulator.TYPE, simulator.WIND)


def test_the_datasets_version_is_kept_with_no_warning():
    assert load_config({"DATASET": {"VERSION": "v0.1"}}).DATASET.VERSION == "v0.1"


def test_measure_names_ignore_case():
    assert load_config({"TASK": {"MEASUREMENTS": ["nDTW", "spl", "SPL"]}}).TASK.MEASUREMENTS == ["NDTW", "SPL"]


@pytest.mark.parametrize(
    ("setting", "trajectory_type", "radius"),
    [
        (7, "LandmarkSet", 7),
        ({"DEFAULT": 5}, "LandmarkSet", 5),
        ({"default": 5, "ROAD": 6}, "road", 6),
        ({"Road": 6}, "landmarkset", 30),
        ({"Canyon": 6}, "CANYON", 6),
        ({"Road": 6}, None, 10),
    ],
)
def test_success_radius(setting, trajectory_type, radius):
    assert (
        radius_for(read_config(nested("TASK.SUCCESS_DISTANCE", setting)).task.success_distance, trajectory_type)
        == radius
    )
