"""The pool of tiles after Ctrl-C, or a failed allocation, at any moment."""

import errno
import gc
import itertools
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import satnav_gym
from satnav_gym.errors import OutOfMemoryError
from satnav_gym.imagery import pool
from satnav_gym.imagery.scene import Scene
from tests.support.pictures import satsim, shoot
from tests.support.preparing import prepare

PACKAGE = Path(satnav_gym.__file__).parent
WATCHED = {str(PACKAGE / f"imagery/{name}.py") for name in ("pool", "slots", "memory", "filling", "prepared")}
WATCHED |= {str(PACKAGE / f"render/{name}.py") for name in ("renderer", "loading")}


class Interrupter:
    """Raises `KeyboardInterrupt` at a line that it has not raised it at before, on that line's `visit`-th run."""

    def __init__(self, visit):
        self.visit, self.done = visit, set()

    def run(self, function):
        """Says whether there was such a line. It has its own thread, where a tracer may leave an exception pending."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._run, function).result()

    def _run(self, function):
        visits = {}

        def trace(frame, event, _):
            if frame.f_code.co_filename not in WATCHED:
                return None
            line = (frame.f_code.co_filename, frame.f_lineno)
            count = next(visits.setdefault(line, itertools.count(1))) if event == "line" else 0
            if count == self.visit and line not in self.done:
                self.done.add(line)
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            function()
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(None)
            while pool.lock._is_owned():  # a tracer can raise between a `with` block and its exit; a signal cannot
                pool.lock.release()
        return False


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("visit", [1, 2])
def test_ctrl_c_at_any_line_leaves_every_later_frame_right(world, monkeypatch, visit):
    monkeypatch.setattr(pool, "MAX_MAPPED_FILES", 1)
    names = ["plain", "lzw", "mapped", "also mapped"]
    for name in names:
        world.scene(name, side_m=500, pixel_m=0.5, **({"compress": "lzw"} if name == "lzw" else {}))
    poses = [[*world.at(east, -east), east] for east in (-170, -60, 60, 170)]
    tours = [names, names[::-1]]
    with_all = satsim(world.folder, 90, agents=4)
    expected = [shoot(with_all, poses, scenes) for scenes in tours]
    with_all.close()
    prepare(world, 90, names[2:])

    def resize_and_render(simulators):
        for cache_mb, scenes in zip((1, 2), tours, strict=True):
            simulators.append(satsim(world.folder, 90, agents=4, cache_mb=cache_mb))
            shoot(simulators[-1], poses, scenes)

    interrupter, was_interrupted = Interrupter(visit), True
    while was_interrupted:
        simulators = [satsim(world.folder, 90, agents=4, cache_mb=1)]
        was_interrupted = interrupter.run(lambda simulators=simulators: resize_and_render(simulators))
        for scenes, frames in zip(tours, expected, strict=True):
            assert np.array_equal(shoot(simulators[-1], poses, scenes), frames), interrupter.done
        for simulator in simulators:
            simulator.close()
        gc.collect(1)
    assert len(interrupter.done) > 100


@pytest.mark.parametrize("refused", ["the pool", "a read"])
def test_a_refused_allocation_names_the_setting_and_the_pool_recovers(world, closing, monkeypatch, refused):
    def refuse(*_, **__):
        raise OSError(errno.ENOMEM, "Cannot allocate memory") if refused == "the pool" else MemoryError

    world.scene()
    poses, first = [[*world.at(), 0]], satsim(world.folder)
    expected = shoot(first, poses)
    first.close()
    simulator, allocate = closing(satsim(world.folder, cache_mb=77)), mmap.mmap
    with monkeypatch.context() as patch:
        if refused == "the pool":
            patch.setattr(mmap, "mmap", lambda fd, size, **kw: (refuse if size > 1 else allocate)(fd, size, **kw))
        else:
            patch.setattr(Scene, "read", refuse)
        for _ in range(2):
            with pytest.raises(OutOfMemoryError, match="CACHE_MB is 77"):
                shoot(simulator, poses)
    assert np.array_equal(shoot(simulator, poses), expected)
