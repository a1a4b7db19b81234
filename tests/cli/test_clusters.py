"""Hydra's launchers and sweepers, Slurm's arrays, and sharing a machine's GPUs."""

import os
import subprocess
import sys

import pytest
import yaml

from satnav_gym._runtime import devices
from satnav_gym._runtime.ray_pool import resources_per_worker
from satnav_gym.errors import ConfigError
from tests.support.runs import ROOT, SMALL, finish, read_records, read_summary, start

INFORMER = ["evaluate", "policy._target_=tests.support.policies.Informer", *SMALL, "output_dir=run"]


def reported(folder):
    return {tuple(record["action_trace"][0]["policy_info"].values()) for record in read_records(folder)}


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(devices, "available_cores", lambda: 16)


@pytest.mark.parametrize(
    ("count", "each", "expected"),
    [(2, None, "4,5 6,7"), (3, None, "4 5 6"), (6, None, "4 5 6 7 4 5"), (2, 1, "4 5"), (5, 0.5, "4 5 6 7 4")],
)
def test_gpus_and_threads_are_shared_out(machine, count, each, expected):
    shares = [devices.share_of_machine(index, count, each) for index in range(count)]
    assert " ".join(share["CUDA_VISIBLE_DEVICES"] for share in shares) == expected
    assert {share["OMP_NUM_THREADS"] for share in shares} == {str(16 // count)}


def test_a_ranks_workers_divide_its_threads_again(machine):
    with devices.environment_with(devices.share_of_machine(1, 2)):
        share = devices.share_of_machine(1, 2)
    assert (share["CUDA_VISIBLE_DEVICES"], share["OMP_NUM_THREADS"]) == ("7", "4")


@pytest.mark.slow
def test_each_worker_starts_with_its_share(cli, machine, tmp_path):
    cli(*INFORMER, "workers=2", "DATASET.SPLIT=train", "limit=120")
    assert reported(tmp_path / "run") == {("4,5", "8"), ("6,7", "8")}


@pytest.mark.parametrize(
    ("keys", "variables", "expected"),
    [
        (["ranks=torchrun"], {"LOCAL_RANK": 3, "LOCAL_WORLD_SIZE": 4}, ("7", "4")),
        (["ranks=slurm"], {"SLURM_LOCALID": 1, "SLURM_NODEID": 2, "SLURM_TASKS_PER_NODE": "4(x2),2"}, ("6,7", "8")),
        (["ranks=slurm"], {"SLURM_LOCALID": 1, "SLURM_TASKS_PER_NODE": 4, "SLURM_CPUS_PER_TASK": 3}, ("5", "3")),
        (["ranks=slurm"], {"SLURM_LOCALID": 1, "SLURM_TASKS_PER_NODE": 2, "SLURM_GPUS_PER_TASK": 4}, ("4,5,6,7", "8")),
        (["ranks=torchrun", "+policy.checkpoint=cuda:3"], {"LOCAL_RANK": 3, "LOCAL_WORLD_SIZE": 4}, ("4,5,6,7", "4")),
    ],
)
def test_each_rank_takes_its_share(cli, machine, monkeypatch, tmp_path, keys, variables, expected):
    for name, value in (variables | {"RANK": 0, "WORLD_SIZE": 1, "SLURM_PROCID": 0, "SLURM_NTASKS": 1}).items():
        monkeypatch.setenv(name, str(value))
    cli(*INFORMER, "limit=1", *keys)
    assert reported(tmp_path / "run") == {expected}


@pytest.mark.parametrize(("count", "gpus"), [(1, 2), (2, 2), (6, 1), (12, 0.5), (18, 0.3333)])
def test_ray_workers_share_the_gpus_by_default(count, gpus):
    nodes = [{"CPU": 20, "GPU": 4}, {"CPU": 16, "GPU": 2}, {"CPU": 0}]
    assert resources_per_worker(nodes, count, None, True) == {"num_cpus": 36 // count, "num_gpus": gpus}
    assert resources_per_worker([{"CPU": 8}], count, None, False) == {"num_cpus": 1, "num_gpus": 0}


def test_ray_refuses_what_no_node_of_its_own_can_give():
    with pytest.raises(ConfigError, match="largest node has 0 GPUs"):
        resources_per_worker([{"CPU": 8}], 2, 1, True)


@pytest.mark.parametrize("first", [0, 1])
def test_one_task_of_a_slurm_array_can_be_submitted_again(cli, tmp_path, monkeypatch, first):
    def task(number, low, high):
        for name, value in {"ID": number, "MIN": low, "MAX": high, "COUNT": high - low + 1}.items():
            monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
        return cli("evaluate", "ranks=slurm_array", "limit=6", *SMALL, "output_dir=run", "resume=true")

    task(first, first, first + 2)
    assert "unfinished ranks: 1" in task(first + 2, first, first + 2)
    with pytest.raises(SystemExit, match="world_size was 3 and is now 8"):
        task(first, first, first + 7)
    task(first + 1, first + 1, first + 1)
    cli("evaluate", "limit=6", *SMALL, "output_dir=whole")
    assert read_summary(tmp_path / "run") == read_summary(tmp_path / "whole")


def test_a_glob_sweep(cli, tmp_path):
    cli("evaluate", "-m", "policy=glob([exp*,ran*])", "limit=1", *SMALL, "output_dir=sweep")
    assert sorted(path.name for path in (tmp_path / "sweep").iterdir()) == ["policy=expert", "policy=random"]


@pytest.mark.slow
def test_submitit_jobs_need_no_shared_temporary_folder(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    (temporary := tmp_path / "temporary").mkdir()
    (tmp_path / "watcher.py").write_text(
        "import os\nfrom satnav_gym.evaluation import ExpertPolicy\n"
        f"class Watcher(ExpertPolicy):\n    def __init__(self): assert not os.listdir({str(temporary)!r})"
    )
    arguments = ["-m", "hydra/launcher=submitit_local", "policy._target_=watcher.Watcher", "limit=1,2", *SMALL]
    result = subprocess.run(
        [sys.executable, "-m", "satnav_gym", "evaluate", *arguments, "output_dir=sweep"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert [read_summary(tmp_path / f"sweep/limit={n}")["ok_episode_count"] for n in (1, 2)] == [1, 2]
    assert "limit=2" in result.stdout and list(tmp_path.glob("outputs/hydra/*/.submitit/*/*.out"))


@pytest.mark.slow
def test_optuna_gets_each_trials_score(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.direction=maximize"]
    space = ["policy=expert", "SIMULATOR.TURN_ANGLE=interval(10,30)", "objective=ndtw", "limit=2"]
    finish(start("evaluate", "-m", *search, *space, *SMALL, "output_dir=sweep", cwd=tmp_path))
    scores = [read_summary(folder)["metrics"]["ndtw"] for folder in (tmp_path / "sweep").iterdir()]
    (results,) = tmp_path.glob("outputs/hydra/*/optimization_results.yaml")
    assert len(scores) == 2 and yaml.safe_load(results.read_text())["best_value"] == max(scores)
