"""`satnav-gym train`, and `evaluate policy=checkpoint`."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from unittest import mock

import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import safetensors.torch
import torch

from satnav_gym.baselines import CheckpointPolicy
from satnav_gym.baselines.classic.batches import Batch
from satnav_gym.baselines.classic.policy import RecurrentState
from satnav_gym.baselines.classic.ranks import under_srun
from satnav_gym.baselines.classic.validation import Validation
from satnav_gym.cli import train
from satnav_gym.compat import Env
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation import EvaluationConfig, Evaluator
from satnav_gym.trajectories import ExportedTrajectories
from tests.support.runs import ROOT, read_records, read_summary, start, wait_until

NARROW = [
    "model.image_size=24",
    "model.word_width=8",
    "model.text_width=24",
    "model.image_width=24",
    "model.state_width=24",
]
QUICK = [
    *NARROW,
    "preset=approach",
    "batch_size=2",
    "batches_per_draw=2",
    "validation_split=null",
]
DAGGER = ["dagger.rounds=3", "dagger.episodes=5", "dagger.start=0"]
STORED = ROOT / "tests/stored/checkpoint-1.safetensors"


def weights(folder):
    return safetensors.torch.load_file(folder / "checkpoint.safetensors")


def read_curves(folder):
    with (folder / "curves.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def fork(world, tmp_path):
    """Four episodes. Only the words tell left from right, and only the picture tells how far to go first."""
    world.scene("near", side_m=500, pixel_m=25)
    world.scene("far", side_m=500, pixel_m=25)
    episodes = [
        world.episode(
            [(0, 0), (0, north_m), (east_m, north_m)], episode_id=side, scene_id=scene, instruction=f"Turn {side}."
        )
        for scene, north_m in (("near", 25), ("far", 65))
        for side, east_m in (("left", -45), ("right", 45))
    ]
    config = {"DATASET": world.config(episodes)["DATASET"], "SIMULATOR": {"TURN_ANGLE": 30}}
    (tmp_path / "task.yaml").write_text(json.dumps(config))
    return "task_config=task.yaml"


@pytest.mark.parametrize(("model", "source"), [("cma", "rendered"), ("seq2seq", "rendered"), ("cma", "exported")])
@pytest.mark.slow
def test_a_model_overfits_a_few_episodes_and_its_checkpoint_solves_them(cli, tmp_path, fork, model, source):
    keys = [f"model={model}", *NARROW, fork, "updates=160", "batch_size=4", "learning_rate=0.01", "output_dir=run"]
    if source == "exported":
        cli("export", fork, "SIMULATOR.RGB_SENSOR.WIDTH=96", "SIMULATOR.RGB_SENSOR.HEIGHT=96", "output_dir=data")
        keys.append("export=data")
    cli("train", *keys)
    scoring = ["evaluate", "policy=checkpoint", "policy.path=run/checkpoint.safetensors", fork]
    cli(*scoring, "output_dir=batched")
    cli(*scoring, "output_dir=single", "batch_size=1")
    assert read_summary(tmp_path / "batched")["metrics"]["success"] == 1
    assert read_records(tmp_path / "batched") == read_records(tmp_path / "single")
    curves = read_curves(tmp_path / "run")
    assert float(curves[-1]["action_loss"]) < float(curves[0]["action_loss"]) / 10
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_validation_gives_what_evaluate_gives(cli, tmp_path):
    printed = cli(
        "train",
        *NARROW,
        "updates=2",
        "batch_size=2",
        "batches_per_draw=1",
        "validations=1",
        "output_dir=run",
        "ENVIRONMENT.MAX_EPISODE_STEPS=80",
    )
    cli("evaluate", "policy=checkpoint", "policy.path=run", "ENVIRONMENT.MAX_EPISODE_STEPS=80", "output_dir=scores")
    ndtw = read_summary(tmp_path / "scores")["metrics"]["ndtw"]
    assert float(read_curves(tmp_path / "run")[-1]["ndtw"]) == pytest.approx(ndtw, abs=1e-5) != 0
    assert "Update 2" in printed and "24 x 24 px on 150 episodes" in printed


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(cli, tmp_path):
    keys = ["train", *QUICK, *DAGGER, "updates=40"]
    cli(*keys, "output_dir=whole")
    process = start(*keys, f"output_dir={tmp_path / 'run'}", "save_every_s=0", "resume=true")
    wait_until(lambda: (tmp_path / "run/curves.csv").exists() and len(read_curves(tmp_path / "run")) > 1)
    process.kill()
    process.communicate()
    assert process.returncode == -9
    assert "from update" in cli(*keys, "output_dir=run", "resume=true")
    torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert [row["frames"] for row in read_curves(tmp_path / "run")] == [
        row["frames"] for row in read_curves(tmp_path / "whole")
    ]


def test_a_used_folder_is_only_resumed_and_only_with_its_own_settings(cli, tmp_path):
    keys = ["train", *QUICK, "output_dir=run"]
    cli(*keys, "updates=3")
    before = (tmp_path / "run/checkpoint.safetensors").read_bytes()
    for changes, words in [
        ([], "already holds a training run"),
        (
            ["resume=true", "seed=1", "model=seq2seq"],
            'architecture was "cma" and is now "seq2seq"; seed was 0 and is now 1',
        ),
        (["resume=true", "DATASET.SPLIT=example"], "there are now 2"),
        (["resume=true", "SIMULATOR.TURN_ANGLE=30"], "task settings"),
    ]:
        with pytest.raises(SystemExit, match=words):
            cli(*keys, "updates=3", *changes)
    assert (tmp_path / "run/checkpoint.safetensors").read_bytes() == before
    cli(*keys, "updates=6", "resume=true")
    assert read_curves(tmp_path / "run")[-1]["update"] == "6"
    (tmp_path / "run/resume.pt").write_bytes(b"")
    with pytest.raises(SystemExit, match="missing or damaged"):
        cli(*keys, "resume=true")


def test_resuming_refuses_another_export_of_the_same_episodes(cli):
    for name, radius_m in (("one", 10), ("other", 4)):
        cli(
            "export",
            "preset=approach",
            "limit=2",
            f"TASK.EXPERT.ARRIVAL_RADIUS.DEFAULT={radius_m}",
            f"output_dir={name}",
        )
    cli("train", *QUICK, "updates=1", "export=one", "output_dir=run")
    with pytest.raises(SystemExit, match="other settings: export was"):
        cli("train", *QUICK, "updates=2", "export=other", "output_dir=run", "resume=true")


def test_resuming_refuses_other_imagery(cli, world, fork):
    keys = ["train", *NARROW, fork, "batch_size=1", "batches_per_draw=1", "output_dir=run", "resume=true"]
    cli(*keys, "updates=1")
    assert (
        json.loads((world.folder / "run/provenance.json").read_text())["task"]["values"]["SIMULATOR"]["TURN_ANGLE"]
        == 30
    )
    world.scene("far", side_m=500, pixel_m=20)
    with pytest.raises(SystemExit, match="imagery of scene far has changed"):
        cli(*keys, "updates=2")


@pytest.mark.parametrize(
    ("sample", "words"), [("training-1", "its task settings differs"), ("training-2", "TURN_ANGLE was 15")]
)
def test_a_stored_run_resumes_on_what_it_recorded(cli, tmp_path, sample, words):
    shutil.copytree(ROOT / "tests/stored" / sample, tmp_path / "run")
    widths = [f"model.{name}_width=8" for name in ("word", "text", "image", "state")]
    keys = ["train", "model=seq2seq", f"task_config={ROOT}/tests/stored/generated-1/task.yaml", "model.image_size=16"]
    keys += [*widths, "batch_size=2", "batches_per_draw=1", "validation_split=null", "updates=3"]
    keys += ["dagger.rounds=1", "dagger.episodes=2", "output_dir=run", "resume=true"]
    with pytest.raises(SystemExit, match=words):
        cli(*keys, "SIMULATOR.TURN_ANGLE=30")
    assert "from update 2" in cli(*keys)
    assert [row["update"] for row in read_curves(tmp_path / "run")] == ["1", "2", "3"]
    assert "from update 3" in cli(*keys, "updates=4")


def test_the_step_turn_and_view_come_from_the_export(cli, tmp_path):
    made_with = {"SIMULATOR.RGB_SENSOR.HFOV": 60, "SIMULATOR.FORWARD_STEP_SIZE": 5, "SIMULATOR.TURN_ANGLE": 30}
    sizes = ["SIMULATOR.RGB_SENSOR.WIDTH=48", "SIMULATOR.RGB_SENSOR.HEIGHT=36"]
    cli("export", "preset=approach", "limit=2", *sizes, *(f"{k}={v}" for k, v in made_with.items()), "output_dir=data")
    keys = ["train", *NARROW, "export=data", "updates=1", "batch_size=1", "batches_per_draw=1"]
    cli(*keys, "output_dir=run")
    picture = {"SIMULATOR.RGB_SENSOR.WIDTH": 24, "SIMULATOR.RGB_SENSOR.HEIGHT": 18}
    assert CheckpointPolicy.task_settings({"path": tmp_path / "run"}) == made_with | picture
    with pytest.raises(SystemExit, match=r"data was made with SIMULATOR.TURN_ANGLE=30, but the task has 15"):
        cli(*keys, "SIMULATOR.TURN_ANGLE=15")
    with pytest.raises(SystemExit, match="HEADING_JITTER has no effect"):
        cli(*keys, "ENVIRONMENT.START.HEADING_JITTER=9")


@pytest.mark.parametrize("source", [[], ["export=data"]])
def test_dagger_exports_make_up_their_share_of_the_batches(cli, monkeypatch, source):
    cli("export", "preset=approach", "limit=3", "output_dir=data")
    cli("evaluate", "preset=approach", "policy=random", "limit=6", "output_dir=flown")
    cli("export", "from_run=flown", "output_dir=labelled")
    seen, of = [], Batch.of
    monkeypatch.setattr(Batch, "of", lambda each, device: seen.extend(each) or of(each, device))
    cli("train", *QUICK, *source, "dagger.exports=[labelled]", "dagger.share=0.25", "updates=6", "output_dir=run")
    labelled = ExportedTrajectories("labelled")
    truths = [labelled.labels(index) for index in range(len(labelled))]
    found = [
        any(
            (each.taken.tolist(), each.expert_actions.tolist())
            == (truth.taken[:length], truth.expert_actions()[:length])
            for truth in truths
        )
        for each in seen
        if (length := len(each.taken)) and each.taken.tolist() != each.expert_actions.tolist()
    ]
    assert (len(seen), found) == (12, [True] * 3)


@pytest.mark.parametrize(
    "keys",
    [
        ["DATASET.DATA_PATH=release", "DATASET.SPLIT=train"],
        ["DATASET.DATA_PATH=release/episodes/train/all_episodes.json"],
    ],
)
def test_the_official_release_is_validated_on_its_val_seen(cli, world, monkeypatch, keys):
    world.scene()
    for name in ("train", "eval/val_seen", "eval/val_unseen"):
        (world.folder / "release/episodes" / name).mkdir(parents=True)
        world.dataset([world.episode(instruction=name)], f"release/episodes/{name}/all_episodes.json")
    seen, begin = set(), RecurrentState.begin
    monkeypatch.setattr(RecurrentState, "begin", lambda self, slot, text: seen.add(text) or begin(self, slot, text))
    keys = [
        "train",
        *NARROW,
        *keys,
        "DATASET.SCENES_DIR=.",
        "ENVIRONMENT.MAX_EPISODE_STEPS=12",
        "updates=1",
        "batch_size=1",
    ]
    assert "success" in cli(*keys, "output_dir=auto") and seen == {"eval/val_seen"}
    cli(*keys, "validation_split=val_unseen", "output_dir=named")
    assert seen == {"eval/val_seen", "eval/val_unseen"}


def test_a_tasks_picture_is_scaled_to_the_model_unless_the_command_sets_it(cli, tmp_path):
    (tmp_path / "wide.yaml").write_text(
        "DATASET: {WARN_IF_BUNDLED: false}\nSIMULATOR: {RGB_SENSOR: {WIDTH: 640, HEIGHT: 480}}"
    )
    keys = ["train", *NARROW, "task_config=wide.yaml", "updates=1", "batch_size=1", "validation_split=null"]
    assert "at 24 x 18 px" in cli(*keys, "output_dir=scaled")
    assert "at 20 x 16 px" in cli(
        *keys, "SIMULATOR.RGB_SENSOR.WIDTH=20", "SIMULATOR.RGB_SENSOR.HEIGHT=16", "output_dir=set"
    )


def test_a_launchers_leftover_variables_lose_no_run(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    cli("train", *QUICK, "updates=1", "output_dir=run")
    assert (tmp_path / "run/checkpoint.safetensors").exists()
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(SystemExit, match="no MASTER_ADDR"):
        cli("train", *QUICK)


@pytest.mark.slow
def test_minutes_replace_updates(cli, tmp_path):
    cli("train", *QUICK, "updates=1", "minutes=0.03", "output_dir=run")
    assert float(read_curves(tmp_path / "run")[-1]["minutes"]) >= 0.03


@pytest.mark.slow
def test_two_ranks_train_one_model_on_different_episodes(cli, tmp_path):
    keys = ["train", *QUICK[:-1], "validation_split=approach", "validation_episodes=3", "validations=1", "updates=12"]
    keys += [*DAGGER, "dagger.start=0.4"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", *torchrun, "-m", "satnav_gym", *keys, "output_dir=two"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("on 2 x cpu") == 1
    cli(*keys, "output_dir=one")
    first = [read_curves(tmp_path / name)[0] for name in ("one", "two")]
    assert int(first[1]["frames"]) > int(first[0]["frames"])
    # The first rank has the episodes of a run on its own, so only the second's gradients can make these differ.
    assert first[0]["action_loss"] != first[1]["action_loss"]
    log = json.loads(torch.load(tmp_path / "two/resume.pt", weights_only=True)["log"])
    assert len({seed for seed, _ in log["flights"]}) == 5 * log["dagger_rounds"] == 15
    assert read_curves(tmp_path / "two")[-1]["success"]


def test_srun_gives_each_task_its_rank_and_gpu(monkeypatch):
    slurm = {"SLURM_NTASKS": "6", "SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_NODEID": "1", "SLURM_JOB_ID": "9"}
    step = {"SLURM_STEP_NUM_TASKS": "6", "SLURM_STEP_NODELIST": "gpu[08-09]", "SLURM_STEP_TASKS_PER_NODE": "4,2"}

    def seen(variables, gpus=4):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        with mock.patch.dict(os.environ, variables), under_srun():
            return [os.environ.get(name) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR")]

    assert seen(slurm | step) == ["5", "6", "1", "gpu08"]
    assert seen(slurm | step | {"MASTER_ADDR": "head"}, gpus=1) == ["5", "6", "0", "head"]
    assert seen(slurm) == seen(slurm | step | {"SLURM_PTY_PORT": "1"}) == [None] * 4
    assert seen(slurm | step | {"WORLD_SIZE": "1"}) == [None, "1", None, None]


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [(0, 0), (0, 1)])
def test_the_tasks_of_srun_train_one_model_or_are_refused(tmp_path, monkeypatch, seeds):
    with socket.create_server(("127.0.0.1", 0)) as free:
        variables = {"MASTER_PORT": free.getsockname()[1], "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    variables |= {"SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_TASKS_PER_NODE": 2, "SLURM_STEP_NODELIST": "127.0.0.[1-2]"}
    tasks = []
    for rank, seed in enumerate(seeds):
        for name, value in (variables | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}).items():
            monkeypatch.setenv(name, str(value))
        tasks.append(start("train", *QUICK, "updates=2", f"seed={seed}", f"output_dir={tmp_path}"))
    printed = ["".join(task.communicate(timeout=300)) for task in tasks]
    if seeds == (0, 0):
        assert [task.returncode for task in tasks] == [0, 0] and "on 2 x cpu" in printed[0], printed
        assert (tmp_path / "checkpoint.safetensors").exists()
    else:
        assert all("rank 1 has other settings than rank 0: seed was 0 and is now 1" in each for each in printed), (
            printed
        )


def test_the_command_returns_its_last_validations_success_to_a_sweeper(cli, tmp_path, monkeypatch):
    scores, run = [], train.run
    monkeypatch.setattr(train, "run", lambda job: scores.append(run(job)))
    monkeypatch.setattr(Validation, "score", lambda self, agent: {"success": 0.75, "spl": 0.5, "ndtw": 0.25})
    cli("train", *QUICK, "updates=1", "validation_split=approach", "output_dir=validated")
    cli("train", *QUICK, "updates=1", "output_dir=plain")
    assert scores == [0.75, pytest.approx(float(read_curves(tmp_path / "plain")[-1]["accuracy"]), abs=1e-5)]


@pytest.mark.slow
def test_a_pretrained_resnet_stays_frozen_and_travels_in_the_checkpoint(cli, tmp_path):
    pytest.importorskip("transformers")
    from transformers import ResNetConfig, ResNetForImageClassification

    pretrained = ResNetForImageClassification(ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]))
    pretrained.save_pretrained(tmp_path / "resnet")
    cli("train", "size=full", *QUICK, f"model.backbone={tmp_path / 'resnet'}", "updates=4", "output_dir=run")
    shutil.rmtree(tmp_path / "resnet")
    for name, tensor in pretrained.resnet.state_dict().items():
        assert torch.equal(weights(tmp_path / "run")[f"image_encoder.resnet.{name}"], tensor), name
    assert str(tmp_path).encode() not in (tmp_path / "run/checkpoint.safetensors").read_bytes()
    assert "Status: complete." in cli("evaluate", "policy=checkpoint", "policy.path=run", "limit=2", "max_steps=3")


def test_dagger_may_follow_an_export(cli, tmp_path):
    cli("export", "preset=approach", "limit=3", "output_dir=data")
    cli("train", *QUICK, *DAGGER, "export=data", "updates=6", "output_dir=run")
    assert len(json.loads(torch.load(tmp_path / "run/resume.pt", weights_only=True)["log"])["flights"]) == 15
    with pytest.raises(SystemExit, match="beside export= it needs task_config="):
        cli("train", *DAGGER, "export=data")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (["model=cnn"], "cma.*seq2seq"),
        (["model.state_width=20"], "multiple of 8.*state_width"),
        (["+dagger.round=2"], "unknown field `round`"),
        (["updates=0"], "updates cannot be 0"),
        (["device=gpu"], "device cannot be 'gpu'"),
        (["export=nowhere"], "no annotations.json"),
        (["model.backbone=./nowhere"], "cannot load a ResNet"),
        (["ENVIRONMENT.EPISODE_ORDER=file"], "has no effect"),
        (["resume=true"], "needs output_dir"),
        (["validation_split=val"], "cannot validate on val"),
        (
            [
                f"task_config={ROOT}/tests/stored/generated-1/task.yaml",
                f"DATASET.DATA_PATH={ROOT}/tests/stored/generated-1/episodes/train.json",
                "validation_split=test",
            ],
            "needs a DATASET.DATA_PATH that holds",
        ),
        ([*QUICK, "learning_rate=1e6", "updates=99"], "diverged"),
    ],
)
def test_mistakes_in_training_are_named(cli, keys, words):
    with pytest.raises(SystemExit, match=words):
        cli("train", *keys)


def test_a_checkpoint_stored_in_format_1_acts_as_it_did_with_its_own_camera_and_turns(cli, tmp_path, fork):
    config = json.loads((tmp_path / "task.yaml").read_text())
    data = [f"DATASET.{key}={value}" for key, value in config["DATASET"].items()]
    cli("evaluate", "policy=checkpoint", f"policy.path='{STORED}'", *data, "output_dir=run")
    assert read_summary(tmp_path / "run")["metrics"]["success"] == 1


@pytest.mark.parametrize(
    "keys",
    [["SIMULATOR.RGB_SENSOR.WIDTH=448"], ["preset=small_rl"], ["task_config=wide.yaml"], ["SIMULATOR.TURN_ANGLE=15"]],
)
def test_a_setting_that_conflicts_with_the_checkpoint_is_an_error(cli, tmp_path, keys):
    (tmp_path / "wide.yaml").write_text("DATASET: {WARN_IF_BUNDLED: false}\nSIMULATOR: {RGB_SENSOR: {WIDTH: 448}}")
    with pytest.raises(SystemExit, match=r"trained with SIMULATOR\.(RGB_SENSOR\.WIDTH=24|TURN_ANGLE=30)"):
        cli("evaluate", "policy=checkpoint", f"policy.path='{STORED}'", *keys, "output_dir=run")
    assert not (tmp_path / "run").exists()


def test_the_evaluator_refuses_a_conflict_too(tmp_path):
    with pytest.raises(ConfigError, match=r"WIDTH=24.*but the task has 448"):
        Evaluator(Env(None), CheckpointPolicy(STORED), EvaluationConfig(tmp_path, "train", "stored")).run()


def test_a_bad_checkpoint_is_named(cli, tmp_path):
    (tmp_path / "cut").write_bytes(STORED.read_bytes()[:-9])
    (tmp_path / "later").write_bytes(STORED.read_bytes().replace(b'version\\":1', b'version\\":2'))
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "other")
    for name, words in {
        "cut": "damaged",
        "other": "not a checkpoint",
        "later": "later release",
        "none": "no such",
    }.items():
        with pytest.raises(SystemExit, match=words):
            cli("evaluate", "policy=checkpoint", f"policy.path={name}")
    with pytest.raises(SystemExit, match=r"policy\.path"):
        cli("evaluate", "policy=checkpoint")
