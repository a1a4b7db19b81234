"""The wrappers and RL libraries that users bring, really run."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as vector_wrappers

from satnav_gym.envs.wrappers import ScaleObservation, VectorScaleObservation
from satnav_gym.errors import ConfigError
from tests.envs.test_vector import assert_alike, random_actions
from tests.support.world import FORWARD, STEP_M, STOP, assert_same, play


def test_scaling(world, fly):
    env = ScaleObservation(fly(world.episode(instruction="3f")))
    observation = play(env, [FORWARD] * 5)[0]
    assert observation["agent_pose"] == pytest.approx([5 * STEP_M / 100, 0, 0, 1], abs=1e-5)
    assert observation["instruction"][:3] == pytest.approx([0.2, 0.4, 0])
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)


def test_text_can_be_dropped_but_not_scaled(make):
    assert ScaleObservation(make(text=True), instruction=False).reset()[0].keys() == {"rgb", "agent_pose"}
    with pytest.raises(ConfigError, match="text=False"):
        ScaleObservation(make(text=True))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_scaling_equals_single_scaling(make_vec, mode):
    native = VectorScaleObservation(make_vec(3, max_steps=9, autoreset_mode=mode))
    sync = make_vec(
        3, max_steps=9, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, wrappers=[ScaleObservation]
    )
    assert native.observation_space == sync.observation_space
    assert_alike(native, sync)


def test_episode_statistics_and_info_lists(make_vec):
    envs = vector_wrappers.DictInfoToList(vector_wrappers.RecordEpisodeStatistics(make_vec(2)))
    envs.reset(seed=0)
    rewards = [envs.step([FORWARD, FORWARD])[1][0] for _ in range(3)]
    _, last, _, _, infos = envs.step([STOP, FORWARD])
    assert (infos[0]["episode"]["l"], infos[0]["episode"]["r"]) == (4, pytest.approx(sum(rewards) + last[0]))
    assert ("episode" in infos[1], infos[1]["elapsed_steps"]) == (False, 4)


def test_numpy_to_torch(make_vec, make):
    torch = pytest.importorskip("torch")
    envs, twin = vector_wrappers.NumpyToTorch(make_vec(2)), make_vec(2)
    envs.reset(seed=0)
    twin.reset(seed=0)
    for actions in random_actions(20, 2):
        (observations, *_, infos), expected = envs.step(torch.tensor(actions)), twin.step(actions)
        assert_same({key: value.numpy() for key, value in observations.items()}, expected[0])
        assert_same(infos["distance_to_goal"].numpy(), expected[4]["distance_to_goal"])
    env = gym.wrappers.NumpyToTorch(make())
    env.reset()
    assert env.step(torch.tensor(1))[0]["rgb"].dtype == torch.uint8


def test_sb3s_checker_passes_with_no_warning(make):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    checker.check_env(make(image_size=64))
    checker.check_env(ScaleObservation(make(image_size=64)))


def test_the_sb3_adapter_equals_sb3s_own_vec_env(closing, make):
    pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    from satnav_gym.envs.sb3 import SatNavVecEnv

    ours = closing(SatNavVecEnv(3, image_size=16, max_steps=9))
    theirs = DummyVecEnv([lambda: Monitor(ScaleObservation(make(max_steps=9)))] * 3)
    for envs in (ours, theirs):
        envs.seed(5)
        envs.set_options([{}, {"episode": 3}, {}])
    assert_same(ours.reset(), dict(theirs.reset()))
    for actions in random_actions(40, 3):
        (observations, *rest), (expected, *expected_rest) = ours.step(actions), theirs.step(actions)
        for info, expected_info in zip(rest[2], expected_rest[2], strict=True):
            assert info.pop("episode", {}) | {"t": 0} == pytest.approx(
                expected_info.pop("episode", {}) | {"t": 0}, abs=1e-5
            )
        assert_same((observations, rest), (dict(expected), expected_rest))
        assert ours.reset_infos == theirs.reset_infos
    for name in ("observation_space", "action_space", "np_random_seed", "render_mode"):
        assert ours.get_attr(name, [2, 0]) == theirs.get_attr(name, [2, 0])
    assert ours.env_method("expert_action", indices=[2, 0]) == theirs.env_method("expert_action", indices=[2, 0])


@pytest.mark.slow
def test_ppo_updates_and_evaluates(closing):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.evaluation import evaluate_policy

    from satnav_gym.envs.sb3 import SatNavVecEnv

    envs = closing(SatNavVecEnv(4, image_size=36, max_steps=20))
    model = sb3.PPO("MultiInputPolicy", envs, n_steps=16, batch_size=32, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    model.learn(192)
    after = model.policy.parameters_to_vector()
    assert np.isfinite(after).all() and (after != before).mean() > 0.1
    assert model.ep_info_buffer and model.ep_success_buffer
    assert all(1 <= length <= 20 for length in evaluate_policy(model, envs, 4, return_episode_rewards=True)[1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.slow
def test_torchrl(closing, make_vec, batch):
    torchrl = pytest.importorskip("torchrl.envs")
    if batch:
        env = torchrl.GymWrapper(make_vec(3, autoreset_mode="SameStep"), categorical_action_encoding=True)
    else:
        env = closing(torchrl.GymEnv("satnav_gym:SatNav-v0", image_size=16, categorical_action_encoding=True))
    torchrl.check_env_specs(env)
    rollout = env.rollout(30, break_when_any_done=False)
    assert rollout["rgb"].shape == (*batch, 30, 16, 16, 3)
    stopped = rollout["action"] == STOP
    assert stopped.any() and (rollout["next", "terminated"][..., 0] == stopped).all()
    restarted = rollout["agent_pose"][..., 1:, :][stopped[..., :-1]]
    assert restarted.tolist() == [[0, 0, 0, 1]] * len(restarted)
