import dataclasses
import functools
import importlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import venv
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from satnav_gym.compat import Env
from satnav_gym.errors import ConfigError, PolicyUnavailableError, ResultError
from satnav_gym.evaluation import EvaluationConfig, Evaluator, PolicyStep, ProcessPolicy
from satnav_gym.evaluation.policies.process import stand_ins
from satnav_gym.evaluation.policies.process.channel import Channel, portable
from tests.support.runs import ROOT, SMALL, read_records, read_summary, start, wait_until
from tests.support.world import assert_same

ADAPTERS = "tests.support.old_adapters"
CONFIG = {"DATASET": {"SPLIT": "val_seen"}, "SIMULATOR": {"RGB_SENSOR": {"WIDTH": 32, "HEIGHT": 32}}}


@functools.cache
def find_python39():
    check = "import sys, numpy; assert sys.version_info[:2] == (3, 9)"
    for name in (os.environ.get("SATNAV_TEST_PYTHON39", ""), Path(sys.prefix, "python39/bin/python"), "python3.9"):
        if (path := shutil.which(name)) and not subprocess.run([path, "-c", check], capture_output=True).returncode:
            return path


@pytest.fixture
def python39():
    return find_python39() or pytest.skip("no Python 3.9 with NumPy: run `make python39`, or set SATNAV_TEST_PYTHON39")


@pytest.fixture(scope="session")
def python_with_only_numpy(tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("only_numpy"), symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return str(folder / "bin/python")


@pytest.fixture
def python(monkeypatch, python_with_only_numpy):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return find_python39() or python_with_only_numpy


def evaluate(policy, folder, limit=3):
    Evaluator(Env(CONFIG), policy, EvaluationConfig(folder, "val_seen", "adapter", limit=limit)).run()
    return read_records(folder)


def builds_in(folder):
    return [int(path.name.removeprefix("built-")) for path in folder.glob("built-*")]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def check_equal_to_in_process(python, folder):
    arguments = {"settings": {"steps": 6}, "fails_on": 2}
    here = importlib.import_module(ADAPTERS).Reporter.from_pretrained(**arguments)
    there = ProcessPolicy(python, f"{ADAPTERS}.Reporter.from_pretrained", **arguments)
    records = evaluate(there, folder / "there", limit=4)
    assert records == evaluate(here, folder / "here", limit=4)
    assert [record["steps_taken"] for record in records] == [7, 7, 1, 7]
    assert records[2]["error"] == {"type": "KeyError", "code": "policy_error", "message": "'no such token'"}
    assert len({step["policy_info"]["state"] for step in records[0]["action_trace"]}) > 2


@pytest.mark.usefixtures("aliases", "python")
def test_an_adapter_in_python_39_equals_the_same_adapter_in_process(python39, tmp_path, capfd):
    check_equal_to_in_process(python39, tmp_path)
    assert capfd.readouterr().out.count("noise on stdout") == 2 * 23
    (record,) = evaluate(ProcessPolicy(python39, f"{ADAPTERS}.Troubled", folder=tmp_path), tmp_path / "run", limit=1)
    assert record["action_trace"][0]["policy_info"] == {"version": [3, 9]}


@pytest.mark.slow
@pytest.mark.usefixtures("aliases", "python")
def test_so_does_an_adapter_in_an_environment_that_has_satnav_gym(tmp_path):
    check_equal_to_in_process(sys.executable, tmp_path)
    ProcessPolicy(sys.prefix, "satnav_gym.evaluation.RandomPolicy").close()


@pytest.mark.parametrize(
    ("trouble", "message", "builds"),
    [
        ("crashes", "killed by SIGKILL (often a lack of memory) during act", 2),
        ("exits", "exited with status 3 during act", 2),
        pytest.param("holds_the_gil", "did not finish act within policy.timeout_s=2", 2, marks=pytest.mark.slow),
        pytest.param("asks_for_ever", "did not finish act within policy.timeout_s=2", 2, marks=pytest.mark.slow),
        ("answers_nonsense", "'forwards' is not an action", 1),
    ],
)
def test_trouble_costs_one_episode(python, tmp_path, trouble, message, builds):
    timeout_s = 2 if "timeout" in message else 60
    policy = ProcessPolicy(python, f"{ADAPTERS}.Troubled", timeout_s, folder=tmp_path, trouble=trouble)
    records = evaluate(policy, tmp_path / "run")
    assert [record["status"] for record in records] == ["ok", "error", "ok"]
    assert message in records[1]["error"]["message"]
    assert len(builds_in(tmp_path)) == builds and (tmp_path / "closed").exists()
    assert not any(map(psutil.pid_exists, builds_in(tmp_path)))


def test_an_info_that_cannot_be_sent_does_not_cost_the_score(python, tmp_path):
    policy = ProcessPolicy(python, f"{ADAPTERS}.Troubled", folder=tmp_path, trouble="reports_a_cycle")
    assert [record["status"] for record in evaluate(policy, tmp_path / "run")] == ["ok"] * 3


def test_an_adapter_that_cannot_start_again_stops_the_run(python, tmp_path):
    policy = ProcessPolicy(python, f"{ADAPTERS}.Troubled", folder=tmp_path, trouble="exits", builds=1)
    with pytest.raises(PolicyUnavailableError, match="MemoryError: the GPU is full"):
        evaluate(policy, tmp_path / "run")
    assert [record["status"] for record in read_records(tmp_path / "run")] == ["ok", "error"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", "interrupt"])
def test_a_stuck_adapter_has_no_port_and_ends_with_its_parent(python, tmp_path, ending):
    keys = [f"policy.python={python}", f"policy.target={ADAPTERS}.Troubled", "+policy.trouble=holds_the_gil"]
    keys += [f"+policy.folder={tmp_path}/notes", f"output_dir={tmp_path}/run"]
    (tmp_path / "notes").mkdir()
    with start("evaluate", "policy=process", *keys, *SMALL) as command:
        try:
            wait_until(lambda: (tmp_path / "notes/stuck").exists() or command.poll() is not None)
            family = psutil.Process(command.pid).children(recursive=True)
            assert "sleep" in [process.name() for process in family]
            assert not any(each.laddr for process in family for each in process.net_connections("all"))
            command.send_signal(9 if ending == "kill" else 2)
            wait_until(lambda: not any(map(is_alive, family)), timeout_s=30)
        finally:
            command.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"python": "/no/such/python"}, "policy.python: there is no program at /no/such/python"),
        ({"python": "true"}, "is not a working Python 3.9 or later"),
        ({"target": "my/adapter.py"}, "policy.target must be a dotted name"),
        ({"target": "mine.broken.Adapter"}, "ModuleNotFoundError: No module named 'flash_attn'"),
        ({"target": f"{ADAPTERS}.Absent"}, "has no attribute 'Absent'"),
        ({"target": "builtins.dict"}, "dict is not a policy: it lacks reset, act, close"),
        ({"timeout": 5}, "TypeError: .*'timeout'"),
        ({"timeout_s": "5s"}, "policy.timeout_s must be a positive number"),
        ({"target": "mine.slow.Adapter", "start_timeout_s": 0.2}, "within policy.start_timeout_s=0.2"),
    ],
)
def test_a_mistake_is_named_before_any_episode(python, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/broken.py").write_text("import flash_attn")
    Path("mine/slow.py").write_text("import time; time.sleep(600)")
    with pytest.raises(ConfigError, match=message):
        ProcessPolicy(**{"python": python, "target": f"{ADAPTERS}.Troubled", "folder": "."} | arguments)


def test_an_environment_without_numpy_is_named(tmp_path):
    venv.create(tmp_path, symlinks=True)
    with pytest.raises(ConfigError, match="has no NumPy"):
        ProcessPolicy(tmp_path, "mine.Adapter")


def test_a_resume_is_refused_when_the_adapters_source_has_changed(python, cli, tmp_path):
    Path("policy").mkdir()  # the name of one of our own files, which must not hide it
    Path("policy/__init__.py").write_text("from .model import Adapter")
    Path("policy/unused.py").touch()
    Path("policy/model.py").write_text("import words\nfrom tests.support.old_adapters import Random as Adapter")
    Path("words.py").write_text("PROMPT = 'go'")
    command = ["evaluate", "policy=process", f"policy.python={python}", "policy.target=policy.Adapter", *SMALL]
    command += ["limit=2", "max_steps=5", "output_dir=run", "resume=true"]
    cli(*command)
    Path("policy/unused.py").write_text("CHANGED = True")
    cli(*command, "policy.timeout_s=9")
    assert read_summary(tmp_path / "run")["ok_episode_count"] == 2
    assert json.loads(Path("run/run.json").read_text())["policy_id"] == "policy.Adapter"
    Path("words.py").write_text("PROMPT = 'fly'")
    with pytest.raises(SystemExit, match=r"words\.py"):
        cli(*command)


def test_a_resume_from_python_is_refused_when_the_adapters_arguments_have_changed(python, tmp_path):
    def run(steps):
        config = EvaluationConfig(tmp_path, "val_seen", "adapter", limit=1, resume=True)
        Evaluator(CONFIG, ProcessPolicy(python, f"{ADAPTERS}.Reporter", steps=steps), config).run()

    run(steps=1)
    with pytest.raises(ResultError, match=r"policy\.steps was 1 and is now 2"):
        run(steps=2)


def test_the_adapters_policy_step_has_the_fields_of_ours():
    assert dataclasses.asdict(stand_ins.PolicyStep(1)) == dataclasses.asdict(PolicyStep(1))


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_an_array_crosses_the_channel_unchanged(array):
    if array.dtype.kind not in "biuf":
        array = np.random.default_rng(0).integers(0, 256, (600, 500, 3), np.uint8)  # more than a socket buffers
    here, there = map(Channel, socket.socketpair())
    sender = threading.Thread(target=here.send, args=(portable({"rgb": array, "flipped": [array.T]}), "end"))
    sender.start()
    assert_same(there.receive(), ({"rgb": array, "flipped": [array.T]}, "end"))
    sender.join()
    here.close()
    there.close()
