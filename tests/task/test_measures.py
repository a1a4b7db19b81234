import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym.task.ndtw import extend_warp
from tests.support.world import ALL_MEASURES, FORWARD, LEFT, RIGHT, SPHERE, STEP_M, STOP, play

EVERYTHING = {"TASK": {"MEASUREMENTS": ALL_MEASURES}}
LOOP = [(0, 0), (0, 100), (100, 100), (100, 0), (0, 0)]
ABOUT_TURN = [RIGHT] * 12


def ground_m(a, b):
    return SPHERE.inv(*a[:2], *b[:2])[2]


def test_a_perfect_flight(world, fly):
    info = play(fly(world.episode(), EVERYTHING), [FORWARD] * 10 + [STOP])[4]
    expected = {"success": 1, "oracle_success": 1, "spl": 1, "ndtw": 1, "sdtw": 1, "distance_to_goal": 0}
    assert {name: info[name] for name in expected} == pytest.approx(expected, abs=0.005)
    assert info["path_length"] == pytest.approx(10 * STEP_M, abs=1e-3)


def test_a_detour_lowers_spl(world, fly):
    info = play(fly(world.episode()), [FORWARD] * 15 + ABOUT_TURN + [FORWARD] * 5 + [STOP])[4]
    assert (info["success"], info["spl"]) == pytest.approx((1, 0.5), abs=1e-4)


def test_passing_the_goal_is_only_an_oracle_success(world, fly):
    _, _, terminated, _, info = play(env := fly(world.episode(), EVERYTHING), [FORWARD] * 10)
    assert (terminated, info["success"], info["oracle_success"]) == (False, 0, 1)
    info = play(env, [FORWARD] * 3 + [STOP])[4]
    assert (info["success"], info["oracle_success"], info["spl"], info["sdtw"], info["is_success"]) == (
        0,
        1,
        0,
        0,
        False,
    )


def test_the_radius_is_looked_up_for_each_episode(world, make):
    world.scene()
    types = ["landmarkset", "Road", None, "LandmarkSet"]
    env = make(**world.dataset([world.episode(episode_id=n, trajectory_type=kind) for n, kind in enumerate(types)]))
    for index, success in enumerate([1, 0, 0, 1]):
        env.reset(options={"episode": index})
        assert play(env, [FORWARD] * 8 + [STOP])[4]["success"] == success


def test_arrival_is_strictly_inside_the_radius_and_altitude_counts(world, fly):
    for radius, success in [(10, 0), (10.001, 1)]:
        episode = world.episode(goals=[world.at(0, 0, 60)], start_position=world.at(0, -30))
        env = fly(episode, {"TASK": {"SUCCESS_DISTANCE": radius}})
        assert play(env, [FORWARD] * 3 + [STOP])[4]["success"] == success


@pytest.mark.parametrize(("steps_out", "success"), [(0, 0), (2, 0), (3, 1)])
def test_a_loop_must_leave_by_twice_the_radius_and_return(world, fly, steps_out, success):
    info = play(fly(world.episode(LOOP)), [FORWARD] * steps_out + ABOUT_TURN + [FORWARD] * steps_out + [STOP])[4]
    assert (info["success"], info["oracle_success"], info["spl"]) == (success, success, success)


@pytest.mark.parametrize("path", [None, [], "one point"])
def test_without_a_path_the_reference_is_the_straight_line(world, fly, path):
    episode = world.episode(reference_path=[world.at(50, 50)] if path == "one point" else path)
    info = play(fly(episode, EVERYTHING), [FORWARD] * 11 + ABOUT_TURN + [FORWARD, STOP])[4]
    assert info["spl"] == pytest.approx(10 / 12, abs=1e-4)


def test_spl_is_zero_where_there_is_no_length_to_compare_with(world, fly):
    info = play(fly(world.episode([(0, 0), (0, 0)]), EVERYTHING), [FORWARD] * 3 + ABOUT_TURN + [FORWARD] * 3 + [STOP])[
        4
    ]
    assert (info["success"], info["spl"]) == (1, 0)
    assert info["ndtw"] == pytest.approx(math.exp(-9 * STEP_M / 10), rel=1e-3)


@pytest.mark.parametrize("name", ALL_MEASURES)
def test_each_measure_works_alone(world, fly, name):
    actions = [FORWARD, LEFT, FORWARD, RIGHT, *[FORWARD] * 8, STOP]
    expected = play(fly(world.episode(), EVERYTHING), actions)[4][name.lower()]
    play(env := fly(world.episode(), {"TASK": {"MEASUREMENTS": [name]}}), actions)
    assert env.get_metrics() == {name.lower(): expected}
    assert expected > 0


def test_the_known_answer_for_the_warp():
    reference, costs = np.array([(0, 0), (1, 0), (2, 1), (3, 2)], float), np.full(4, np.inf)
    for x in range(4):
        cost = extend_warp(costs, np.abs(reference - (x, 0)).sum(axis=1), x == 0)
    assert math.exp(-cost / (4 * 3)) == pytest.approx(0.7788007830714049, abs=1e-15)


def test_ndtw_path_length_and_pose_agree_with_a_plain_computation(world, fly):
    episode = world.episode([(0, 0), (0, 44), (0, 44), (37, 60)], heading=20)
    env, corners = fly(episode, EVERYTHING), episode["reference_path"]
    arcs = np.cumsum([0, *map(ground_m, corners, corners[1:])])
    stations = [*np.arange(0, arcs[-1], 10), arcs[-1]]
    reference = np.column_stack([np.interp(stations, arcs, np.array(corners)[:, axis]) for axis in (0, 1)])

    @given(st.lists(st.sampled_from([FORWARD, FORWARD, LEFT, RIGHT]), min_size=1, max_size=30))
    def check(actions):
        env.reset()
        flown = [env.agent_state.position]
        for action in actions:
            observation, *_, info = env.step(action)
            flown += [env.agent_state.position] * (action == FORWARD)
        table = np.full((len(flown) + 1, len(reference) + 1), np.inf)
        table[0, 0] = 0
        for i, j in np.ndindex(len(flown), len(reference)):
            table[i + 1, j + 1] = ground_m(flown[i], reference[j]) + min(table[i, j], table[i, j + 1], table[i + 1, j])
        assert info["ndtw"] == pytest.approx(math.exp(-table[-1, -1] / (len(reference) * 10)), rel=1e-6)
        assert info["path_length"] == pytest.approx(sum(map(ground_m, flown, flown[1:])), abs=1e-6)

        azimuth, _, distance = SPHERE.inv(*flown[0][:2], *flown[-1][:2])
        aside, turn = (math.radians(azimuth - 20), math.radians(15 * (actions.count(RIGHT) - actions.count(LEFT))))
        expected = [distance * math.cos(aside), distance * math.sin(aside), math.sin(turn), math.cos(turn)]
        assert observation["agent_pose"] == pytest.approx(expected, abs=0.01)

    check()


def test_a_blocked_move_costs_a_step_and_changes_no_measure(world, fly):
    env = fly(world.episode([(0, 515), (100, 515)]), EVERYTHING)
    before, *_, moved = env.step(FORWARD)
    after, _, terminated, truncated, info = env.step(FORWARD)
    assert (moved["blocked"], terminated, truncated) == (False, False, False)
    assert info == moved | {"blocked": True, "elapsed_steps": 2}
    assert np.array_equal(after["rgb"], before["rgb"])
    assert not env.step(LEFT)[4]["blocked"]


@pytest.mark.parametrize(("last", "terminated", "truncated"), [(STOP, True, False), (LEFT, False, True)])
def test_the_last_allowed_step(world, fly, last, terminated, truncated):
    _, _, *flags, info = play(fly(world.episode(), max_steps=11), [FORWARD] * 10 + [last])
    assert flags == [terminated, truncated]
    assert (info["success"], info["stop_called"], info["max_steps_reached"]) == (terminated, terminated, True)
