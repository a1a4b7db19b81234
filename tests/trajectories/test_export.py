import io
import json
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from satnav_gym.config import read_config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.errors import MissingFileError, OutputError, SatNavError
from satnav_gym.evaluation.plan import episode_seed
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import Export, ExportedTrajectories, RenderedTrajectories, export_settings, layout, writer
from satnav_gym.trajectories.conversations import refresh_conversations
from tests.support.pictures import psnr
from tests.support.runs import ROOT, read_tree
from tests.trajectories.conftest import CAMERA


def test_the_files_are_the_envs_frames_and_the_experts_actions(world, episodes, make):
    config = world.config(episodes, SIMULATOR=CAMERA)
    config["DATASET"]["EPISODES_ALLOWED"] = ["e3"]
    Export(config, folder := world.folder / "out").run()
    env = make(config=config, image_size=96)
    frames, actions = [env.reset()[0]["rgb"]], [-1]
    while actions[-1]:
        actions.append(env.expert_action())
        frames.append(env.step(actions[-1])[0]["rgb"])

    video = "images/other_satnav_000003"
    item = {
        "id": 3,
        "trajectory_id": "3",
        "steps": len(actions) - 1,
        "video": video,
        "instructions": ["Fly on."],
        "actions": actions,
    }
    assert json.loads((folder / "annotations.json").read_text()) == [item]
    assert json.loads((folder / "summary.json").read_text()) == item | {"scene_id": "other", "episode_id": "e3"}
    paths = sorted((folder / video / "rgb").iterdir())
    assert [path.name for path in paths] == [f"{n + 1:03d}.jpg" for n in range(len(actions))]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(frame).save(by_pillow := io.BytesIO(), "JPEG", quality=75, subsampling="4:2:0")
        with Image.open(path) as ours, Image.open(by_pillow) as expected:
            assert (ours.quantization, JpegImagePlugin.get_sampling(ours)) == (expected.quantization, 2)
            assert psnr(np.array(ours, float), frame) == pytest.approx(psnr(np.array(expected, float), frame), abs=0.3)


def test_episodes_go_scene_by_scene_after_an_estimate_that_is_near(export, world, written):
    estimates = []
    export(on_estimate=lambda count, size: estimates.append((count, size, len(written))))
    assert [name.partition("_")[0] for name in written] == ["other"] * 2 + ["town"] * 3
    used = sum(-(-path.stat().st_size // 4096) * 4096 for path in (world.folder / "out").rglob("*.jpg"))
    assert estimates == [(5, pytest.approx(used, rel=0.3), 0)]


def test_an_export_that_cannot_fit_is_refused(export, monkeypatch, written):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(0, 0, 1000))
    with pytest.raises(OutputError, match="needs about"):
        export()
    assert not written


def test_what_the_expert_cannot_finish_is_left_out_with_the_reason(export, world):
    routes = [
        [(0, 0), (0, 50)],
        [(240, 0), (0, 0)],
        [(0, 0), (0, 240)],
        [(0, 0), (0, 12), (0, 0)],
        [(0, 0), (0, 150)] * 30,
    ]
    episodes = [world.episode(route, episode_id=n) for n, route in enumerate(routes)]
    outcome = export(episodes=[*episodes, world.episode(episode_id=5, goals=[world.at(0, 100, 90)])])
    reasons = [
        "start is not navigable",
        "edge of the imagery",
        "never goes twice",
        "runs out of its 500",
        "stops 41.2 m from",
    ]
    assert [reason in item["reason"] for reason, item in zip(reasons, outcome.left_out, strict=True)] == [True] * 5
    assert json.loads((world.folder / "out/left_out.json").read_text()) == outcome.left_out
    assert [path.name for path in (world.folder / "out/images").iterdir()] == ["town_satnav_000000"]


def test_ranks_make_the_same_export_and_the_last_writes_the_annotations(export, world):
    export("whole")
    assert [export(selection=(0, None, rank, 3)).is_complete for rank in (2, 0, 1)] == [False, False, True]
    assert read_tree(world.folder / "out") == read_tree(world.folder / "whole")


@pytest.mark.parametrize(
    "theirs", ["annotations.json", "summary.json", "run.json", "images/town_satnav_000000/rgb/001.jpg"]
)
@pytest.mark.parametrize("resume", [False, True])
def test_files_that_are_not_ours_are_never_replaced(export, world, theirs, resume):
    (path := world.folder / "out" / theirs).parent.mkdir(parents=True)
    path.write_text("precious")
    with pytest.raises(OutputError):
        export(resume=resume)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("scene_id", ["../../town", "/tmp/town.tif", "..\\..\\town", "..", "town\0"])
def test_no_id_puts_a_file_outside_the_folder(export, world, scene_id):
    shutil.copy(world.folder / "town.tif", world.folder / "...tif")
    world.dataset([])
    before = set(world.folder.rglob("*"))
    try:
        assert (
            export("a/b/out", [world.episode(scene_id=scene_id, episode_id="../../../x", trajectory_id="/x")]).exported
            == 1
        )
    except SatNavError:
        assert "\0" in scene_id
    new_files = {path for path in set(world.folder.rglob("*")) - before if path.is_file()}
    assert all(path.is_relative_to(world.folder / "a/b/out") for path in new_files)


def test_both_readers_give_each_frame_with_the_next_action(export, world, episodes, closing, make):
    export()
    config = world.config(episodes, SIMULATOR=CAMERA)
    rendered, env = closing(RenderedTrajectories(config)), make(config=config, image_size=96)
    for exported, live in zip(ExportedTrajectories(world.folder / "out"), rendered, strict=True):
        assert (exported.id, exported.instruction, exported.actions.tolist()) == (
            live.id,
            "Fly on.",
            live.actions.tolist(),
        )
        assert psnr(exported.frames, live.frames.astype(float)) > 30
        observation = env.reset(options={"episode": live.id})[0]
        for frame, action in zip(live.frames, live.actions, strict=True):
            assert np.array_equal(frame, observation["rgb"]) and action == env.expert_action()
            observation = env.step(action)[0]
    assert np.array_equal(closing(pickle.loads(pickle.dumps(rendered)))[-1].frames, rendered[4:][0].frames)


def test_wordings_of_one_route_are_drawn_once_and_each_gets_the_frames(export, world, monkeypatch):
    wordings = [world.episode(episode_id=n, instruction=f"Wording {n}.", heading=90 * (n == 2)) for n in range(3)]
    encoded, encode = [], layout.encode
    monkeypatch.setattr(layout, "encode", lambda frame: encoded.append(1) or encode(frame))
    export(episodes=wordings, on_estimate=lambda *_: encoded.clear())
    first, second, turned = ExportedTrajectories(world.folder / "out")
    assert len(encoded) == len(first.actions) + len(turned.actions)
    assert np.array_equal(first.frames, second.frames) and second.instruction == "Wording 1."
    assert not np.array_equal(first.frames[0], turned.frames[0])


def test_threads_write_the_same_files(export, world, episodes, monkeypatch):
    for cores in (1, 2):
        monkeypatch.setattr(writer, "available_cores", lambda cores=cores: cores)
        export(f"on{cores}", episodes[:2], {"RGB_SENSOR": {"WIDTH": 224, "HEIGHT": 224}})
    assert read_tree(world.folder / "on1") == read_tree(world.folder / "on2")


def test_jitter_varies_the_starts_as_the_seed_says(world, episodes, closing):
    config = world.config(episodes[:1], SIMULATOR=CAMERA, ENVIRONMENT={"START": {"HEADING_JITTER": 180}})
    runner, (episode,) = closing(EpisodeRunner(read_config(config), world.folder)), SatNavDataset(config)
    found = []
    for base_seed in (0, 1):
        Export(config, world.folder / f"out{base_seed}", base_seed=base_seed).run()
        (exported,) = ExportedTrajectories(world.folder / f"out{base_seed}")
        found.append(runner.expert_actions(episode, episode_seed(episode.episode_key, base_seed)))
        assert exported.actions.tolist() == found[-1] != runner.expert_actions(episode)
        assert psnr(exported.frames, closing(RenderedTrajectories(config, base_seed=base_seed))[0].frames / 1) > 30
    assert found[0] != found[1]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (["ENVIRONMENT.WORLD_SIZE=2"], "WORLD_SIZE has no effect here.*ranks="),
        (["TASK.REWARD.STEP_PENALTY=1"], "STEP_PENALTY has no effect"),
        (["base_seed=5"], "base_seed has no effect"),
        (["chat=arrows"], "chat has no effect here: add format="),
        (["format=alpaca"], "format cannot be 'alpaca'"),
        (["from_run=nowhere"], "holds no results"),
        (["from_run=nowhere", "ENVIRONMENT.START.HEADING_JITTER=9"], "HEADING_JITTER has no effect"),
    ],
)
def test_a_key_that_would_be_ignored_or_is_wrong_is_refused(cli, tmp_path, keys, words):
    with pytest.raises(SystemExit, match=words):
        cli("export", *keys, "output_dir=data")
    assert not (tmp_path / "data").exists()


def test_the_readers_say_what_they_cannot_give(export, world):
    with pytest.raises(MissingFileError, match="resume"):
        ExportedTrajectories(world.folder)
    with pytest.warns(UserWarning, match="cannot finish 1"):
        assert len(RenderedTrajectories(world.config([world.episode(altitude_m=900)]))) == 0


def test_a_stored_dagger_export_with_its_provenance_still_opens(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/export-2", tmp_path / "out")
    export, rows = ExportedTrajectories(folder), (folder / "conversations.jsonl").read_text().splitlines()
    assert (export[0].frames.shape, export.labels(0).taken) == ((3, 8, 8, 3), [3, 3, 1])
    assert export[0].actions.tolist() == [1, 2, 2] and export_settings(folder)["SIMULATOR.TURN_ANGLE"] == 30
    assert layout.read_receipt(next(folder.glob("images/*"))).expert_plans == export.labels(0).expert_plans
    refresh_conversations(folder)
    assert json.loads((folder / "conversations.jsonl").read_text())["completion"] == json.loads(*rows)["completion"]


def test_an_export_stored_in_format_1_still_opens():
    (trajectory,) = ExportedTrajectories(ROOT / "tests/stored/export-1")
    assert (trajectory.frames.shape, trajectory.actions.tolist()) == ((3, 16, 16, 3), [1, 1, 0])
