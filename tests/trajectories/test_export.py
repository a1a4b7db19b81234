import errno
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import MissingFileError, OutputError, SatNavError
from satnav_gym.trajectories import Export, ExportedTrajectories, RenderedTrajectories, layout
from tests.support.pictures import psnr
from tests.support.runs import ROOT, read_tree
from tests.support.world import noise

CAMERA = {"RGB_SENSOR": {"WIDTH": 96, "HEIGHT": 96}}


@pytest.fixture
def episodes(world):
    for name in ("town", "other"):
        world.scene(name, pixels=noise(500, 500, len(name), blur=4))
    return [
        world.episode(episode_id=f"e{n}", trajectory_id=n, heading=30 * n, scene_id="other" if n % 2 else "town")
        for n in range(5)
    ]


@pytest.fixture
def export(world, episodes):
    def run(name="out", episodes=episodes, simulator=CAMERA, selection=(), resume=False, **callbacks):
        config = world.config(episodes, SIMULATOR=simulator)
        return Export(config, world.folder / name, Selection(*selection), resume).run(**callbacks)

    return run


@pytest.fixture
def written(monkeypatch):
    names, write = [], layout.write_episode
    monkeypatch.setattr(
        layout, "write_episode", lambda target, *rest: names.append(target.name) or write(target, *rest)
    )
    return names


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


def test_resuming_redoes_exactly_what_changed_or_was_damaged(export, world, episodes, written):
    export()
    with pytest.raises(OutputError, match="resume=true"):
        export()

    def redone(**changes):
        written.clear()
        export(resume=True, **changes)
        export("fresh", **changes)
        assert read_tree(world.folder / "out") == read_tree(world.folder / "fresh")
        shutil.rmtree(world.folder / "fresh")
        return sorted(int(name[-1]) for name in written[:-5])

    assert redone() == []
    (world.folder / "out/images/town_satnav_000002/rgb/004.jpg").unlink()
    (world.folder / "out/images/town_satnav_000004/rgb/002.jpg").write_bytes(b"")
    assert redone() == [2, 4]
    episodes[1]["start_rotation"] = 7
    assert redone() == [1]
    world.scene("other", side_m=500)
    assert redone() == [1, 3]
    assert redone(simulator=CAMERA | {"TURN_ANGLE": 10}) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("writes_that_fit", [0, 5, 11, 40])
def test_a_full_disk_leaves_only_whole_episodes_and_resumes(export, world, monkeypatch, writes_that_fit):
    export("whole")
    expected, write_bytes, writes = (read_tree(world.folder / "whole"), Path.write_bytes, iter(range(writes_that_fit)))

    def write_until_full(path, data):
        if next(writes, None) is None:
            write_bytes(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", write_until_full)
        export()
    found = read_tree(world.folder / "out")
    videos = {name.split("/")[1] for name in found}
    assert found == {name: data for name, data in expected.items() if videos & set(name.split("/"))}
    export(resume=True)
    assert read_tree(world.folder / "out") == expected


def test_an_export_may_grow_but_is_never_shrunk_or_replaced_by_another_split(export, world, episodes):
    export(selection=(1, 2))
    assert export(selection=(0, 4), resume=True).exported == 4
    before = read_tree(world.folder / "out")
    for selection, resume in [((3, 2), True), ((4, 1, 0, 2), False), ((99,), True)]:
        with pytest.raises(SatNavError, match="offset and limit"):
            export(selection=selection, resume=resume)
    config = world.config(episodes, SIMULATOR=CAMERA)
    config["DATASET"]["SPLIT"] = "other"
    with pytest.raises(OutputError, match="export of test, not other"):
        Export(config, world.folder / "out", resume=True).run()
    assert read_tree(world.folder / "out") == before


def test_ranks_make_the_same_export_and_the_last_writes_the_annotations(export, world):
    export("whole")
    assert [export(selection=(0, None, rank, 3)).is_complete for rank in (2, 0, 1)] == [False, False, True]
    assert read_tree(world.folder / "out") == read_tree(world.folder / "whole")


@pytest.mark.parametrize("theirs", ["annotations.json", "summary.json", "images/town_satnav_000000/rgb/001.jpg"])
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


def test_the_readers_say_what_they_cannot_give(export, world):
    with pytest.raises(MissingFileError, match="resume"):
        ExportedTrajectories(world.folder)
    with pytest.warns(UserWarning, match="cannot finish 1"):
        assert len(RenderedTrajectories(world.config([world.episode(altitude_m=900)]))) == 0


def test_an_export_stored_in_format_1_still_opens():
    (trajectory,) = ExportedTrajectories(ROOT / "tests/stored/export-1")
    assert (trajectory.frames.shape, trajectory.actions.tolist()) == ((3, 16, 16, 3), [1, 1, 0])
