import os
import re

import numpy as np
import pytest

from satnav_gym.sim.satsim import SatSim
from satnav_gym.task.validation import validate


def test_the_bundled_data_has_no_problem_and_nothing_is_rendered(cli, monkeypatch):
    monkeypatch.delattr(SatSim, "render")
    out = cli("validate")
    assert re.search(r"example +2 +0\ntrain .*\nval_seen .*No problems", out, re.DOTALL)


def test_every_problem_is_reported_at_once(cli, world, capsys):
    world.scene()
    world.scene("empty", pixels=np.zeros((400, 400, 3), np.uint8), nodata=0)
    os.truncate(world.scene("cut"), 5000)
    lon, lat, _ = world.at()
    world.dataset([world.episode(episode_id=n, trajectory_type="Road") for n in range(2)], "train.json")
    (world.folder / "broken.json").write_text("{")
    episodes = [
        world.episode(episode_id="fine"),
        world.episode(episode_id="fine"),
        world.episode(episode_id="bad", start_rotation="north"),
        *(world.episode(episode_id=n, scene_id=scene) for n in range(2) for scene in ("Oslo", "cut", "empty")),
        world.episode([(190, 0), (0, 0)], episode_id="edge"),
        world.episode(episode_id="swapped", start_position=[lat, lon, 50]),
        world.episode([(0, 0), (0, 170), (50, 0)], episode_id="leaves"),
        world.episode([(0, 0), (0, 12), (0, 0)], episode_id="tiny"),
    ]
    world.dataset(episodes, "val.json")
    with pytest.raises(SystemExit, match="has 11 problem"):
        cli("validate", "DATASET.DATA_PATH='{split}.json'", "DATASET.SCENES_DIR=.")
    out = capsys.readouterr().out
    for pattern in [
        r"train +2 +0\nval +11 +10\n",
        r"Oslo +2 +2\ncut +2 +2\nempty +2 +2\ntown +7 +4\n",
        r"Road +2 +0\nunknown +11 +10\n",
        r"unusable episode file: 1\n.*broken\.json",
        r"malformed episode: 2\n.*duplicate.*\n.*episode bad.*start_rotation",
        r"missing scene: 1\n.*Oslo",
        r"unreadable scene: 2\n.*cut\.tif.*truncated.*\n.*empty\.tif.*no imagery",
        r"start not navigable: 2\n.*::edge[^;]*\n.*::swapped.*look swapped",
        r"route leaves the imagery: 1\n.*::leaves: point 1",
        r"expert cannot finish: 2\n.*::leaves.*\n.*::tiny",
    ]:
        assert re.search(pattern, out), out
    assert "No problems in 2" in cli(
        "validate", "DATASET.DATA_PATH='{split}.json'", "DATASET.SCENES_DIR=.", "DATASET.SPLIT=train"
    )


def test_a_path_that_names_no_file_is_a_problem(world):
    (problem,) = validate({"DATASET": {"DATA_PATH": world.folder / "{split}/a.json", "SCENES_DIR": "."}}).problems
    assert problem.kind == "unusable episode file"
