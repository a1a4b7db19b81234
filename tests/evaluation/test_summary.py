import json

import numpy as np
import pytest
from scipy import stats

from satnav_gym.errors import OutputError
from satnav_gym.evaluation import summarise


def write_rank(folder, rank, records, is_done=True):
    """As the original SatNav writes it, with no run.json."""
    (path := folder / f"rank_{rank:05d}").mkdir()
    (path / "episodes.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    if is_done:
        (path / "done.json").write_text(
            json.dumps({"expected_count": len({record["episode_key"] for record in records})})
        )


def record(key, kind="Road", **metrics):
    return {
        "episode_key": str(key),
        "status": "ok" if metrics else "error",
        "metrics": metrics,
        "episode": {"trajectory_type": kind},
    }


def test_intervals_of_independent_episodes_agree_with_scipy(tmp_path):
    lengths = np.random.default_rng(0).uniform(100, 500, 40).tolist()
    write_rank(tmp_path, 0, [record(n, success=float(n < 7), path_length=length) for n, length in enumerate(lengths)])
    intervals = summarise(tmp_path)["intervals_95"]
    assert intervals["success"] == pytest.approx(stats.binomtest(7, 40).proportion_ci(method="wilson"))
    assert intervals["path_length"] == pytest.approx(stats.ttest_1samp(lengths, 0).confidence_interval())


def test_wordings_of_one_route_count_once(tmp_path):
    """Three identical wordings of each route hold no more evidence than one. Another scene may use the same ids."""
    lengths = np.random.default_rng(0).uniform(100, 500, 40).tolist()
    records = [
        record(f"{n}-{wording}", success=float(n < 7), path_length=length)
        | {"episode": {"scene_id": f"scene {n // 20}", "trajectory_id": n % 20}}
        for n, length in enumerate(lengths)
        for wording in range(3)
    ]
    write_rank(tmp_path, 0, records)
    summary = summarise(tmp_path)
    assert summary["route_count"] == 40
    assert summary["intervals_95"]["success"] == pytest.approx(stats.binomtest(7, 40).proportion_ci(method="wilson"))
    assert summary["intervals_95"]["path_length"] == pytest.approx(stats.ttest_1samp(lengths, 0).confidence_interval())


def test_a_negative_measure_gets_a_true_interval(tmp_path):
    values = [-3.0, -1.0, -2.5, -4.0]
    write_rank(tmp_path, 0, [record(n, clearance=value) for n, value in enumerate(values)])
    interval = summarise(tmp_path)["intervals_95"]["clearance"]
    assert interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_an_error_scores_zero_only_on_the_measures_that_the_run_had(tmp_path):
    write_rank(tmp_path, 0, [record("a", spl=0.5, path_length=10.0) | {"terminated_by": "stop"}, record("b")])
    summary = summarise(tmp_path)
    assert summary["metrics"] == {"spl": 0.25, "path_length": 10}
    assert (summary["metrics_ok_only"], summary["terminated_by"]) == ({"spl": 0.5, "path_length": 10}, {"stop": 1})


@pytest.mark.parametrize(("present", "status"), [(1, "incomplete"), (2, "incomplete"), (3, "complete")])
def test_missing_last_ranks_of_an_original_folder_are_inferred(tmp_path, present, status):
    for rank in range(present):
        write_rank(tmp_path, rank, [record(n, success=1.0) | {"episode_index": n} for n in range(rank, 7, 3)])
    summary = summarise(tmp_path)
    assert (summary["status"], summary["missing_ranks"]) == (status, list(range(present, 3)))
    assert summary["expected_episode_count"] == 7


def test_the_last_record_wins_and_types_are_kept_apart(tmp_path):
    write_rank(
        tmp_path,
        0,
        [
            record("a"),
            record("a", success=1.0),
            record("b", success=1.0),
            record("b"),
            record("c", "Boundary", success=1.0),
        ],
    )
    summary = summarise(tmp_path)
    assert [summary[f"{name}_count"] for name in ("record", "unique_record", "ok_episode", "error_episode")] == [
        5,
        3,
        2,
        1,
    ]
    assert {kind: group["metrics"]["success"] for kind, group in summary["by_trajectory_type"].items()} == {
        "Road": 0.5,
        "Boundary": 1,
    }


def test_an_original_folder_with_ranks_missing(tmp_path):
    write_rank(tmp_path, 0, [record("a", success=1.0)])
    write_rank(tmp_path, 2, [record("b", success=0.0)], is_done=False)
    assert (summarise(tmp_path)["status"], summarise(tmp_path)["missing_ranks"]) == ("incomplete", [1, 2])
    assert summarise(tmp_path, world_size=4)["missing_ranks"] == [1, 2, 3]


def test_the_originals_records_may_hold_nan(tmp_path):
    write_rank(
        tmp_path,
        0,
        [record("a", success=0.0, distance_to_goal=float("inf")), record("b", success=1.0, distance_to_goal=4.0)],
    )
    assert summarise(tmp_path)["metrics"] == {"success": 0.5, "distance_to_goal": 4}


@pytest.mark.parametrize(
    ("line", "message"), [("{oops}\n", "line 1"), (json.dumps(record("a") | {"schema_version": 2}) + "\n", "upgrade")]
)
def test_a_record_that_cannot_be_read_is_named(tmp_path, line, message):
    write_rank(tmp_path, 0, [])
    (tmp_path / "rank_00000/episodes.jsonl").write_text(line)
    with pytest.raises(OutputError, match=message):
        summarise(tmp_path)
