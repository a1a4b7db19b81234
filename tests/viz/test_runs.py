import json
import math
from contextlib import closing

import numpy as np
import pytest

from satnav_gym.config import read_config
from satnav_gym.errors import OutputError
from satnav_gym.evaluation.analysis.replay import replay, runner_for
from satnav_gym.viz.runs import open_runs
from tests.support.runs import ROOT
from tests.support.world import SPHERE

LOOP = {"route": ((0, 0), (0, 60), (60, 60), (60, 0), (0, 0))}
OTHER_MOVES = {"SIMULATOR.TURN_ANGLE": 90, "SIMULATOR.FORWARD_STEP_SIZE": 25}
STORED = {
    "max_episode_steps": 30,
    "forward_step_size": 25.0,
    "turn_angle": 90.0,
    "rgb_sensor": {"WIDTH": 16, "HEIGHT": 16, "HFOV": 90.0},
    "success_distance": 12.0,
}


def replayed(run, index=0):
    with closing(runner_for(run)) as runner:
        return replay(runner, run, run.episodes[index])


def test_each_way_of_ending_is_told_from_the_others(town):
    about = "R" * 12
    cases = {
        "success": ("F" * 10 + "S", "Success"),
        "short": ("FS", "Never arrived"),
        "overshoots": ("F" * 13 + "S", "Arrived and did not stop there"),
        "turns": ("LLS", "Never left the start"),
        "passes the goal and never stops": ("F" * 40, "Ran out of steps"),
        "raises": ("F!", "Error"),
        "loop, 20 m": ("FFS", "Never left the start"),
        "loop, dithers": (f"F{about}FF{about}FS", "Never left the start"),
        "loop, 30 m": ("FFFS", "Never arrived"),
        "loop, out and back": (f"FFF{about}FFFS", "Success"),
    }
    town.episodes(cases, **{name: LOOP for name in cases if name.startswith("loop")})
    scripts = {name: script for name, (script, _) in cases.items()}
    town.evaluate("run", scripts)
    town.evaluate("unmeasured", scripts, {"TASK.MEASUREMENTS": ["SUCCESS"]})
    run, unmeasured = (
        {each.key.episode_id: each.ending.label for each in r.episodes} for r in town.open("run", "unmeasured")
    )
    assert run == {name: label for name, (_, label) in cases.items()}
    assert (unmeasured["success"], unmeasured["overshoots"]) == ("Success", "Not measured")


def test_flight_settings_are_stored_in_this_form(town):
    town.episodes(["a"])
    folder = town.evaluate("run", {"a": "S"}, OTHER_MOVES | {"TASK.SUCCESS_DISTANCE": 12}, max_steps=30)
    start = {"POSITION_JITTER": 0, "HEADING_JITTER": 0, "ALTITUDE_JITTER": 0, "ROUTE_FRACTION": [0, 0]}
    assert json.loads((folder / "run.json").read_text())["settings"] == STORED | {"start": start}


def test_a_run_with_other_moves_is_replayed_with_its_own_settings_or_flagged(town):
    town.episodes(["a"])
    town.evaluate("run", {"a": "FFRFS"}, OTHER_MOVES)
    assert replayed(*town.open("run")).warning is None

    town.store_settings("run", None)
    flight = replayed(*town.open("run"))
    assert (flight.is_faithful, "do not give the recorded flight" in flight.warning) == (False, True)
    assert replayed(*open_runs([town.folder / "run"], read_config(town.config, OTHER_MOVES))).warning is None

    town.store_settings("run", STORED | {"success_distance": 10})
    flight = replayed(*town.open("run"))
    assert flight.warning is None
    assert flight.steps[-1].pose.tolist() == pytest.approx([*town.world.at(25, 50), 90], abs=1e-7)
    town.store_settings("run", STORED | {"turn_angle": 0})
    with pytest.raises(OutputError, match=r"run\.json.*TURN_ANGLE"):
        town.open("run")


def test_the_same_path_under_another_success_radius_is_flagged(town):
    town.episodes(["a"])
    town.evaluate("run", {"a": "F" * 8 + "S"}, {"TASK.SUCCESS_DISTANCE": 30})
    town.store_settings("run", None)
    assert "has Success 0, and the record 1" in replayed(*town.open("run")).warning


def test_a_run_without_traces_gives_its_ends_alone(town):
    town.episodes(["a"])
    town.evaluate("run", {"a": "FFFS"}, capture_action_trace=False)
    flight = replayed(*town.open("run"))
    assert (len(flight.steps), flight.is_faithful, "kept no actions" in flight.warning) == (1, False, True)
    assert flight.recorded_end[:3].tolist() == pytest.approx(town.world.at(0, 30), abs=1e-7)


def test_the_last_record_of_each_rank_is_the_one_replayed(town):
    town.episodes("abcd")
    scripts = {"a": "S", "b": "F!", "c": "FS", "d": "FFS"}
    town.evaluate("run", scripts, rank=1, world_size=2)
    assert town.open("run")[0].warnings == ["It is incomplete, with 2 of 4 episodes (unfinished ranks: 0)."]
    town.evaluate("run", scripts, rank=0, world_size=2)
    town.evaluate("run", scripts | {"b": "FFFFS"}, rank=1, world_size=2, resume=True)
    (run,) = town.open("run")
    assert ([len(replayed(run, index).trace) for index in range(4)], run.warnings) == ([1, 5, 2, 3], [])
    (town.folder / "run/rank_00001/episodes.jsonl").write_text("")
    with pytest.raises(OutputError, match="rewritten"):
        replayed(run, 1)


@pytest.mark.parametrize(
    ("change", "warning", "is_joined"),
    [
        ({"episode_id": "z"}, "1 are not in the dataset", False),
        ({"route": ((0, 200), (0, 100))}, "another start or goal", False),
        ({"route": ((0, 0), (0, 150))}, "another start or goal", False),
        ({"heading": 90}, "another start or goal", False),
        ({"instruction": "Fly elsewhere."}, "have been edited", True),
    ],
)
def test_a_record_is_not_quietly_joined_to_another_episode(town, change, warning, is_joined):
    town.episodes(["a"])
    town.evaluate("run", {"a": "FS"})
    town.episodes(["a"], a=change)
    (run,) = town.open("run")
    assert (warning in run.warnings[0], run.episodes[0].episode is not None) == (True, is_joined)


def test_the_originals_rounding_is_drawn_and_said(town):
    town.episodes(["a"])
    folder = town.evaluate("run", {"a": "FFRRFFS"})
    (folder / "run.json").unlink()
    record = json.loads((path := folder / "rank_00000/episodes.jsonl").read_text())
    exact = record["final_agent_state"]["position"]
    for state in ("initial_agent_state", "final_agent_state"):
        record[state]["position"] = np.float32(record[state]["position"]).tolist()
    record["episode"]["scene_id"], record["metrics"]["spl"] = "/data/scenes/town.tif", math.nan
    path.write_text(json.dumps(record) + "\n")
    flight = replayed(*town.open("run"))
    drift_m = SPHERE.inv(*exact[:2], *record["final_agent_state"]["position"][:2])[2]
    assert (flight.is_faithful, f"ends {drift_m:.2f} m from" in flight.warning) == (True, True)


def test_a_run_chooses_its_own_split(town):
    town.episodes(["a"])
    town.evaluate("run", {"a": "FS"})
    config = read_config(
        town.config, {"DATASET.DATA_PATH": str(town.folder / "{split}.json"), "DATASET.SPLIT": "train"}
    )
    assert open_runs([town.folder / "run"], config)[0].episodes[0].episode.episode_key == "test::town::a"
    assert open_runs([ROOT / "tests/stored/results-1"], read_config())[0].dataset.split == "val_seen"


def test_the_summary_counts_endings_blocked_moves_and_reward(town):
    town.episodes("abc")
    sparse = {"TASK.REWARD.TYPE": "sparse", "TASK.REWARD.SUCCESS_BONUS": 3, "TASK.REWARD.STEP_PENALTY": 0}
    town.evaluate("run", {"a": "F" * 10 + "S", "b": "F" * 40, "c": "!"}, sparse)
    summary = town.open("run")[0].summary
    assert summary["terminated_by"] == {"max_steps": 1, "stop": 1}
    assert summary["blocked_moves"] == {"total": 40 - 22, "episode_count": 1}  # the camera needs 70.7 of the 300 m
    assert (summary["mean_total_reward"], summary["usage"], summary["policy_changed"]) == (1.5, None, False)
