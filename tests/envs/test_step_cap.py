import gymnasium as gym
import pytest

from satnav_gym import SatNavEnv
from satnav_gym.errors import ConfigError
from tests.support.world import FORWARD, LEFT

CAPPED = {"ENVIRONMENT": {"MAX_EPISODE_STEPS": 5}}


def length(env, action=LEFT):
    env.reset(seed=0)
    return next(step for step in range(1, 2000) if env.step(action)[3])


@pytest.mark.parametrize(
    ("arguments", "steps"),
    [
        ({"max_episode_steps": 600}, 600),
        ({"max_episode_steps": 3}, 3),
        ({"max_episode_steps": 8, "config": CAPPED}, 8),
        ({"max_episode_steps": -1, "config": CAPPED}, 5),
        ({"max_episode_steps": 8, "max_steps": 4}, 4),
    ],
)
def test_max_episode_steps_sets_the_cap(make, make_vec, closing, arguments, steps):
    env = make(**arguments)
    assert length(env) == length(closing(gym.make(env.spec))) == steps
    for mode in ("sync", "vector_entry_point"):
        assert length(make_vec(1, vectorization_mode=mode, **arguments), [LEFT]) == steps


def test_a_registrations_limit_counts_but_not_that_of_an_env_that_builds_ours(closing):
    spec = gym.envs.registration.EnvSpec("Long-v0", SatNavEnv, max_episode_steps=7, disable_env_checker=True)
    assert length(closing(gym.make(spec, config=CAPPED, image_size=4))) == 7
    spec.entry_point = lambda: gym.wrappers.RecordEpisodeStatistics(SatNavEnv(CAPPED, image_size=4))
    assert length(closing(gym.make(spec))) == 5


def test_a_senseless_limit_is_refused(make_vec):
    with pytest.raises(ConfigError, match="max_episode_steps must be a positive integer"):
        make_vec(1, max_episode_steps=0)


def test_blocked_moves_are_counted_for_each_episode(world, fly):
    env = fly(world.episode([(0, 500), (0, 0)]))
    blocked = [env.step(action)[4]["blocked"] for action in [FORWARD] * 5 + [LEFT]]
    assert env.task.status(0).blocked_moves == sum(blocked) == 3
    env.reset()
    assert env.task.status(0).blocked_moves == 0
