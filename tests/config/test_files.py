"""Config files: their limits, inheritance, and agreement with the command line."""

import json

import pytest
from omegaconf import OmegaConf

from satnav_gym import SatNavDataset, load_config
from satnav_gym.cli import validate as validate_command
from satnav_gym.config import read_config
from satnav_gym.config.schema import radius_for
from satnav_gym.errors import ConfigError


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("first", "line", "item"),
    [
        ("a0: &a0 [1]", "a{n}: &a{n} [{items}]", "*a{n}"),
        ("a0: &a0 {{x: 1}}", "a{n}: &a{n} {{<<: [{items}]}}", "*a{n}"),
        ("a0: [1]", "a{n}: [{items}]", "'${{a{n}}}'"),
        ("a0: x", "a{n}: x{items}", "${{.a{n}}}"),
    ],
    ids=["aliases", "merge keys", "interpolated lists", "interpolated text"],
)
def test_nested_references_are_refused_but_a_few_are_fine(tmp_path, first, line, item):
    def nested(depth):
        lines = [line.format(n=n + 1, items=",".join([item.format(n=n)] * 9)) for n in range(depth)]
        return write(tmp_path / "task.yaml", "\n".join([first.format(), *lines, "SIMULATOR: {TURN_ANGLE: 30}"]))

    assert read_config(nested(2)).simulator.turn_angle == 30
    with pytest.raises(ConfigError, match=r"task\.yaml: its aliases .* more than 10,000"):
        read_config(nested(12))


def test_an_alias_of_itself_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"task\.yaml"):
        read_config(write(tmp_path / "task.yaml", "TASK: &a {X: *a}"))


@pytest.mark.parametrize(
    ("key", "name"), [("_base_", "../tasks/base.yaml"), ("BASE_TASK_CONFIG_PATH", "tasks/base.yaml")]
)
def test_a_file_inherits_its_bases_settings_and_dataset(tmp_path, monkeypatch, key, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "tasks/root.yaml", "ENVIRONMENT: {MAX_EPISODE_STEPS: 7}")
    base = "_base_: root.yaml\nSIMULATOR: {TURN_ANGLE: 30, FORWARD_STEP_SIZE: 5}\n"
    base += "DATASET:\n  DATA_PATH: ${satnav.here:e.json}"
    write(tmp_path / "tasks/base.yaml", base)
    path = write(tmp_path / "runs/run.yaml", f"{key}: {name}\nSIMULATOR: {{TURN_ANGLE: 45}}\nDATASET:\nMODEL: {{A: 1}}")
    config = read_config(path)
    assert (config.simulator.turn_angle, config.simulator.forward_step_size) == (45, 5)
    assert config.environment.max_episode_steps == 7
    assert write(tmp_path / "tasks/e.json", "").samefile(config.dataset.data_path)
    assert config.foreign == {"MODEL": {"A": 1}}
    assert read_config(OmegaConf.create({key: "tasks/base.yaml"})).simulator.turn_angle == 30


@pytest.mark.parametrize(
    ("base", "message"),
    [(None, "no such file"), ("_base_: run.yaml", "from itself"), ("", "no settings"), ("[", "b.yaml")],
)
def test_a_bad_base_is_an_error(tmp_path, base, message):
    if base is not None:
        write(tmp_path / "b.yaml", base)
    with pytest.raises(ConfigError, match=message):
        read_config(write(tmp_path / "run.yaml", "_base_: b.yaml\nTASK: {}"))


@pytest.mark.parametrize("load", [str, load_config, OmegaConf.load])
@pytest.mark.parametrize("text", ["SIMULATOR: {TURN_ANGLE: 30}", "DATASET: {SPLIT: val_seen, DATA_PATH: null}"])
def test_a_file_that_names_no_dataset_warns_when_the_bundled_one_is_used(tmp_path, world, make, load, text):
    config = load(write(tmp_path / "task.yaml", text))
    with pytest.warns(UserWarning, match="names no dataset, so the bundled town is used"):
        make(config=config)
    world.scene()
    make(config=config, **world.dataset([world.episode()]))


@pytest.mark.parametrize("section", ["{WARN_IF_BUNDLED: false}", "{SPLIT: example}"])
def test_a_file_can_ask_for_the_bundled_data(tmp_path, section):
    assert len(SatNavDataset(load_config(write(tmp_path / "task.yaml", f"DATASET: {section}")).DATASET)) > 0


@pytest.fixture
def config_of(cli, monkeypatch):
    """The task config that a command makes of its arguments."""
    configs = []
    monkeypatch.setattr(validate_command, "run", lambda job: configs.append(job.task_config()))
    return lambda *arguments: cli("validate", *arguments) or configs[-1]


def radii(table):
    return [radius_for(table, name) for name in ("Boundary", "LandmarkSet", "Road", "Canyon")]


@pytest.mark.parametrize(
    ("table", "success", "arrival"),
    [
        ({"DEFAULT": 5}, [5, 5, 5, 5], [5, 5, 5, 5]),
        ({"Road": 6}, [10, 30, 6, 10], [10, 3, 6, 10]),
        ({"DEFAULT": 5, "LandmarkSet": 6}, [5, 6, 5, 5], [5, 6, 5, 5]),
    ],
)
def test_a_partial_table_of_radii_means_the_same_everywhere(tmp_path, config_of, table, success, arrival):
    write(tmp_path / "a.yaml", json.dumps({"TASK": {"SUCCESS_DISTANCE": table, "EXPERT": {"ARRIVAL_RADIUS": table}}}))
    write(tmp_path / "b.yaml", "SIMULATOR: {TURN_ANGLE: 30}")
    names = ("SUCCESS_DISTANCE", "EXPERT.ARRIVAL_RADIUS")
    keys = [f"TASK.{name}.{kind}={radius}" for name in names for kind, radius in table.items()]
    for arguments in (["task_config=a.yaml"], keys, ["task_config=b.yaml", *keys]):
        task = config_of(*arguments).task
        assert (radii(task.success_distance), radii(task.expert.arrival_radius)) == (success, arrival)


@pytest.mark.parametrize(("written", "expected"), [("7", [7, 7, 6, 7]), ("{DEFAULT: 7, landmarkset: 8}", [7, 8, 6, 7])])
def test_the_command_line_changes_one_radius_of_a_file(tmp_path, config_of, written, expected):
    write(tmp_path / "a.yaml", f"TASK: {{SUCCESS_DISTANCE: {written}}}")
    assert radii(config_of("task_config=a.yaml", "TASK.SUCCESS_DISTANCE.Road=6").task.success_distance) == expected
