import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from satnav_gym.compat import Env
from satnav_gym.errors import ConfigError, EpisodeError
from tests.envs.test_vector import BUSY, random_actions
from tests.support.world import ALL_MEASURES, FORWARD, assert_same

WITH_MAP = BUSY | {"TASK": {"MEASUREMENTS": [*ALL_MEASURES, "TOP_DOWN_MAP"], "TOP_DOWN_MAP": {"MAP_RESOLUTION": 32}}}


def run(env, actions):
    results = []
    for action in actions:
        results += [env.expert_action(), env.step(action)]
        if any(results[-1][2:4]):
            results += [env.get_metrics(), env.reset()]
    return results


@pytest.mark.parametrize("order", ["random", "file", "scenes"])
def test_a_replay_is_identical_here_and_in_another_env(make, order):
    config = WITH_MAP | {"ENVIRONMENT": BUSY["ENVIRONMENT"] | {"EPISODE_ORDER": order}}
    env, other = make(config=config, max_steps=200), make(config=config, max_steps=200)
    actions = st.lists(st.sampled_from([0, 1, 1, 1, 2, 3]), max_size=12)

    @settings(max_examples=10)
    @given(st.integers(0, 99), actions, actions)
    def check(seed, before, after):
        env.reset(seed=seed)
        env.set_route_fraction(seed / 100, 1)
        run(env, before)
        state, observation = env.get_state(), env.observe()
        expected = run(env, [*after, 0])
        for each, snapshot in ((env, state), (env, state), (other, pickle.loads(pickle.dumps(state)))):
            assert_same(each.set_state(snapshot)[0], observation)
            assert_same(run(each, [*after, 0]), expected)

    check()


def test_a_vector_replay_is_identical_even_between_an_ending_and_its_reset(make_vec):
    envs, other, actions = make_vec(5, config=BUSY), make_vec(5, config=BUSY), random_actions(30, 5)
    envs.reset(seed=0)
    envs.step([1, 0, 1, 0, 2])
    state, expected = pickle.dumps(envs.get_state()), list(map(envs.step, actions))
    for each in (envs, other):
        each.set_state(pickle.loads(state))
        assert_same(list(map(each.step, actions)), expected)


def test_one_snapshot_starts_a_group_of_rollouts(make, make_vec):
    env, envs = make(config=BUSY), make_vec(3, config=BUSY)
    env.reset(seed=0)
    env.step(FORWARD)
    state = env.get_state()
    envs.set_state(state)
    observations, rewards, *_ = envs.step([1, 2, 3])
    for index in range(3):
        env.set_state(state)
        observation, reward, *_ = env.step(index + 1)
        assert np.array_equal(observations["rgb"][index], observation["rgb"])
        assert rewards[index] == reward


def test_a_snapshot_that_would_not_replay_is_refused(make):
    env = make()
    env.reset()
    with pytest.raises(ConfigError, match="TURN_ANGLE"):
        make(config={"SIMULATOR": {"TURN_ANGLE": 30}}).set_state(env.get_state())
    with pytest.raises(EpisodeError, match="no episode 'train::"):
        make(split="example").set_state(env.get_state())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_as_the_original_would_and_apart_from_it(make, make_vec, closing, duplicate):
    env = make(config=WITH_MAP, text=True, max_episode_steps=600)
    env.unwrapped.np_random = np.random.default_rng(3)
    assert_same(closing(duplicate(env)).reset(), env.reset())
    env.step(FORWARD)
    other = closing(duplicate(env)).unwrapped
    assert other.config.environment.max_episode_steps == 600
    assert_same(run(other, [1, 2, 1, 0, 1]), run(env.unwrapped, [1, 2, 1, 0, 1]))

    envs, actions = make_vec(3, config=BUSY), random_actions(20, 3)
    envs.reset(seed=0)
    envs.step([1, 0, 2])
    others = closing(duplicate(envs))
    assert_same(list(map(others.step, actions)), list(map(envs.step, actions)))


def test_a_pickle_finds_relative_paths_from_another_folder(world, make, closing, monkeypatch):
    world.scene()
    world.dataset([world.episode()])
    monkeypatch.chdir(world.folder)
    env = make(data_path="test.json", scenes_dir=".")
    observation, data = env.reset()[0], pickle.dumps(env)
    monkeypatch.chdir(world.folder.parent)
    assert_same(closing(pickle.loads(data)).observe(), observation)


def test_the_documented_env_points_to_get_state(closing):
    with pytest.raises(TypeError, match="get_state"):
        copy.deepcopy(closing(Env(None)))
