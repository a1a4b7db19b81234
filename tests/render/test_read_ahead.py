"""Reading along the route, and reading the next episode. Both must save reads, and neither may change a frame."""

import os
import queue
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from satnav_gym.imagery import read_ahead
from satnav_gym.imagery.prepared import MappedLevel
from satnav_gym.imagery.raster import Raster
from tests.support.pictures import satsim, shoot
from tests.support.preparing import prepare
from tests.support.world import FORWARD, assert_same, follow_expert, noise

EASTWARD = ((-250, -20), (250, 20))


@pytest.fixture
def town(world):
    return world.scene(pixels=noise(1200, 3000), pixel_m=0.25)


@pytest.fixture
def on_disk(monkeypatch):
    """Every load seems to have waited for a disk, and requests run at once."""
    monkeypatch.setattr(read_ahead.ReadAhead, "is_worthwhile", True)
    monkeypatch.setattr(read_ahead.ReadAhead, "add", lambda self, request: request())


def recorded(monkeypatch, kind, name):
    """The first argument of each call of a method."""
    calls, method = [], getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda self, *args: calls.append(args[0]) or method(self, *args))
    return calls


def test_no_route_changes_a_frame(world, town, on_disk):
    points = st.tuples(st.floats(-400, 400), st.floats(-200, 200)) | st.just((3e6, -2e6))
    places = st.tuples(st.floats(-290, 290), st.floats(-70, 70), st.floats(0, 360))

    @settings(max_examples=25)
    @given(st.lists(points, min_size=1, max_size=5), st.lists(places, min_size=3, max_size=3), st.integers(2, 8))
    def check(route, places, size_log2):
        frames = []
        for has_route in (False, True):
            simulator = satsim(world.folder, 2**size_log2)
            if has_route:
                simulator.expect_route(0, np.array([world.at(*point) for point in route]))
            frames.append([shoot(simulator, [[*world.at(east, north), heading]]) for east, north, heading in places])
            simulator.close()
        assert np.array_equal(*frames)

    check()


@pytest.mark.parametrize("size", [40, 84, 150, 300])
def test_an_eastward_episode_reads_each_row_about_once(world, town, make, monkeypatch, size):
    """Its route is 2,000 px long and crosses 720 rows."""
    full, shrunk = (recorded(monkeypatch, Raster, name) for name in ("read_rgb", "try_read_small_boxes"))
    env = make(image_size=size, **world.dataset([world.episode(EASTWARD, heading=90)]))
    env.reset()
    follow_expert(env)
    assert 400 < sum(window.shape[0] for window in full + shrunk) < 2 * 720


def test_the_rows_that_an_episode_reads_have_been_requested_before_it_starts(world, town, make, on_disk, monkeypatch):
    episodes = [world.episode(((-250, 0), (-240, 30))), world.episode(((100, -60), (250, 60)), 50, episode_id=1)]
    env = make(image_size=84, config={"ENVIRONMENT": {"EPISODE_ORDER": "file"}}, **world.dataset(episodes))
    env.reset(options={"episode": 0})
    requests, is_requested = recorded(monkeypatch, Raster, "request"), np.zeros((1200, 3000), bool)
    env.reset(seed=0)
    for window in (window.clamped(3000, 1200) for request in requests for window in request):
        is_requested[window.top : window.bottom, window.left : window.right] = True
    # From 100 m east and 60 m south of the middle, to 250 m east and 60 m north, with 50 m on every side.
    for column, row in np.linspace((1900, 840), (2500, 360), 20).astype(int):
        assert is_requested[row - 200 : row + 200, column - 200 : column + 200].all()
    # A request reaches past a route by at most half a diagonal (283 px), a block (64 px) and a piece (256 px).
    assert not is_requested[:, 540 + 603 : 1900 - 603].any()


def test_the_next_episodes_prepared_tiles_are_requested(world, town, make, on_disk, monkeypatch):
    prepare(world, 150)
    episodes = [world.episode(((-280, 0), (-280, 30))), world.episode(((100, -60), (280, 60)), 50, episode_id=1)]
    env = make(image_size=150, config={"ENVIRONMENT": {"EPISODE_ORDER": "file"}}, **world.dataset(episodes))
    env.reset(options={"episode": 0})
    requests = recorded(monkeypatch, MappedLevel, "request")
    env.reset(seed=0)
    requested, used = (
        {index for request in requests for index in request},
        recorded(monkeypatch, MappedLevel, "checked_address"),
    )
    env.reset()
    follow_expert(env)
    assert used and set(used) <= requested


def test_reading_ahead_changes_no_draw_of_episodes(make_vec, monkeypatch):
    def rollout():
        envs = make_vec(3, config={"ENVIRONMENT": {"MAX_EPISODE_STEPS": 2, "START": {"POSITION_JITTER": 5}}})
        return [envs.reset(seed=1), *(envs.step(np.full(3, FORWARD)) for _ in range(9))], envs.close()

    monkeypatch.setattr(read_ahead.ReadAhead, "is_worthwhile", False)
    expected = rollout()
    monkeypatch.setattr(read_ahead.ReadAhead, "is_worthwhile", True)
    assert_same(rollout(), expected)


def test_requests_run_in_the_background_and_one_that_fails_stops_no_other():
    ahead, done = read_ahead.ReadAhead(2), queue.SimpleQueue()
    ahead.add(lambda: os.stat(""))  # noqa: PTH116
    ahead.add(lambda: done.put(threading.current_thread()))
    thread = done.get(timeout=60)
    ahead.close()
    assert thread is not threading.current_thread() and not thread.is_alive()


def test_reading_ahead_starts_with_reads_from_disk_and_ends_soon_after_them(monkeypatch):
    monkeypatch.setattr(read_ahead, "_bytes_read", iter([0, 4096, 10**9]).__next__)
    ahead = read_ahead.ReadAhead(2)
    ahead.note_reads()
    states = [ahead.is_worthwhile]
    ahead.note_reads()
    for _ in range(3):
        states.append(ahead.is_worthwhile)
        ahead.add(lambda: None)
    assert states == [False, True, True, False]
