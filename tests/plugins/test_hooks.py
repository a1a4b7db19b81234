import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from satnav_gym import SatNavDataset
from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, PluginError
from satnav_gym.plugins import Measure, Reward, Sensor
from satnav_gym.task import EpisodeSetup, MeasureSpec, make_task, measure_specs
from tests.envs.test_state import run
from tests.envs.test_vector import BUSY, assert_alike
from tests.support.plugins import OUTSIDE, SHIPPED
from tests.support.world import FORWARD, LEFT, RIGHT, STOP, assert_same, play

HERE = "tests.plugins.test_hooks"
EVERYTHING = BUSY | {"TASK": {"PLUGINS": OUTSIDE | SHIPPED}}


def with_plugins(**plugins):
    return {"TASK": {"PLUGINS": plugins}}


def test_a_measure_a_sensor_and_a_reward_give_their_values(world, fly):
    env, plain = (fly(world.episode(), config) for config in (with_plugins(**OUTSIDE), None))
    assert (env.observe()["last_actions"].tolist(), env.get_metrics()["turn_count"]) == ([-1, -1, -1], 0)
    observation, reward, _, _, info = play(env, actions := [LEFT, FORWARD, RIGHT, FORWARD])
    assert (observation["last_actions"].tolist(), info["turn_count"]) == (actions[1:], 2)
    assert reward == play(plain, actions)[1] - 2 * 0.5
    assert env.reset()[1]["turn_count"] == 0


def test_the_documented_env_has_them_too(world, closing):
    world.scene()
    env = closing(Env(world.config([world.episode()], **with_plugins(**OUTSIDE))))
    env.reset()
    observation, _, info = env.step(LEFT)
    assert (observation["last_actions"].tolist(), info["metrics"]["turn_count"]) == ([-1, -1, LEFT], 1)


def test_gymnasiums_checker_passes(make):
    check_env(make(config=EVERYTHING), skip_render_check=True)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_native_equals_sync(make_vec, mode):
    arguments = {"config": EVERYTHING, "max_steps": 9}
    native = make_vec(5, autoreset_mode=mode, **arguments)
    sync = make_vec(5, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **arguments)
    assert native.observation_space == sync.observation_space
    assert_alike(native, sync)


def test_a_snapshot_replays_in_any_env_and_any_row(make, make_vec):
    envs, env = make_vec(5, config=EVERYTHING, autoreset_mode="Disabled"), make(config=EVERYTHING)
    envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(1, 4, (6, 5)):
        observations, *_, infos = envs.step(actions)
    assert infos["turn_count"][3] > 0
    snapshot, after = pickle.dumps(envs.get_state()[3]), [LEFT, FORWARD, FORWARD, STOP]
    expected = [envs.step([action] * 5) for action in after]

    def row(values):
        return {key: value[3].tolist() for key, value in values.items() if not key.startswith("_")}

    for _ in range(2):
        observation, info = env.set_state(pickle.loads(snapshot))
        assert ({key: value.tolist() for key, value in observation.items()}, info) == (row(observations), row(infos))
        envs.set_state(pickle.loads(snapshot))
        for action, (wanted, rewards, _, _, wanted_infos) in zip(after, expected, strict=True):
            observation, reward, _, _, info = env.step(action)
            assert {key: value.tolist() for key, value in observation.items()} == row(wanted)
            assert (reward, info) == (rewards[3], row(wanted_infos))
            assert envs.step([action] * 5)[1].tolist() == [reward] * 5


def test_a_copy_keeps_the_plugins_state(make):
    env = make(config=EVERYTHING)
    env.reset(seed=1)
    play(env, [LEFT, FORWARD])
    with copy.deepcopy(env) as other:
        assert_same(run(other, [RIGHT, STOP, FORWARD]), run(env, [RIGHT, STOP, FORWARD]))


class Hidden(Measure):
    """Its state is no row of an attribute, so it saves that itself."""

    name = "hidden"

    def setup(self, state):
        self.pair = (np.zeros(state.num_envs), "steps")

    def reset(self, state, env_ids):
        self.pair[0][env_ids] = 0

    def update(self, state, active):
        self.pair[0][active] += 1
        return self.pair[0]

    def get_state(self, env):
        return self.pair[0][env]

    def set_state(self, env, saved):
        self.pair[0][env] = saved


def test_a_plugin_can_save_its_own_state(make):
    env = make(config=with_plugins(mine=f"{HERE}.Hidden"))
    env.reset()
    play(env, [LEFT] * 2)
    snapshot = env.get_state()
    play(env, [LEFT] * 3)
    assert (env.set_state(snapshot)[1]["hidden"], env.step(LEFT)[4]["hidden"]) == (2, 3)


def test_a_measure_describes_itself_and_null_removes_a_plugin():
    config = read_config({"TASK": {"MEASUREMENTS": ["SPL"], "PLUGINS": OUTSIDE | {"off": None}}})
    spl, turns = measure_specs(config)
    assert spl.name == "spl"
    assert turns == MeasureSpec("turn_count", 0, None, 99, "Turn count", "turns", higher_is_better=False)


class Faulty(Measure):
    high = 1

    def __init__(self, fault=None, name="faulty"):
        self.fault, self.name = fault, name

    def update(self, state, active):
        if active.any() and self.fault == "writes":
            state.pose[0] = 0
        if active.any() and self.fault == "scalar":
            return 0.5
        return np.where(state.action == LEFT, self.fault if isinstance(self.fault, float) else 0, 0)


class NoSpace(Sensor):
    name, space = "words", gym.spaces.Text(5)

    def observe(self, state):
        return None


class Infinite(Reward):
    def __call__(self, state, default):
        return default - np.inf


def faulty(**arguments):
    return {"_target_": f"{HERE}.Faulty"} | arguments


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("no_such_module.Mine", "cannot build no_such_module.Mine: .*No module named 'no_such_module'"),
        (f"{HERE}.Nothing", "cannot build .*Nothing"),
        ("satnav_gym.plugins.Measure", "abstract"),
        ("fractions.Fraction", "must inherit satnav_gym.plugins.Measure"),
        (faulty(colour=1), "unexpected keyword argument 'colour'"),
        (faulty(name="spl"), "'spl' is already in use"),
        (faulty(name="_x y"), "must be a word"),
        (f"{HERE}.NoSpace", "space of numbers"),
        ({"_target_": "satnav_gym.plugins.SeenMap", "size": 10**6}, "from 4 to 4096"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_at_construction(make, plugin, message):
    with pytest.raises(ConfigError, match=rf"TASK\.PLUGINS\.mine: .*{message}"):
        make(config=with_plugins(mine=plugin))


@pytest.mark.parametrize(
    ("plugin", "message", "failed"),
    [
        (faulty(fault=float("nan")), "returned nan in episode example::", [1]),
        (faulty(fault=1.5), "returned 1.5 .* between -inf and 1", [1]),
        (faulty(fault="writes"), "raised ValueError: .*read-only", [0, 1]),
        (faulty(fault="scalar"), r"must return numbers of shape \(3,\)", [0, 1]),
        (f"{HERE}.Infinite", "returned -inf", [0, 1]),
    ],
)
def test_a_bad_step_names_the_plugin_and_ends_only_the_episodes_concerned(closing, plugin, message, failed):
    dataset = SatNavDataset({"SPLIT": "example"})
    task = closing(make_task(read_config(with_plugins(mine=plugin)), dataset.scenes_dir, 3))
    for agent in range(3):
        task.reset(agent, EpisodeSetup.of(dataset[0]))
    with pytest.raises(PluginError, match=rf"TASK\.PLUGINS\.mine {message}"):
        task.step(np.array([FORWARD, LEFT, -1]))
    assert list(task.step_errors) == np.flatnonzero(~task.state.is_running).tolist() == failed
