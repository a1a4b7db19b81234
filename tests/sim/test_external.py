from typing import ClassVar

import numpy as np
import pytest

from examples.windy_simulator import WindySimulator
from satnav_gym.compat import Env, Simulator
from satnav_gym.errors import ConfigError, NotNavigableError
from tests.envs.test_vector import BUSY, assert_alike
from tests.support.pictures import psnr
from tests.support.world import FORWARD, STOP, follow_expert, noise, play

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
