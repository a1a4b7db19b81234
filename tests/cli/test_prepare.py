"""`satnav-gym prepare`, and the hint that gives it."""

import logging
import shlex
import signal
import subprocess
import sys

import pytest

from satnav_gym.render import hint, renderer
from tests.support.preparing import files, record_reads


@pytest.fixture(autouse=True)
def no_earlier_hint(monkeypatch):
    monkeypatch.setattr(renderer, "hint", hint.PrepareHint())


def command(world, *more):
    return "prepare", f"DATASET.DATA_PATH='{world.folder}/{{split}}.json'", f"DATASET.SCENES_DIR={world.folder}", *more


@pytest.fixture
def two_splits(world):
    for split, scene in (("train", "a"), ("val_seen", "b")):
        world.scene(scene, side_m=200, pixel_m=0.5)
        world.dataset([world.episode(scene_id=scene)], f"{split}.json")


def test_the_command_covers_every_split_and_says_what_it_needs(world, two_splits, cli):
    assert "2 to write need 1 MB" in cli(*command(world, "image_size=48", "dry_run=true"))
    assert not (world.folder / ".prepared").exists()
    cli(*command(world, "image_size=48", "DATASET.SPLIT=val_seen"))
    assert [path.name[0] for path in files(world)] == ["b"]
    assert "1 file(s) are up to date. 1 to write" in cli(*command(world, "image_size=[30,48]", "workers=2"))
    assert [path.name[0] for path in files(world)] == ["a", "b"]


def test_a_scene_that_cannot_be_read_fails_the_command_and_stops_no_other(world, two_splits, cli):
    (world.folder / "a.tif").write_bytes(b"not a picture")
    with pytest.raises(SystemExit, match=r"a\.tif"):
        cli(*command(world, "image_size=48"))
    assert [path.name[0] for path in files(world)] == ["b"]


@pytest.mark.parametrize(("argument", "message"), [("image_size=0", "cannot be 0"), ("workers=1", "DATA_PATH")])
def test_mistakes_are_named(cli, argument, message):
    with pytest.raises(SystemExit, match=message):
        cli("prepare", argument)


@pytest.mark.slow
def test_a_killed_run_leaves_no_half_file_and_the_next_carries_on(world, two_splits, cli):
    kill_in_b = (
        "import os; from satnav_gym.imagery.scene import Scene; read = Scene.read; "
        "Scene.read = lambda self, *a: os.kill(os.getpid(), 9) if self.source.path.stem == 'b' else read(self, *a); "
        "from satnav_gym.cli import main; main()"
    )
    killed = subprocess.run([sys.executable, "-c", kill_in_b, *command(world, "image_size=48")], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert [path.suffix for path in files(world)] == [".tiles", ".partial"]
    assert "1 file(s) are up to date" in cli(*command(world, "image_size=48"))
    assert [path.suffix for path in files(world)] == [".tiles", ".tiles"]


def test_a_slow_env_gives_once_a_command_that_works(world, make, cli, caplog, monkeypatch):
    monkeypatch.setattr(hint, "MIN_READING_S", 0)
    world.folder /= "it's my (own) folder"
    world.folder.mkdir()
    world.scene(side_m=800, pixel_m=0.5, compress="lzw")
    config = {
        "SIMULATOR": {"CACHE_MB": 1, "RGB_SENSOR": {"HFOV": 60}},
        "ENVIRONMENT": {"START": {"ALTITUDE_JITTER": 20}},
        "DATASET": {"SCENES": {"town": {"BANDS": [3, 2, 1]}}},
    }

    def run():
        with make(config=config, image_size=(20, 30), **world.dataset([world.episode()])) as env:
            for seed in range(12):
                env.reset(seed=seed)

    run()
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    program, *arguments = shlex.split(record.message.partition("run: ")[2])
    assert program == "satnav-gym" and "Done" in cli(*arguments)
    reads = record_reads(monkeypatch)
    run()
    assert not reads


def test_there_is_no_hint_where_prepare_would_write_nothing(world, make, caplog, monkeypatch):
    monkeypatch.setattr(hint, "MIN_READING_S", 0)
    world.scene(side_m=800, pixel_m=0.5)
    make(image_size=150, **world.dataset([world.episode()])).reset()
    assert not caplog.records


def test_nothing_is_created_when_there_is_nothing_to_prepare(world, two_splits, cli):
    assert "2 scene(s) are used at full resolution" in cli(*command(world, "image_size=448"))
    assert not (world.folder / ".prepared").exists()


def test_a_missing_scene_is_left_out_with_a_warning(world, two_splits, cli):
    (world.folder / "a.tif").unlink()
    with pytest.warns(UserWarning, match="left out: scene a"):
        cli(*command(world, "image_size=48"))
    assert [path.name[0] for path in files(world)] == ["b"]
