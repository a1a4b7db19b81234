import math

import pytest

from tests.support.world import FORWARD, LEFT, RIGHT, STEP_M, STOP, follow_expert, play

GAIN = STEP_M / 10


def rewards(env, actions):
    return [env.step(action)[1] for action in actions]


def test_the_default_pays_for_progress_along_the_route(world, fly):
    expected = [0.25 * GAIN - 0.01] * 10 + [-0.01, 2.5 - 0.01]
    assert rewards(fly(world.episode()), [FORWARD] * 10 + [LEFT, STOP]) == pytest.approx(expected, abs=1e-4)


def test_distance_from_the_route_counts_against_progress(world, fly):
    change = math.cos(math.radians(30)) - math.sin(math.radians(30))
    assert rewards(fly(world.episode(), None), [RIGHT, RIGHT, FORWARD])[-1] == pytest.approx(
        0.25 * GAIN * change - 0.01, abs=1e-4
    )


def test_a_loop_cut_short_succeeds_but_earns_no_bonus(world, fly):
    env = fly(world.episode([(0, 0), (0, 100), (100, 100), (100, 0), (0, 0)]))
    actions = [FORWARD] * 3 + [RIGHT] * 12 + [FORWARD] * 3 + [STOP]
    assert sum(rewards(env, actions)) == pytest.approx(-0.01 * len(actions), abs=1e-3)
    assert env.get_metrics()["success"] == 1


def test_a_route_that_doubles_back_is_paid_both_ways(world, fly):
    env = fly(world.episode([(0, 0), (0, 100), (0, 0)]))
    actions = [FORWARD] * 10 + [RIGHT] * 12 + [FORWARD] * 10 + [STOP]
    assert sum(rewards(env, actions)) == pytest.approx(5 * GAIN + 2.5 - 0.01 * len(actions), abs=1e-2)


@pytest.mark.parametrize(
    ("setting", "move", "stop"),
    [
        ({"TYPE": "sparse"}, 0, 1),
        ({"TYPE": "sparse", "SUCCESS_BONUS": 7}, 0, 7),
        ({"TYPE": "goal_distance"}, 0.25 * GAIN - 0.01, 2.49),
        ({"PROGRESS_SCALE": 1, "STEP_PENALTY": 0.5, "SUCCESS_BONUS": 0}, GAIN - 0.5, -0.5),
    ],
)
def test_alternatives_and_constants(world, fly, setting, move, stop):
    env = fly(world.episode(), {"TASK": {"REWARD": setting}})
    assert rewards(env, [FORWARD] * 10 + [STOP]) == pytest.approx([move] * 10 + [stop], abs=1e-3)


def test_goal_distance_ignores_the_route(world, fly):
    env = fly(world.episode([(0, 0), (0, 100), (0, -100)]), {"TASK": {"REWARD": {"TYPE": "goal_distance"}}})
    assert play(env, [FORWARD])[1] == pytest.approx(-0.25 * GAIN - 0.01, abs=1e-4)


@pytest.mark.parametrize("split", ["train", "val_seen", "example"])
def test_on_every_bundled_episode_the_expert_succeeds_and_beats_the_cheats(make, split):
    env = make(split=split, image_size=4)
    cheats = {
        "stopping at once": [STOP],
        "circling": [FORWARD, RIGHT] * 250,
        "spinning": [LEFT] * 500,
        "cutting a loop short": [FORWARD] * 3 + [LEFT] * 12 + [FORWARD] * 3 + [STOP],
    }
    for index, episode in enumerate(env.episodes):
        env.reset(options={"episode": index})
        _, earned, info = follow_expert(env)
        assert info["success"] == 1, episode.episode_key
        for name, actions in cheats.items():
            env.reset(options={"episode": index})
            assert earned > sum(rewards(env, actions)) + 2, (episode.episode_key, name)
