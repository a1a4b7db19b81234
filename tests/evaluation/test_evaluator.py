import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from satnav_gym.compat import Env
from satnav_gym.errors import ConfigError, EvaluationError
from satnav_gym.evaluation import (
    Action,
    BatchQueuedPolicy,
    EvaluationConfig,
    Evaluator,
    ExpertPolicy,
    PolicyStep,
    QueuedPolicy,
    RandomPolicy,
    aggregate,
    build_episode_plan,
    episode_seed,
)
from tests.support.policies import BatchLooker, Looker
from tests.support.runs import ROOT, read_records, read_summary, read_tree
from tests.support.world import ALL_MEASURES


def test_evaluation_never_imports_torch():
    code = "import sys, satnav_gym.evaluation, satnav_gym.cli.evaluate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_plan_sorts_keys_as_strings_then_cuts_then_deals(settings, closing):
    plan = build_episode_plan(closing(Env(settings)).episodes, "test", offset=1, limit=6, rank=1, world_size=4)
    assert [episode.episode_id for episode in plan.selected] == ["1", "10", "11", "2", "3", "4"]
    assert [episode.episode_id for episode in plan.shard] == ["10", "4"]
    assert len(build_episode_plan(plan.selected, limit=-1).selected) == 6


@pytest.mark.parametrize(
    "bad", [{"offset": -1}, {"limit": -2}, {"rank": 1}, {"world_size": 0}, {"max_steps": 0}, {"batch_size": 0}]
)
def test_senseless_settings_are_named(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        EvaluationConfig("out", "test", "mine", **bad)


def test_the_files(evaluate, tmp_path, world):
    summary = evaluate(ExpertPolicy(), limit=1)
    (record,) = read_records(tmp_path / "run")
    metrics, final = record.pop("metrics"), record.pop("final_agent_state")
    assert (metrics["success"], final["position"]) == (1, pytest.approx(world.at(0, 90), abs=1e-8))
    assert record.pop("initial_metrics").keys() == metrics.keys() == {name.lower() for name in ALL_MEASURES}
    assert record.pop("total_reward") > 0
    assert record == {
        "blocked_moves": 0,
        "schema_version": 1,
        "episode_key": "test::town::0",
        "episode_index": 0,
        "rank": None,
        "status": "ok",
        "seed": episode_seed("test::town::0"),
        "episode": {"scene_id": "town", "episode_id": "0", "trajectory_id": None, "trajectory_type": None},
        "steps_taken": 10,
        "terminated_by": "stop",
        "initial_agent_state": {"position": world.at(), "rotation": 0},
        "action_trace": [
            {"step": n, "action": "STOP" if n == 9 else "MOVE_FORWARD", "policy_info": {}} for n in range(10)
        ],
    }
    done = json.loads((tmp_path / "run/rank_00000/done.json").read_text())
    assert done == {
        "schema_version": 1,
        "rank": 0,
        "status": "complete",
        "expected_count": 1,
        "record_count": 1,
        "error_count": 0,
    }
    assert summary == read_summary(tmp_path / "run")
    assert (summary["status"], summary["metrics"]) == ("complete", metrics)


def test_the_context_and_the_closing(settings, tmp_path):
    env, policy = Env(settings), Looker()
    config = EvaluationConfig(
        tmp_path / "run", "mine", "id", rank=1, world_size=2, max_steps=2, base_seed=5, capture_action_trace=False
    )
    Evaluator(env, policy, config).run(env.episodes[:2])
    (context,), (record,) = policy.contexts, read_records(tmp_path / "run")
    assert (context.episode, context.episode_key, context.split) == (env.episodes[1], "mine::town::1", "mine")
    assert (context.episode_index, context.rank, context.world_size, context.max_steps) == (1, 1, 2, 2)
    assert context.seed == episode_seed("mine::town::1", 5) != episode_seed("mine::town::1")
    assert (context.environment, context.simulator, context.agent_state) == (env, env.simulator, env.agent_state)
    assert (record["steps_taken"], record["terminated_by"], record["action_trace"]) == (2, "max_steps", [])
    assert policy.closed == 1
    with pytest.raises(RuntimeError, match="closed"):
        env.reset()


def test_the_random_baseline_draws_from_the_episodes_seed(evaluate, tmp_path):
    evaluate(RandomPolicy(), batch_size=4)
    for record in read_records(tmp_path / "run"):
        generator = random.Random(record["seed"])
        expected = [generator.choices(list(Action), [0.02, 0.68, 0.15, 0.15])[0] for _ in record["action_trace"]]
        assert [step["action"] for step in record["action_trace"]] == expected


@pytest.mark.parametrize("world_size", [1, 2, 3])
@pytest.mark.parametrize("batch_size", [1, 5, 64])
def test_ranks_and_batches_give_the_same_records(evaluate, tmp_path, world_size, batch_size):
    expected, policies = evaluate(Looker(), "plain"), [BatchLooker() for _ in range(world_size)]
    for rank, policy in enumerate(policies):
        evaluate(policy, rank=rank, world_size=world_size, batch_size=batch_size)
        assert max(policy.batch_sizes) == min(batch_size, 12 // world_size)
    assert read_records(tmp_path / "run") == read_records(tmp_path / "plain")
    assert sorted(key for policy in policies for key in policy.begun) == [
        r["episode_key"] for r in read_records(tmp_path / "run")
    ]
    assert aggregate(tmp_path / "run") == expected


def test_a_batch_that_raises_blames_only_the_guilty_episode(evaluate, tmp_path):
    evaluate(Looker(fails_on=[2, 7]), "plain")
    with pytest.warns(UserWarning, match="one at a time"):
        evaluate(BatchLooker(fails_on=[2, 7]), batch_size=5)
    assert read_records(tmp_path / "run") == read_records(tmp_path / "plain")


def test_a_policy_that_cannot_batch_is_refused_and_the_folder_stays_free(evaluate):
    with pytest.raises(ConfigError, match="Looker has no act_batch"):
        evaluate(Looker(), batch_size=2, world_size=2)
    assert evaluate(BatchLooker(), batch_size=2, policy_id="other")["status"] == "complete"


class Chunks(QueuedPolicy):
    def __init__(self):
        self.seen = self.asked = 0

    def observe(self, observation):
        self.seen += 1

    def predict(self, observation):
        self.asked += 1
        return [1, "TURN_LEFT", PolicyStep(1, {"last": True})] if observation["agent_pose"][0] < 25 else ["STOP", 1, 1]


class BatchChunks(BatchQueuedPolicy):
    def predict_batch(self, observations, contexts):
        return [Chunks().predict(observation) for observation in observations]


def test_a_queue_gives_one_action_a_step_and_is_dropped_at_a_reset(evaluate, tmp_path):
    evaluate(policy := Chunks())
    evaluate(BatchChunks(), "batched", batch_size=5)
    records = read_records(tmp_path / "run")
    assert {"".join(step["action"][-1] for step in record["action_trace"]) for record in records} == {"DTDDTDP"}
    assert (policy.asked, policy.seen) == (3 * 12, 7 * 12)
    assert records == read_records(tmp_path / "batched")


def test_a_policy_that_raises_is_recorded_and_scores_zero(evaluate, tmp_path):
    class Flaky(ExpertPolicy):
        def act_batch(self, observations, contexts):
            if contexts[0].episode_index < 3:
                raise OSError(2, "No such file", str(tmp_path / "my weights" / "best.pt"))
            return [PolicyStep("JUMP")] if contexts[0].episode_index == 3 else super().act_batch(observations, contexts)

    summary, records = evaluate(Flaky()), read_records(tmp_path / "run")
    assert records[0]["error"] == {
        "type": "FileNotFoundError",
        "code": "policy_error",
        "message": "[Errno 2] No such file: 'best.pt'",
    }
    assert (records[0]["status"], records[0]["metrics"]) == ("error", {})
    assert (summary["status"], summary["errors_by_code"]) == (
        "completed_with_errors",
        {"policy_error": 3, "invalid_action": 1},
    )
    assert (summary["metrics"]["success"], summary["metrics_ok_only"]["success"]) == (8 / 12, 1)
    for name in ("oracle_success", "spl", "ndtw", "sdtw"):
        assert summary["metrics"][name] == pytest.approx(summary["metrics_ok_only"][name] * 8 / 12)
    assert summary["metrics"]["path_length"] == pytest.approx(
        np.mean([r["metrics"]["path_length"] for r in records[4:]])
    )
    assert not any(tmp_path.name.encode() in data for data in read_tree(tmp_path / "run").values())


def test_bad_starts_and_scenes_have_their_own_codes(evaluate, world, tmp_path):
    summary = evaluate(Looker(), settings=world.config([world.episode(altitude_m=900), world.episode(scene_id="Oslo")]))
    assert summary["errors_by_code"] == {"missing_scene": 1, "start_not_navigable": 1}
    assert summary["metrics"] == {"success": 0, "oracle_success": 0, "spl": 0}
    assert not any(str(tmp_path).encode() in data for data in read_tree(tmp_path / "run").values())


@pytest.mark.parametrize(("option", "records"), [("fail_fast", 3), ("fail_on_episode_error", 12)])
def test_failing_on_errors(evaluate, tmp_path, option, records):
    with pytest.raises(EvaluationError, match=r"test::town::10: KeyError: .*best model\.pt"):
        evaluate(policy := Looker(fails_on=[2]), **{option: True})
    assert (len(read_records(tmp_path / "run")), policy.closed) == (records, 1)


def test_an_env_that_cannot_be_copied_faithfully_is_not_batched(settings, tmp_path):
    class Dark(Env):
        pass

    with pytest.raises(ConfigError, match="Dark must define sibling"):
        Evaluator(Dark(settings), BatchLooker(), EvaluationConfig(tmp_path / "run", "test", "id", batch_size=2)).run()


def test_a_missing_rank_gives_incomplete(evaluate, tmp_path):
    for rank in (0, 2):
        evaluate(Looker(), rank=rank, world_size=4)
    assert not (tmp_path / "run/summary.json").exists()
    summary = aggregate(tmp_path / "run")
    assert (summary["status"], summary["missing_ranks"], summary["expected_episode_count"]) == (
        "incomplete",
        [1, 3],
        12,
    )


def test_results_stored_in_format_1_still_open(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/results-1", tmp_path / "run")
    stored, fresh = read_summary(ROOT / "tests/stored/results-1"), aggregate(folder)
    for summary in (stored, fresh):  # the stored intervals took episodes that share a route as independent
        for group in (summary, *summary["by_trajectory_type"].values()):
            del group["intervals_95"]
    assert {key: fresh[key] for key in stored} == stored
