"""A resume adds to an export or is refused. It never loses what is there."""

import copy
import errno
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from satnav_gym._runtime.files import exclusively
from satnav_gym.config import read_config
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ExpertError, OutputError, SatNavError, SceneError
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import Export, ExportedTrajectories, export_settings, layout
from tests.support.runs import ROOT, SMALL, read_tree
from tests.support.world import World, noise
from tests.trajectories.conftest import CAMERA

SETTINGS = {
    "SIMULATOR.TURN_ANGLE": 30,
    "SIMULATOR.FORWARD_STEP_SIZE": 7,
    "SIMULATOR.RGB_SENSOR.WIDTH": 24,
    "SIMULATOR.RGB_SENSOR.HFOV": 60,
    "SIMULATOR.CACHE_MB": 50,
    "SIMULATOR.PREPARED_DIR": "elsewhere",
    "ENVIRONMENT.MAX_EPISODE_STEPS": 3,
    "ENVIRONMENT.EPISODE_ORDER": "file",
    "ENVIRONMENT.START.POSITION_JITTER": 9,
    "TASK.EXPERT.ARRIVAL_RADIUS": 4,
    "TASK.SUCCESS_DISTANCE": 1,
    "TASK.MEASUREMENTS": ["NDTW"],
    "DATASET.SPLIT": "other",
    "DATASET.CONTENT_SCENES": ["town"],
    "DATASET.EPISODES_ALLOWED": ["e0", "e3"],
}
EPISODE_EDITS = {
    "turned": lambda episodes, n: episodes[n].update(start_rotation=200),
    "reworded": lambda episodes, n: episodes[n].update(instruction="Go."),
    "renamed": lambda episodes, n: episodes[n].update(episode_id="new"),
    "regrouped": lambda episodes, n: episodes[n].update(trajectory_id="new"),
    "moved": lambda episodes, n: episodes[n].update(scene_id="town" if n % 2 else "other"),
    "removed": lambda episodes, n: episodes.pop(n),
    "inserted": lambda episodes, n: episodes.insert(n, episodes[0] | {"episode_id": "new"}),
    "reversed": lambda episodes, n: episodes.reverse(),
}
CHANGES = [
    *(("setting", key) for key in SETTINGS),
    *(("episodes", name) for name in EPISODE_EDITS),
    *(("scene", name) for name in ("repainted", "copied")),
    *(("selection", window) for window in [(0, 2), (1, 3), (0, None)]),
    ("seed", 1),
]
HARMLESS = {
    "SIMULATOR.CACHE_MB",
    "SIMULATOR.PREPARED_DIR",
    "ENVIRONMENT.EPISODE_ORDER",
    "TASK.MEASUREMENTS",
    "copied",
    (0, None),
}


@pytest.mark.parametrize(("kind", "change"), CHANGES, ids=str)
@settings(max_examples=4)
@given(index=st.integers(0, 3), lost=st.sampled_from(["", "provenance.json", "images/other_satnav_000001"]))
def test_after_any_one_change_a_resume_is_refused_or_equals_a_fresh_export(tmp_path, kind, change, index, lost):
    world = World(folder := Path(tempfile.mkdtemp(dir=tmp_path)))
    for name in ("town", "other"):
        world.scene(name, pixel_m=8)
    episodes = [
        world.episode([(0, 0), (n, 35)], episode_id=f"e{n}", scene_id="other" if n % 2 else "town") for n in range(4)
    ]
    jitter = {"ENVIRONMENT.START.HEADING_JITTER": 90} if kind == "seed" else {}
    Export(read_config(world.config(episodes), jitter), folder / "out", Selection(0, 3)).run()
    if lost:
        (shutil.rmtree if "/" in lost else os.remove)(folder / "out" / lost)
    before, episodes = read_tree(folder / "out"), copy.deepcopy(episodes)

    if kind == "episodes":
        EPISODE_EDITS[change](episodes, index)
    elif change == "repainted":
        world.scene("other" if index % 2 else "town", noise(50, 50, seed=7), pixel_m=8)
    elif change == "copied":
        os.utime(folder / "town.tif", (1, 1))
    config = read_config(world.config(episodes), {change: SETTINGS[change]} if kind == "setting" else jitter)
    keys = {"selection": Selection(*change if kind == "selection" else (0, 3)), "base_seed": int(kind == "seed")}
    try:
        Export(config, folder / "out", resume=True, **keys).run()
    except SatNavError:
        assert read_tree(folder / "out") == before and change not in HARMLESS
    else:
        Export(config, folder / "fresh", **keys).run()
        after = read_tree(folder / "out")
        assert after == read_tree(folder / "fresh")
        assert all(after[name] == data for name, data in before.items() if name.startswith("images/"))


def test_a_refusal_says_what_differs(export, world, episodes):
    export()
    with pytest.raises(OutputError, match="resume=true"):
        export()
    with pytest.raises(OutputError, match=r"SIMULATOR.TURN_ANGLE was 15.0 and is now 10.0"):
        export(resume=True, simulator=CAMERA | {"TURN_ANGLE": 10})
    with pytest.raises(OutputError, match=r"2 episode.* drop .*other_satnav_000003.*offset and limit"):
        export(resume=True, episodes=episodes[:3])
    with pytest.raises(OutputError, match=r"1 episode.* another instruction.*town_satnav_000000"):
        export(resume=True, episodes=[episodes[0] | {"instruction": "Go."}, *episodes[1:]])
    world.scene("other", side_m=500)
    with pytest.raises(OutputError, match="imagery of scene other has changed"):
        export(resume=True)


DAMAGES = {
    "gone": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "binary": lambda path: path.write_bytes(b"\xff\0" * 9),
    "another shape": lambda path: path.write_bytes(b'{"split": 1}'),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_costs_at_most_its_own_episode(export, world, written, damage):
    export()
    folder = world.folder / "out"
    (folder / "images/town_satnav_000002/rgb/depth.png").write_text("the user's")
    expected = read_tree(folder)
    for name in ("images/town_satnav_000002/receipt.json", "images/town_satnav_000002/rgb/004.jpg", *expected):
        if (name.startswith("images/town_satnav_000002/r") and name[-7:] in ("pt.json", "004.jpg")) or "/" not in name:
            written.clear()
            DAMAGES[damage](folder / name)
            export(resume=True)
            assert (read_tree(folder), written) == (expected, ["town_satnav_000002"] * ("/" in name)), name


def test_a_receipt_with_one_wrong_character_is_damaged(export, world):
    export()
    expected, receipt = read_tree(world.folder / "out"), world.folder / "out/images/town_satnav_000000/receipt.json"
    for old, new in ((b"[1,", b"[2,"), (b'"test"', b'"tost"'), (b"checksum", b"checksun")):
        assert old in receipt.read_bytes()
        receipt.write_bytes(receipt.read_bytes().replace(old, new))
        export(resume=True)
        assert read_tree(world.folder / "out") == expected


@pytest.mark.parametrize("has_errors", [False, True])
def test_annotations_that_were_edited_are_not_replaced(export, world, broken_scene, has_errors):
    if not has_errors:
        broken_scene()
    assert bool(export().errors) == has_errors
    path = world.folder / "out/annotations.json"
    written = path.read_text()
    for edited in (written.replace("Fly on.", "Go ahead."), json.dumps(json.loads(written)[1:])):
        path.write_text(edited)
        with pytest.raises(OutputError, match="has been edited"):
            export(resume=True)
        assert path.read_text() == edited


def test_an_export_of_nothing_is_an_error_and_leaves_the_folder_free(world, episodes, export):
    config = world.config(episodes, ENVIRONMENT={"MAX_EPISODE_STEPS": 3})
    with pytest.raises(ExpertError, match=r"none of the 5 episodes.*runs out of its 3 steps"):
        Export(config, world.folder / "out").run()
    assert not (world.folder / "out/annotations.json").exists()
    assert export().exported == 5


@pytest.mark.parametrize("resume", [False, True])
def test_ranks_that_disagree_are_refused(export, world, episodes, resume):
    export(selection=(0, 4, 0, 2))
    before = read_tree(world.folder / "out")
    for changes, words in [
        ({"selection": (0, 4, 1, 2), "simulator": CAMERA | {"TURN_ANGLE": 30}}, "TURN_ANGLE was 15"),
        ({"selection": (0, 5, 1, 2)}, "have 4 episodes, and this one has 5"),
        (
            {"selection": (0, 4, 1, 2), "episodes": [episodes[0] | {"start_rotation": 1}, *episodes[1:]]},
            "other episodes",
        ),
        ({"selection": (0, 4, 2, 3)}, "have world_size=2, and this one has 3"),
    ]:
        with pytest.raises(OutputError, match=words):
            export(resume=resume, **changes)
    with exclusively(world.folder / "out/.lock-1"), pytest.raises(OutputError, match="have world_size=2"):
        export(resume=True)
    assert read_tree(world.folder / "out") == before
    assert export(resume=True).exported == 5


@pytest.fixture
def broken_scene(monkeypatch):
    """Until it is undone, rendering the scene `other` fails."""
    frames = EpisodeRunner.frames

    def failing(self, episode, *arguments):
        if episode.scene_id == "other":
            raise SceneError("/home/me/other.tif: cannot be read")
        return frames(self, episode, *arguments)

    monkeypatch.setattr(EpisodeRunner, "frames", failing)
    return lambda: monkeypatch.setattr(EpisodeRunner, "frames", frames)


def test_episodes_with_errors_are_listed_and_a_resume_of_their_rank_adds_them(export, world, broken_scene):
    first, last = (export(selection=(0, None, rank, 2)) for rank in (0, 1))
    assert (first.is_complete, last.exported) == (False, 3)
    assert (
        first.errors
        == last.errors
        == dict.fromkeys(["test::other::e1", "test::other::e3"], "SceneError: other.tif: cannot be read")
    )
    assert ExportedTrajectories(world.folder / "out").ids == [0, 2, 4]
    assert [item["id"] for item in json.loads((world.folder / "out/left_out.json").read_text())] == [1, 3]
    broken_scene()
    world.scene("other", side_m=500)  # as when the file is fetched again
    assert export(selection=(0, None, 0, 2), resume=True)[:] == (5, [], True, {})
    export("fresh")
    assert read_tree(world.folder / "out") == read_tree(world.folder / "fresh")


def test_the_command_fails_after_writing_what_it_has(cli, world, episodes, broken_scene):
    data = [f"DATASET.{key}={value}" for key, value in world.config(episodes)["DATASET"].items()]
    with pytest.raises(SystemExit, match=r"2 episode\(s\) ended in errors"):
        cli("export", *data, *SMALL, "output_dir=out")
    assert len(ExportedTrajectories(world.folder / "out")) == 3


@pytest.mark.parametrize("writes_that_fit", [0, 5, 11, 40])
def test_a_full_disk_leaves_only_whole_episodes_and_resumes(export, world, monkeypatch, writes_that_fit):
    export("whole")
    expected, write, writes = read_tree(world.folder / "whole"), layout._write_file, iter(range(writes_that_fit))

    def write_until_full(path, data):
        if next(writes, None) is None:
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(layout, "_write_file", write_until_full)
        export()
    assert not list(world.folder.glob("out/.partial*")) and not (world.folder / "out/annotations.json").exists()
    for video in world.folder.glob("out/images/*"):
        assert read_tree(video) == read_tree(world.folder / "whole/images" / video.name)
    export(resume=True)
    assert read_tree(world.folder / "out") == expected


@pytest.mark.parametrize("date", [1e9, 2e9], ids=["as recorded", "copied"])
def test_an_export_of_the_first_release_resumes_on_what_it_recorded(tmp_path, written, date):
    shutil.copytree(ROOT / "tests/stored/generated-1", tmp_path / "data")
    folder = shutil.copytree(ROOT / "tests/stored/export-1-of-generated", tmp_path / "out")
    sizes = {"SIMULATOR.RGB_SENSOR.WIDTH": 8, "SIMULATOR.RGB_SENSOR.HEIGHT": 8}
    config, before = read_config(tmp_path / "data/task.yaml", sizes), read_tree(folder)
    os.utime(tmp_path / "data/scenes/town.tif", (date, date))
    with pytest.raises(OutputError, match="task settings or imagery"):
        Export(read_config(config, {"SIMULATOR.RGB_SENSOR.HFOV": 80}), folder, resume=True).run()
    with pytest.raises(OutputError, match="task settings or imagery"):
        Export(read_config(config, {"SIMULATOR.TURN_ANGLE": 30}), folder, resume=True).run()
    assert read_tree(folder) == before and export_settings(folder) == {}

    assert Export(config, folder, resume=True).run().exported == 2
    os.utime(tmp_path / "data/scenes/town.tif", (1, 1))  # from now on its pixels count, and not its date
    Export(config, folder, resume=True).run()
    assert written == ["town_satnav_000001"] and export_settings(folder)["SIMULATOR.RGB_SENSOR.WIDTH"] == 8
    assert all(read_tree(folder)[name] == data for name, data in before.items() if name.endswith(".jpg"))
