"""Adapters and scripts that import only `satnav`, as users wrote them for the original."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

from satnav_gym.compat import Env
from satnav_gym.evaluation import EvaluationConfig, Evaluator, ExpertPolicy, RandomPolicy
from tests.support.runs import ROOT, finish, read_records, read_summary, start

CONFIG = {"DATASET": {"SPLIT": "val_seen"}, "SIMULATOR": {"RGB_SENSOR": {"WIDTH": 8, "HEIGHT": 8}}}
SCRIPT = f"""
import argparse, json, os
from satnav.core import Env
from satnav.dataset import SatNavDataset
from satnav.evaluation import EvaluationConfig, Evaluator
from tests.support.old_adapters import Random

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--output-dir")
    ranks = {{name: int(os.environ[name.upper()]) for name in ("rank", "world_size") if "RANK" in os.environ}}
    config = EvaluationConfig(parser.parse_args().output_dir, "val_seen", "random", limit=6, **ranks)
    print(json.dumps(Evaluator(environment=Env({CONFIG}), policy=Random(), config=config).run()))
"""


def score(policy, folder, **settings):
    """The records, without what the policy reported."""
    Evaluator(Env(CONFIG), policy, EvaluationConfig(folder, "val_seen", "adapter", **settings)).run()
    return without_info(read_records(folder))


def without_info(records):
    assert records and all(record["status"] == "ok" for record in records)
    return [record | {"action_trace": [step["action"] for step in record["action_trace"]]} for record in records]


def radius_of(episode):
    return 3 if episode.trajectory_type == "LandmarkSet" else 10


def test_a_random_adapter_scores_as_the_built_in_policy(aliases, tmp_path):
    from tests.support.old_adapters import Random

    assert score(Random(), tmp_path / "old") == score(RandomPolicy(), tmp_path / "ours")


def test_follower_adapters_score_as_the_expert(aliases, tmp_path):
    from satnav.core.utils import geodesic_distance
    from satnav.evaluation.adapter import PolicyAdapter, PolicyStep
    from satnav.navigation.path_follower import ReferencePathFollower, SatNavPathFollower
    from satnav.task.actions import Action

    class AlongThePath(PolicyAdapter):
        follower = ReferencePathFollower()

        def reset(self, context):
            self.follower.goal_radius, self.context = radius_of(context.episode), context
            self.follower.reset(context.episode.reference_path)

        def act(self, observation):
            action, position = self.follower.get_next_action(self.context.simulator), self.context.agent_state.position
            assert position and position == position.tolist() == json.loads(json.dumps(position))
            return PolicyStep(
                action, {"at": [self.follower.get_current_waypoint_index(), self.follower.get_progress()]}
            )

    class PointByPoint(PolicyAdapter):
        def reset(self, context):
            self.follower = SatNavPathFollower(radius_of(context.episode), return_action_string=False)
            self.points, self.context = context.episode.reference_path[1:], context

        def act(self, observation):
            here = self.context.agent_state.position[:2]
            while len(self.points) > 1 and geodesic_distance(here, self.points[0]) <= self.follower.goal_radius:
                del self.points[0]
            index = self.follower.get_next_action(self.points[0], self.context.simulator)
            return PolicyStep(Action.get_action_from_index(index))

    expert = score(ExpertPolicy(), tmp_path / "expert")
    assert score(AlongThePath(), tmp_path / "path") == expert == score(PointByPoint(), tmp_path / "points")
    for record in read_records(tmp_path / "path"):
        progress = [step["policy_info"]["at"][1] for step in record["action_trace"]]
        assert progress == sorted(progress) and 0 < progress[0] <= progress[-1] == 1


def test_a_script_can_plan_and_aggregate_a_run_of_two_ranks(aliases, tmp_path):
    from satnav import evaluation as old
    from satnav.dataset import SatNavDataset

    dataset, selection = SatNavDataset(CONFIG["DATASET"]), {"offset": 2, "limit": 5, "world_size": 2}
    assert dataset.num_episodes == 30
    with pytest.raises(old.ResultError, match="no results"):
        old.aggregate_run(tmp_path)
    for rank in range(2):
        score(ExpertPolicy(), tmp_path, rank=rank, base_seed=7, **selection)
    plan = old.build_episode_plan(dataset.episodes, split="val_seen", rank=1, **selection)
    records = read_records(tmp_path)
    assert plan.selected_keys == tuple(record["episode_key"] for record in records)
    assert plan.shard_keys == plan.selected_keys[1::2] == tuple(item.key for item in plan.shard)
    for item, record in zip(plan.selected, records, strict=True):
        assert item.key == old.stable_episode_key("val_seen", item.episode)
        assert (item.episode_index, old.episode_seed(7, item.key)) == (record["episode_index"], record["seed"])
    summary = old.aggregate_run(str(tmp_path), fail_on_episode_error=True)
    assert (summary["status"], summary["metrics"]["success"]) == ("complete", 1) and summary == read_summary(tmp_path)

    with pytest.raises(old.ResultError, match="resume"):
        score(ExpertPolicy(), tmp_path, rank=0, base_seed=7, **selection)
    for episodes, arguments in ((dataset.episodes * 2, {}), (dataset.episodes, {"rank": 2, "world_size": 2})):
        with pytest.raises(old.EpisodeSelectionError):
            old.build_episode_plan(episodes, split="val_seen", **arguments)


def test_aggregate_run_can_fail_on_episode_errors(aliases, tmp_path):
    from satnav.evaluation import ResultError, aggregate_run

    from tests.support.old_adapters import Reporter

    Evaluator(Env(CONFIG), Reporter(3, fails_on=0), EvaluationConfig(tmp_path, "val_seen", "adapter", limit=2)).run()
    assert aggregate_run(tmp_path)["error_episode_count"] == 1
    with pytest.raises(ResultError, match="1 episode"):
        aggregate_run(tmp_path, fail_on_episode_error=True)


@pytest.fixture
def checkout(tmp_path):
    """A user's copy of the original, with their script in it."""
    for name, text in {"satnav/__init__.py": "raise SystemError", "mine/evaluate.py": SCRIPT}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.slow
def test_run_executes_an_unchanged_module(checkout):
    said = finish(start("run", "-m", "mine.evaluate", "--output-dir", "run", cwd=checkout))
    assert json.loads(said)["status"] == "complete"
    assert without_info(read_records(checkout / "run")) == score(RandomPolicy(), checkout / "ours", limit=6)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torchrun comes with torch")
def test_run_works_under_torchrun(checkout):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launcher, "-m", "satnav_gym", "run", "-m", "mine.evaluate", "--output-dir", "run"]
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True, timeout=300)
    assert len(list(checkout.glob("run/rank_*/done.json"))) == 2
    assert without_info(read_records(checkout / "run")) == score(RandomPolicy(), checkout / "ours", limit=6)


@pytest.mark.slow
def test_run_passes_on_arguments_and_status_and_reaches_child_processes(checkout):
    (checkout / "hooks").mkdir()
    (checkout / "hooks/sitecustomize.py").write_text("import builtins; builtins.HOOKED = True")
    (checkout / "script.py").write_text(
        "import subprocess, sys\n"
        "print(sys.argv, HOOKED, 'satnav_gym' in sys.modules, flush=True)\n"
        "code = 'import applications.resources; from satnav.core import Env; print(Env.__module__)'\n"
        "subprocess.run([sys.executable, '-c', code])\n"
        "sys.exit(7)"
    )
    command = [sys.executable, "-m", "satnav_gym", "run", "script.py", "-m", "a=b c", "--help"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(checkout / "hooks")])}
    result = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout == "['script.py', '-m', 'a=b c', '--help'] True False\nsatnav_gym.compat.env\n"


@pytest.mark.parametrize("arguments", [[], ["-m"], ["-I", "script.py"]])
def test_run_needs_a_module_or_a_script(cli, arguments):
    with pytest.raises(SystemExit, match="give -m and a module's name"):
        cli("run", *arguments)
