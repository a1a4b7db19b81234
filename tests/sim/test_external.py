from typing import ClassVar

import numpy as np
import pytest
from gymnasium.spaces import Box

from examples.windy_simulator import WindySimulator
from satnav_gym.compat import Env, Simulator
from satnav_gym.errors import ConfigError, NotNavigableError
from satnav_gym.sim.backend import Backend, apply_action
from tests.envs.test_vector import BUSY, assert_alike
from tests.support.pictures import psnr
from tests.support.world import FORWARD, STEP_M, STOP, assert_same, follow_expert, noise, play

WINDY = "examples.windy_simulator.WindySimulator"
HERE = "tests.sim.test_external"


class InYards(WindySimulator):
    closed: ClassVar = []

    def geodesic_distance(self, position_a, position_b):
        return super().geodesic_distance(position_a, position_b) / 0.9144

    def close(self):
        self.closed.append(self)


class FixedCamera(WindySimulator):
    def get_observations(self):
        return {"rgb": np.zeros((5, 7, 3), np.uint8)}


class Unfinished(Simulator):
    pass


def custom(path, **keys):
    return {"SIMULATOR": {"TYPE": "custom", "CLASS": path, "RGB_SENSOR": {"WIDTH": 16, "HEIGHT": 16}} | keys}


def test_the_example_sees_what_satsim_sees(world, make):
    world.scene(pixels=noise(400, 400, blur=2))
    arguments = world.dataset([world.episode(heading=70)]) | {"image_size": (90, 120)}
    ours, theirs = (make(config=config, **arguments).reset()[0]["rgb"] for config in (None, custom(WINDY)))
    assert psnr(ours, theirs.astype(float)) > 45


def test_it_owns_its_keys_and_the_expert_flies_it(world, fly):
    env = fly(world.episode([(0, 0), (0, 200)]), custom(WINDY, WIND_DRIFT=2))
    assert env.step(FORWARD)[0]["agent_pose"][:2] == pytest.approx([10, 2], abs=0.02)
    assert follow_expert(env)[2]["success"] == 1


def test_measures_use_the_simulators_own_distance(world, closing):
    world.scene()
    env = closing(Env(world.config([world.episode()], **custom(f"{HERE}.InYards"))))
    assert type(env.simulator).__name__ == "InYards"
    env.reset()
    assert env.get_metrics()["distance_to_goal"] == pytest.approx(100 / 0.9144, rel=0.002)
    metrics = play(env, [FORWARD] * 10 + [STOP])[2]["metrics"]
    assert (metrics["path_length"], metrics["spl"]) == pytest.approx((100 / 0.9144, 1), rel=0.002)
    env.close()
    env.close()
    assert env.simulator.closed.count(env.simulator) == 1


def test_a_refused_move_is_blocked_and_a_refused_start_is_an_error(world, fly):
    assert [
        fly(world.episode([(0, north), (0, 0)]), custom(WINDY)).step(FORWARD)[4]["blocked"] for north in (510, 525)
    ] == [False, True]
    with pytest.raises(NotNavigableError):
        fly(world.episode([(0, 560), (0, 0)]), custom(WINDY))


def test_the_vector_env_has_one_for_each_agent(world, make_vec):
    world.scene(pixel_m=4)
    episodes = [world.episode(heading=90 * n, episode_id=n) for n in range(4)]
    arguments = {"config": BUSY | custom(WINDY, WIND_DRIFT=1), "max_steps": 9} | world.dataset(episodes)
    assert_alike(make_vec(3, **arguments), make_vec(3, vectorization_mode="sync", **arguments))


def test_its_camera_may_differ_from_the_config_except_where_a_space_was_promised(world, fly, closing):
    with pytest.raises(ConfigError, match=r"\(5, 7, 3\).*RGB_SENSOR"):
        fly(world.episode(), custom(f"{HERE}.FixedCamera"))
    env = closing(Env(world.config([world.episode()], **custom(f"{HERE}.FixedCamera"))))
    assert env.reset()["rgb"].shape == env.observation_space["rgb"]["shape"] == (5, 7, 3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"SIMULATOR": {"TYPE": "airsim"}}, "SIMULATOR.TYPE is 'airsim'"),
        ({"SIMULATOR": {"TYPE": "custom"}}, "SIMULATOR.CLASS must name"),
        (custom("no_such_package.Sim"), "cannot import no_such_package.Sim"),
        (custom("math.Sim"), "cannot import math.Sim"),
        (custom("Sim"), "with its module"),
        (custom("pathlib.Path"), "must be a subclass"),
        (custom(f"{HERE}.Unfinished"), "must implement action_space"),
    ],
)
def test_a_wrong_class_fails_at_once(make, make_vec, config, message):
    for build in (Env, lambda config: make(config=config), lambda config: make_vec(2, config=config)):
        with pytest.raises(ConfigError, match=message):
            build(config)


class WithDepth(WindySimulator):
    def get_observations(self):
        self.depth = getattr(self, "depth", np.zeros((2, 3), np.float32))
        self.depth[:] = self.position[2] + self.heading  # one buffer for every step, as simulators often have
        return super().get_observations() | {"depth": self.depth, "compass": self.heading, "weather": "fine"}

    @property
    def sensor_suite(self):
        return {"compass": Box(0, 360, (), np.float32)}


def test_its_other_sensors_reach_the_documented_env(world, closing):
    world.scene()
    env = closing(Env(world.config([world.episode()], **custom(f"{HERE}.WithDepth"))))
    first, second = env.reset(), env.step("TURN_RIGHT")[0]
    assert (first["depth"][0, 0], second["depth"][0, 0], second["compass"], second["weather"]) == (50, 65, 15, "fine")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_its_numeric_sensors_reach_gymnasium(world, make_vec, mode):
    world.scene(pixel_m=4)
    arguments = {"config": custom(f"{HERE}.WithDepth"), "max_steps": 9} | world.dataset([world.episode()])
    with pytest.warns(UserWarning, match="'weather' is not numeric"):
        native = make_vec(2, autoreset_mode=mode, **arguments)
        sync = make_vec(2, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **arguments)
    assert native.single_observation_space["compass"] == Box(0, 360, (), np.float32)
    native.reset()
    observations = native.step([2, 3])[0]
    assert (observations["depth"][:, 0, 0].tolist(), observations["compass"].tolist()) == ([395, 65], [345, 15])
    assert observations in native.observation_space
    assert_alike(native, sync)


@pytest.mark.filterwarnings("ignore:.*not numeric")
def test_a_plugin_cannot_hide_one_of_its_sensors(world, fly):
    plugins = {"TASK": {"PLUGINS": {"a": {"_target_": "satnav_gym.plugins.RouteProgress", "name": "depth"}}}}
    with pytest.raises(ConfigError, match="both have a sensor 'depth'"):
        fly(world.episode(), custom(f"{HERE}.WithDepth") | plugins)


class Plane(Backend):
    """A batched simulator with no scenes, whose picture is its heading."""

    def __init__(self, settings, scenes_dir, num_agents, num_threads, speed=1, dtype="float64"):
        self.poses, self.blocked = np.zeros((num_agents, 4), dtype), np.zeros(num_agents, bool)
        self.frame_shape = (settings.rgb_sensor.height, settings.rgb_sensor.width, 3)
        self.motion = (speed * settings.forward_step_size, settings.turn_angle)

    def are_navigable(self, agent, positions):
        return True

    def place(self, agent, scene_id, pose):
        self.poses[agent] = pose

    def move(self, actions):
        for pose, action in zip(self.poses, actions, strict=True):
            apply_action(pose, action, *self.motion)

    def render(self, agents, frames):
        frames[agents] = self.poses[agents, 3, None, None, None] / 2


class NoBackend:
    def __init__(self, *arguments):
        pass


def batched(name, **arguments):
    return {"SIMULATOR": {"BACKEND": {"_target_": name} | arguments}}


def test_a_batched_backend_comes_from_the_config(world, make_vec):
    arguments = {"config": BUSY | batched(f"{HERE}.Plane"), "max_steps": 9} | world.dataset([world.episode()])
    assert_alike(make_vec(3, **arguments), make_vec(3, vectorization_mode="sync", **arguments))
    envs = make_vec(2, **arguments | {"config": batched(f"{HERE}.Plane", speed=2)})
    envs.reset()
    observations, *_, infos = envs.step([FORWARD, 3])
    assert infos["path_length"] == pytest.approx([2 * STEP_M, 0], abs=1e-3)
    assert observations["rgb"][:, 0, 0, 0].tolist() == [0, 7]


def test_satsim_itself_can_be_named_as_the_backend(make):
    named, default = (make(config=config) for config in (batched("satnav_gym.sim.satsim.SatSim"), None))
    assert_same(named.reset(seed=0), default.reset(seed=0))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (batched(f"{HERE}.Plane", dtype="float32"), r"Plane.poses must be .* float64 with shape \(1, 4\)"),
        (batched(f"{HERE}.Nothing"), "SIMULATOR.BACKEND: cannot build"),
        (batched(f"{HERE}.NoBackend"), "lacks poses, blocked"),
    ],
)
def test_a_wrong_backend_fails_at_once(make, config, message):
    with pytest.raises(ConfigError, match=message):
        make(config=config)
