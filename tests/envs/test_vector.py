import gc
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from satnav_gym import decode_instruction
from satnav_gym.errors import ActionError, ConfigError
from tests.support.world import ALL_MEASURES, FORWARD, STOP, assert_same

BUSY = {
    "TASK": {"MEASUREMENTS": ALL_MEASURES},
    "ENVIRONMENT": {"START": {"POSITION_JITTER": 9, "ALTITUDE_JITTER": 20, "ROUTE_FRACTION": [0, 1]}},
}


def random_actions(steps, count):
    return np.random.default_rng(0).choice(4, (steps, count), p=[0.07, 0.63, 0.15, 0.15])


def assert_alike(native, other, steps=40, seed=3):
    """Drives both through terminations, truncations and masked resets."""
    assert_same(native.reset(seed=seed), other.reset(seed=seed))
    endings = np.zeros(2, int)
    for step, actions in enumerate(random_actions(steps, native.num_envs)):
        assert_same(result := native.step(actions), other.step(actions), f"step {step}")
        endings += np.sum(result[2:4], axis=1)
        if native.metadata["autoreset_mode"] == AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            assert_same(native.reset(options={"reset_mask": ended}), other.reset(options={"reset_mask": ended}))
    assert endings.all()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("threads", "text", "config"), [(1, False, None), (2, True, BUSY), (5, False, BUSY)])
def test_native_equals_sync_to_the_byte(make_vec, mode, threads, text, config):
    arguments = {"image_size": (200, 230), "max_steps": 9, "text": text, "config": config, "render_mode": "rgb_array"}
    native = make_vec(6, num_threads=threads, autoreset_mode=mode, **arguments)
    sync = make_vec(6, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **arguments)
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
    assert_alike(native, sync)
    assert_same(native.render(), sync.render())
    assert native.expert_action().tolist() == list(sync.call("expert_action"))
    assert native.agent_state == sync.get_attr("agent_state")
    assert native.np_random_seed == sync.np_random_seed


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
@pytest.mark.parametrize("context", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_async_passes_unicode_through_shared_memory(world, make_vec, context):
    world.scene()
    texts = ["Tournez à gauche,\npuis arrêtez.", "然后停止 🚁", "", "Stop here. " * 300]
    episodes = [world.episode(episode_id=n, instruction=text) for n, text in enumerate(texts)]
    arguments = {"text": True, "max_steps": 6} | world.dataset(episodes)
    native = make_vec(2, **arguments)
    native.reset()  # the workers begin from a parent whose cache is in use
    workers = make_vec(2, vectorization_mode="async", vector_kwargs={"context": context}, **arguments)
    assert_alike(native, workers)
    for index, text in enumerate(texts):
        assert workers.reset(options={"episode": index})[0]["instruction"] == {"text": (text, text)}


def test_a_batch_larger_than_the_cache_renders_the_same(make_vec):
    frames = []
    for cache_mb in (1, 512):
        envs = make_vec(24, image_size=200, num_threads=2, config={"SIMULATOR": {"CACHE_MB": cache_mb}})
        envs.reset(seed=0)
        frames.append(envs.step([FORWARD] * 24)[0]["rgb"])
        envs.close()
    assert np.array_equal(*frames)


def test_seeds_and_episodes_for_each_env(make_vec, make):
    envs, env = make_vec(3), make()
    drawn = envs.reset(seed=[7, 9, 7])[1]["episode_index"].tolist()
    assert drawn == [env.reset(seed=seed)[1]["episode_index"] for seed in (7, 9, 7)]
    observations, infos = envs.reset(seed=7, options={"episode": [None, envs.episodes[4].episode_key, 2]})
    assert infos["episode_index"].tolist() == [drawn[0], 4, 2]
    assert decode_instruction(observations["instruction"]) == [
        e.instruction.instruction_text for e in envs.current_episode
    ]
    for bad in ({"seed": [1, 2]}, {"options": {"episode": [1]}}, {"options": {"reset_mask": [0, 1, 1]}}):
        with pytest.raises(ConfigError, match="3"):
            envs.reset(**bad)


@pytest.mark.parametrize(
    "bad", [np.array([1, 1, 4]), np.array([1, 1, -1]), [1, 1, "FLY"], [1, 1, 3], [1, 1], np.ones(3)], ids=repr
)
def test_one_bad_action_raises_before_any_agent_moves_or_restarts(make_vec, bad):
    envs, twin = (make_vec(3, config={"TASK": {"POSSIBLE_ACTIONS": ["STOP", "MOVE_FORWARD"]}}) for _ in range(2))
    for each in (envs, twin):
        each.reset(seed=0)
        each.step([STOP, FORWARD, FORWARD])
    with pytest.raises(ActionError, match=r"env \d|3 actions"):
        envs.step(bad)
    assert_same(envs.step(["MOVE_FORWARD"] * 3), twin.step(np.ones(3, np.uint8)))


def test_stepping_too_early_or_too_late_is_an_error(make_vec):
    envs = make_vec(2, autoreset_mode="Disabled")
    for call in (lambda: envs.step([1, 1]), lambda: envs.reset(options={"reset_mask": np.array([True, False])})):
        with pytest.raises(gym.error.ResetNeeded):
            call()
    envs.reset()
    envs.step([FORWARD, STOP])
    with pytest.raises(gym.error.ResetNeeded, match="env 1: the episode is over"):
        envs.step([FORWARD, FORWARD])


def test_frames_stay_the_callers_while_any_view_of_them_lives(make_vec):
    envs = make_vec(4)
    corner = envs.reset(seed=0)[0]["rgb"][1:][0, :4]
    expected = corner.copy()
    addresses = {envs.step([FORWARD] * 4)[0]["rgb"].ctypes.data for _ in range(10)}
    assert np.array_equal(corner, expected)
    assert len(addresses) == 1, "memory that nobody holds is used again"


def test_copy_false_reuses_the_frames(make_vec):
    envs, twin = make_vec(4, copy=False), make_vec(4)
    first = envs.reset(seed=0)[0]["rgb"]
    twin.reset(seed=0)
    assert_same(result := envs.step([FORWARD] * 4), twin.step([FORWARD] * 4))
    assert np.shares_memory(result[0]["rgb"], first)


def test_threads_start_only_for_enough_work_and_end_on_close(make_vec):
    gc.collect()
    before, small, large = (
        set(threading.enumerate()),
        make_vec(1, num_threads=4),
        make_vec(8, image_size=224, num_threads=3),
    )
    large.reset(options={"episode": 0})
    assert len(set(threading.enumerate()) - before) == 2
    make_vec(1, num_threads=1).reset(options={"episode": 0})  # fills the cache for the small one
    small.reset(options={"episode": 0})
    large.close()
    assert not set(threading.enumerate()) - before


def test_gym_makes_own_arguments_and_metadata(make_vec, make):
    capped, other = (
        make_vec(2, max_episode_steps=2, disable_env_checker=True),
        make_vec(2, autoreset_mode=AutoresetMode.SAME_STEP),
    )
    capped.reset()
    assert [capped.step([2, 2])[3].all() for _ in range(2)] == [False, True]
    assert (capped.metadata["autoreset_mode"], other.metadata["autoreset_mode"]) == (
        AutoresetMode.NEXT_STEP,
        AutoresetMode.SAME_STEP,
    )
    assert '"autoreset_mode": "SameStep"' in other.spec.to_json()
    assert "autoreset_mode" not in make().metadata
    for bad in ({"num_threads": 0}, {"autoreset_mode": "often"}, {"render_mode": "human"}):
        with pytest.raises(ConfigError, match=next(iter(bad))):
            make_vec(2, **bad)
