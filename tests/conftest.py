import importlib
import os
import signal
import sys
import warnings
from unittest import mock

import gymnasium as gym
import pytest
from hypothesis import HealthCheck, settings

from satnav_gym._runtime import compiling
from satnav_gym.cli import main
from tests.support.world import SHARED_DATA, World

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored
compiling.NOTICE_AFTER_S = float("inf")  # or the notice would land in the output of whichever test compiles


@pytest.fixture
def closing():
    """Closes what it is given when the test ends, so that no test inherits another's pool of tiles."""
    opened = []
    yield lambda thing: opened.append(thing) or thing
    for thing in reversed(opened):
        thing.close()


@pytest.fixture
def make(closing):
    return lambda **kwargs: closing(gym.make("SatNav-v0", **{"image_size": 16} | kwargs))


@pytest.fixture
def make_vec(closing):
    return lambda num_envs, **kwargs: closing(gym.make_vec("SatNav-v0", num_envs, **{"image_size": 16} | kwargs))


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def fly(world, make):
    """An env that has been reset to one episode over a scene 1.2 km wide."""
    world.scene(side_m=1200, pixel_m=4)  # once, since an open env refuses a scene that is written again

    def start(episode, config=None, **kwargs):
        env = make(config=config, **world.dataset([episode]), **kwargs)
        env.reset()
        return env

    return start


@pytest.fixture
def aliases(forget_aliases):
    """Makes `satnav` importable during one test."""
    importlib.import_module("satnav_gym.compat").alias_imports()


@pytest.fixture
def forget_aliases(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    yield
    sys.modules.pop("tests.support.old_adapters", None)
    for name in [name for name in sys.modules if name.partition(".")[0] in ("satnav", "applications")]:
        del sys.modules[name]


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the folder of public test data is not beside this checkout")
    return SHARED_DATA


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `satnav-gym` in this process, in `tmp_path`, and gives what it printed. A mistake raises `SystemExit`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["satnav-gym", *map(str, arguments)])
        with mock.patch.dict(os.environ):
            main()
        return capsys.readouterr().out

    return run
