import numpy as np
import pytest

from satnav_gym.sim.satsim import SatSim
from satnav_gym.task import top_down_map as colours
from tests.support.world import FORWARD, RIGHT, assert_same, play

ROUTE = [(0, 0), (0, 100), (200, 100)]


def with_map(**settings):
    return {"TASK": {"MEASUREMENTS": ["TOP_DOWN_MAP"], "TOP_DOWN_MAP": {"MAP_RESOLUTION": 600} | settings}}


def colour_at(measure, east, north):
    """On the map of ROUTE, which spans 300 by 200 m."""
    return tuple(measure["map"][int((150 - north) * 2), int((east + 50) * 2)])


def test_fields(world, fly):
    env = fly(world.episode(ROUTE), with_map())
    info = play(env, [FORWARD] * 3 + [RIGHT])[4]
    measure = env.get_metrics()["top_down_map"]
    assert "top_down_map" not in info
    assert (measure["map"].shape, measure["map"].dtype) == (pytest.approx((400, 600, 3), abs=1), np.uint8)
    assert measure["agent_map_coord"] == pytest.approx((240, 100), abs=1)
    assert (measure["agent_angle"], measure["step_count"]) == (15, 4)
    (lon_min, lat_min, _), (lon_max, lat_max, _) = world.at(-50, -50), world.at(250, 150)
    expected = {"lon_min": lon_min, "lon_max": lon_max, "lat_min": lat_min, "lat_max": lat_max}
    assert measure["bounds"] == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("is_drawn", [True, False])
def test_what_is_drawn_and_where(world, make, is_drawn):
    pixels = np.full((480, 480, 3), 90, np.uint8)
    pixels[245:255, 385:395] = (1, 2, 3)
    world.scene(pixels=pixels)
    config = with_map(DRAW_REFERENCE_PATH=is_drawn, DRAW_SOURCE_AND_TARGET=is_drawn)
    env = make(config=config, **world.dataset([world.episode(ROUTE, trajectory_type="LandmarkSet")]))
    env.reset()
    play(env, [FORWARD] * 6)
    measure, ground = env.get_metrics()["top_down_map"], (90, 90, 90)
    assert colour_at(measure, 150, -10) == (1, 2, 3)
    assert colour_at(measure, 245, 0) not in (ground, (0, 0, 0)), "beyond the scene"
    assert colour_at(measure, 0, 30) == colours.FLOWN_COLOUR
    assert min(colour_at(measure, 49.9, 60)) > 150, "the footprint's right edge"
    assert colour_at(measure, -0.25, 80) == pytest.approx(colours.ROUTE_COLOUR if is_drawn else ground, abs=30)
    assert colour_at(measure, 0, -2.5) == (colours.START_COLOUR if is_drawn else ground)
    assert colour_at(measure, 200, 100) == (colours.GOAL_COLOUR if is_drawn else ground)
    assert (colour_at(measure, 200, 70)[0] > 200) == is_drawn, "the success radius"


def test_it_does_not_depend_on_when_it_was_asked_for_and_is_the_callers(world, fly):
    often, once = (fly(world.episode(ROUTE), with_map()) for _ in range(2))
    for action in [FORWARD, RIGHT, FORWARD] * 20:
        often.step(action)
        once.step(action)
        often.get_metrics()["top_down_map"]["map"][:] = 0
    assert_same(often.get_metrics(), once.get_metrics())


def test_the_background_is_drawn_once_and_only_on_demand(world, fly, monkeypatch):
    calls = []
    monkeypatch.setattr(SatSim, "overview", lambda *args: calls.append(args))
    env = fly(world.episode(ROUTE), with_map())
    play(env, [FORWARD] * 30)
    assert not calls
    for _ in range(3):
        env.step(FORWARD)
        assert env.get_metrics()["top_down_map"]["agent_map_coord"][0] == 0, "an agent off the map is at its edge"
    assert len(calls) == 1


@pytest.mark.parametrize("mode", [None, "sync"])
def test_a_vector_env_may_hold_maps_of_different_sizes(make_vec, mode):
    envs = make_vec(4, config=with_map(MAP_RESOLUTION=64), vectorization_mode=mode)
    envs.reset(seed=0)
    play(envs, [[1, 0, 1, 1]] * 3)
    maps = [each["top_down_map"] for each in (envs.call("get_metrics") if mode else envs.get_metrics())]
    assert len({each["map"].shape for each in maps}) > 1
    assert [each["step_count"] for each in maps] == [3, 1, 3, 3]
