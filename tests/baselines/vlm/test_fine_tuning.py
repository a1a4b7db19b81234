import csv
import os
import shutil
import socket
import subprocess
import sys
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest import mock

import pytest

from satnav_gym.chat import read_card
from tests.support.runs import ROOT, finish, read_records, read_tree, start

pytest.importorskip("trl")

import torch
from safetensors.torch import load_file

from satnav_gym.baselines.vlm import load_model
from satnav_gym.baselines.vlm.monitor import Monitor
from satnav_gym.baselines.vlm.saving import read_log

STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture
def keys(tiny, task):
    chat = ["chat=words", "chat.history=current", "chat.template='{{ instruction }} {{ past_actions }}'"]
    return ["train", "model=vlm", f"model.name={tiny}", f"task_config={task}", "device=cpu", *chat]


def weights(folder):
    return load_file(folder / "model.safetensors")


def curves(folder):
    with (folder / "curves.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def interrupt_at(update, monkeypatch):
    step_end = Monitor.on_step_end

    def interrupting(self, *arguments, **others):
        if self.log.update == update:
            monkeypatch.setattr(Monitor, "on_step_end", step_end)
            raise OSError("interrupted")
        step_end(self, *arguments, **others)

    monkeypatch.setattr(Monitor, "on_step_end", interrupting)


@pytest.mark.slow
def test_a_model_learns_two_episodes_and_its_folder_is_all_that_evaluate_needs(cli, keys, task, tmp_path):
    cli(*keys, "model.lora_rank=0", "learning_rate=0.01", "updates=120", "SIMULATOR.TURN_ANGLE=30", "output_dir=run")
    points = curves(tmp_path / "run")
    assert float(points[0]["action_loss"]) > 4 and float(points[-1]["accuracy"]) == 1
    evaluate = ["evaluate", "policy=transformers", "policy.path=run", "policy.device=cpu", f"task_config={task}"]
    cli(*evaluate, "output_dir=scores")
    records = read_records(tmp_path / "scores")
    assert [(record["metrics"]["success"], record["usage"]["unparsed"]) for record in records] == [(1, 0)] * 2
    for conflict in ("chat=words", "SIMULATOR.TURN_ANGLE=15", "SIMULATOR.RGB_SENSOR.WIDTH=20"):
        with pytest.raises(SystemExit, match="was trained with"):
            cli(*evaluate, conflict)

    # A second round starts from that folder, with its format and turn, and mixes in the states of its run.
    out = cli(*keys[:2], *keys[3:5], "model.name=run", "dagger.runs=[scores]", "updates=1", "output_dir=again")
    assert f"on {2 * sum(len(record['turns']) for record in records)} rows" in out
    assert read_card(tmp_path / "again") == read_card(tmp_path / "run")


def test_lora_changes_the_language_model_and_the_connector_alone(cli, keys, tiny, tmp_path, monkeypatch):
    reports = []
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda *given, **named: reports.append(named))
    cli(*keys, "updates=2", "+model.processor.image_mean=[0.0,0.0,0.0]", "output_dir=run")
    before, after = weights(tiny), weights(tmp_path / "run")
    changed = {name for name in before if not before[name].equal(after[name])}
    assert changed == {name for name in before if "connector" in name or ("text_model" in name and "_proj" in name)}
    (merged, processor), (adapted, _) = load_model(tmp_path / "run", "cpu"), load_model(tmp_path / "run/adapter", "cpu")
    torch.testing.assert_close(adapted.state_dict(), merged.state_dict())
    assert list(processor.image_processor.image_mean) == [0, 0, 0] and reports == []
    with pytest.raises(SystemExit, match=r"was trained with processor\.image_mean"):
        cli("evaluate", "policy=transformers", "policy.path=run", "+policy.processor.image_mean=[1,1,1]")


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 4])
def test_a_resumed_run_ends_where_an_unbroken_one_does(cli, keys, tmp_path, monkeypatch, rank):
    keys += [f"model.lora_rank={rank}", "updates=7", "batch_size=2"]
    cli(*keys, "output_dir=whole")
    keys += ["output_dir=run", "save_every_s=0"]
    interrupt_at(5, monkeypatch)
    with pytest.raises(SystemExit, match="interrupted"):
        cli(*keys)
    run = tmp_path / "run"
    (run / "checkpoints/checkpoint-4/training.json").unlink()  # as if killed while it was being written
    with pytest.raises(SystemExit, match="training has not finished"):
        cli("evaluate", "policy=transformers", "policy.path=run")
    assert read_card(run / "checkpoints/checkpoint-3") and load_model(run / "checkpoints/checkpoint-3", "cpu")

    before = read_tree(run)
    with pytest.raises(SystemExit, match="pass resume=true"):
        cli(*keys)
    for change in ("learning_rate=0.1", "chat.max_actions=2", "SIMULATOR.TURN_ANGLE=30"):
        with pytest.raises(SystemExit, match=f"{change.partition('=')[0]} was"):
            cli(*keys, "resume=true", change)
    assert read_tree(run) == before

    assert "from update 3" in cli(*keys, "resume=true")
    torch.testing.assert_close(weights(run), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert [point["update"] for point in curves(run)] == list("1234567")
    finished = read_tree(run)
    cli(*keys, "resume=true")
    assert read_tree(run) == finished and not (run / "checkpoints").exists()


@pytest.mark.slow
def test_the_settings_that_a_gpu_gets_by_default_train_too(cli, keys, tiny, tmp_path, monkeypatch):
    from satnav_gym.baselines.vlm.trainer import _CHECKPOINTING

    as_on_a_gpu = ["model.dtype=bfloat16", f"+trainer.{_CHECKPOINTING}=true", "+trainer.dataloader_num_workers=1"]
    started = []
    monkeypatch.setattr(BaseProcess, "start", lambda self, start=BaseProcess.start: started.append(start(self)))
    cli(*keys, *as_on_a_gpu, "updates=3", "learning_rate=0.01", "output_dir=run")
    assert len(started) == 1  # although each update is an epoch
    before, after = weights(tiny), weights(tmp_path / "run")
    assert {weight.dtype for weight in after.values()} == {torch.bfloat16}
    for part in ("connector", "text_model.layers.0.self_attn.v_proj"):
        assert any(not before[name].bfloat16().equal(after[name]) for name in before if part in name)


def test_a_run_lasts_one_pass_or_its_minutes(cli, keys, tmp_path):
    rows = int(cli(*keys, "batch_size=1", "output_dir=a").partition(" rows")[0].split()[-1])
    assert curves(tmp_path / "a")[-1]["update"] == curves(tmp_path / "a")[-1]["frames"] == str(rows)
    cli(*keys, "minutes=0.0000001", "output_dir=b")
    assert [point["update"] for point in curves(tmp_path / "b")] == ["1"]


@pytest.mark.parametrize("key", ["adam_beta1=0.5", "adam_beta2=0.5", "adam_epsilon=0.1"])
def test_adams_settings_change_what_is_learned(cli, keys, tmp_path, key):
    cli(*keys, "updates=3", "output_dir=default")
    cli(*keys, "updates=3", f"+trainer.{key}", "output_dir=set")
    default, changed = weights(tmp_path / "default"), weights(tmp_path / "set")
    assert any(not default[name].equal(changed[name]) for name in default)


def test_another_models_folder_is_never_overwritten(cli, keys, tiny, tmp_path):
    shutil.copytree(tiny, tmp_path / "model")
    with pytest.raises(SystemExit, match="holds a model"):
        cli(*keys, "output_dir=model", "resume=true")
    assert read_tree(tmp_path / "model") == read_tree(tiny)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("+trainer.max_length=9", "trainer.max_length cannot be set"),
        ("+trainer.save_steps=9", "trainer.save_steps cannot be set"),
        ("+trainer.gradient_steps=2", "gradient_steps"),
        ("model.name=./missing/model", "no such folder"),
        ("stop_weight=0", "stop_weight must be"),
    ],
)
def test_a_wrong_setting_is_named(cli, keys, key, message):
    with pytest.raises(SystemExit, match=message):
        cli(*keys, key)


def test_a_stored_card_and_log_still_open():
    log = read_log(STORED / "vlm-card-1")
    assert (log.update, log.frames, log.points[-1]["update"]) == (4, 27, 4)
    card = read_card(STORED / "vlm-card-1")
    assert (card.chat.reply, card.task["SIMULATOR.TURN_ANGLE"], card.processor) == ("arrows", 30, {"image_seq_len": 4})


def under_torchrun(*keys):
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, "-m", *torchrun, "-m", "satnav_gym", *keys]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def under_srun(*keys):
    with socket.create_server(("127.0.0.1", 0)) as free:
        step = {"MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    step |= {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_STEP_NODELIST": "127.0.0.1"}
    tasks = []
    for rank in "01":
        with mock.patch.dict(os.environ, step, SLURM_PROCID=rank, SLURM_LOCALID=rank):
            tasks.append(start(*keys))
    return "".join(map(finish, tasks))


@pytest.mark.slow
@pytest.mark.parametrize("launch", [under_torchrun, under_srun])
def test_two_ranks_learn_as_one_rank_with_both_batches(cli, keys, tmp_path, launch):
    keys += ["updates=3", "passes=4", "save_every_s=0"]
    assert launch(*keys, "batch_size=2", "output_dir=two").count("on 2 x cpu") == 1
    cli(*keys, "batch_size=4", "output_dir=one")
    assert curves(tmp_path / "two")[-1]["frames"] == "12"
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=2e-5)
