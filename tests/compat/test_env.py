"""The documented API, statement by statement."""

import json

import numpy as np
import pytest
from omegaconf import OmegaConf

from satnav_gym.compat import (
    Action,
    AgentState,
    Env,
    SatNavDataset,
    SatSimWrapper,
    Simulator,
    VLNEpisode,
    geodesic_distance,
    geodesic_distance_with_altitude,
    load_config,
    load_example_task_config,
)
from satnav_gym.errors import ActionError, ConfigError, NotNavigableError
from tests.envs.test_vector import random_actions
from tests.support.world import ALL_MEASURES, SPHERE, STEP_M, assert_same, play

LOOP = [(0, 0), (0, 100), (100, 100), (0, 0)]
NAMES = ["STOP", "MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT"]


@pytest.fixture
def config(world):
    world.scene()
    world.scene("other")
    episodes = [
        world.episode(episode_id=1, heading=30, instruction="First."),
        world.episode(LOOP, episode_id=2, scene_id="other"),
    ]
    return world.config(episodes, ENVIRONMENT={"MAX_EPISODE_STEPS": 30})


@pytest.fixture
def env(config, closing):
    return closing(Env(config))


def test_the_example_has_two_episodes_at_the_benchmarks_size():
    with Env(load_example_task_config()) as env:
        assert (len(env.episodes), env.reset()["rgb"].shape) == (2, (448, 448, 3))
    with pytest.raises(RuntimeError, match="closed"):
        env.reset()


def test_a_config_may_be_a_dict_a_dictconfig_or_edited_after_loading(config, world, closing):
    OmegaConf.save(config, world.folder / "task.yaml")
    loaded = load_config(world.folder / "task.yaml")
    loaded.ENVIRONMENT.MAX_EPISODE_STEPS = 3
    assert [closing(Env(each)).max_episode_steps for each in (config, OmegaConf.create(config), loaded)] == [30, 30, 3]


def test_an_explicit_dataset_is_flown_over_the_configs_scenes(config, world, closing):
    dataset = SatNavDataset(load_config(config).DATASET)
    dataset.episodes = dataset.episodes[:1]
    (elsewhere := world.folder / "elsewhere").mkdir()
    world.folder = elsewhere
    world.scene(pixels=np.full((400, 400, 3), 77, np.uint8))
    env = closing(
        Env({"DATASET": {"SCENES_DIR": str(elsewhere)}, "SIMULATOR": {"RGB_SENSOR": {"WIDTH": 400}}}, dataset=dataset)
    )
    assert env.episodes == dataset.episodes
    assert np.array_equal(env.reset()["rgb"], np.full((448, 400, 3), 77))


def test_the_users_episodes_never_fly_over_the_bundled_scenes(config):
    with pytest.raises(ConfigError, match="SCENES_DIR"):
        Env({}, dataset=SatNavDataset({"DATA_PATH": config["DATASET"]["DATA_PATH"]}))


def test_without_a_dataset_there_are_no_episodes_but_one_can_be_given(env, world, closing):
    bare = closing(Env({"DATASET": {"SCENES_DIR": str(world.folder)}}))
    assert bare.episodes == []
    with pytest.raises(RuntimeError, match="no dataset"):
        bare.reset()
    assert bare.reset_to_episode(env.episodes[0])["instruction"] == {"text": "First."}


def test_an_empty_dataset_is_rejected_at_construction(world):
    with pytest.raises(ValueError, match="empty"):
        Env(world.config([]))


def test_episodes_come_in_order_and_run_out_unless_cycling(env, config, closing):
    cycling = closing(Env(config, cycle=True))
    assert [env.reset() and env.current_episode.episode_id for _ in range(2)] == ["1", "2"]
    with pytest.raises(RuntimeError, match="exhausted"):
        env.reset()
    assert [cycling.reset() and cycling.current_episode.episode_id for _ in range(5)] == list("12121")


def test_properties_before_any_reset(env):
    assert (env.current_episode, env.last_step_info, env.episode_over, env.get_metrics()) == (None, None, False, {})
    assert isinstance(env.episodes, list) and isinstance(env.episodes[0], VLNEpisode)
    assert isinstance(env.simulator, Simulator) and isinstance(env.simulator, SatSimWrapper)
    assert env.observation_space["rgb"]["shape"] == (16, 16, 3)
    assert env.observation_space.keys() == {"rgb", "instruction"}
    assert env.action_space["actions"] == NAMES


@pytest.mark.parametrize("direct", [False, True])
def test_a_reset_clears_everything_and_places_the_agent(env, world, direct):
    env.reset()
    play(env, [1, 2, 0])
    observation = env.reset_to_episode(env.episodes[1]) if direct else env.reset()
    assert (env.current_episode, env.last_step_info, env.episode_over) == (env.episodes[1], None, False)
    assert env.agent_state == AgentState(world.at(), 0)
    assert env.agent_state.position.tolist() == world.at()
    assert observation["agent_pose"].tobytes() == np.float32([0, 0, 0, 1]).tobytes()
    assert env.get_metrics()["path_length"] == 0
    assert env.step(2)[2]["elapsed_steps"] == 1


def test_reset_to_episode_bypasses_the_order(env):
    env.reset_to_episode(env.episodes[1])
    env.reset()
    assert env.current_episode.episode_id == "1"


def test_stepping_before_a_reset_or_after_the_end_is_a_runtime_error(env):
    with pytest.raises(RuntimeError, match="reset"):
        env.step("STOP")
    env.reset()
    env.step("STOP")
    with pytest.raises(RuntimeError, match="over"):
        env.step("STOP")


def test_observations(env):
    env.reset()
    observation = play(env, [1, 1, *[3] * 6, 1])[0]
    assert (observation["rgb"].shape, observation["rgb"].dtype) == ((16, 16, 3), np.uint8)
    assert observation["instruction"] == {"text": "First."}
    assert observation["agent_pose"].dtype == np.float32
    assert observation["agent_pose"] == pytest.approx([2 * STEP_M, STEP_M, 1, 0], abs=1e-3)


@pytest.mark.parametrize(("number", "metres", "heading"), [(0, 0, 30), (1, STEP_M, 30), (2, 0, 15), (3, 0, 45)])
def test_each_action_in_each_form(env, world, number, metres, heading):
    assert Action[NAMES[number]] == NAMES[number]
    for action in (number, NAMES[number], {"action": NAMES[number]}, Action[NAMES[number]]):
        env.reset_to_episode(env.episodes[0])
        assert env.step(action)[1] == (number == 0)
        assert SPHERE.inv(*world.centre, *env.agent_state.position[:2])[2] == pytest.approx(metres, abs=1e-4)
        assert env.agent_state.rotation == heading


@pytest.mark.parametrize("action", ["stop", "HOVER", 4, -1, {"name": "STOP"}, 1.0, None], ids=repr)
def test_invalid_actions(env, action):
    env.reset()
    with pytest.raises(ActionError):
        env.step(action)


@pytest.mark.parametrize(
    ("actions", "stop_called", "max_steps_reached", "reason"),
    [
        ([2], False, False, None),
        ([2, 0], True, False, "stop"),
        ([2] * 30, False, True, "max_steps"),
        ([2] * 29 + [0], True, True, "stop"),
    ],
)
def test_info(env, actions, stop_called, max_steps_reached, reason):
    env.reset()
    _, done, info = play(env, actions)
    assert done is env.episode_over is (reason is not None)
    assert env.last_step_info is info
    assert_same(
        info,
        {
            "metrics": env.get_metrics(),
            "episode_id": "1",
            "episode_key": "test::town::1",
            "scene_id": "town",
            "elapsed_steps": len(actions),
            "episode_over": done,
            "stop_called": stop_called,
            "max_steps_reached": max_steps_reached,
            "termination_reason": reason,
        },
    )
    assert list(info["metrics"]) == ["distance_to_goal", "success", "oracle_success", "spl", "path_length"]


def test_reaching_the_goal_does_not_end_the_episode_and_only_stop_succeeds(env):
    env.reset()
    _, done, info = play(env, [2, 2, *[1] * 10])
    assert (done, info["metrics"]["success"], info["metrics"]["oracle_success"]) == (False, 0, 1)
    assert env.step("STOP")[2]["metrics"]["spl"] == pytest.approx(1, abs=1e-4)


def test_a_loop_does_not_succeed_without_leaving(env):
    env.reset_to_episode(env.episodes[1])
    assert env.step("STOP")[2]["metrics"] == dict.fromkeys(env.get_metrics(), 0)


def test_a_blocked_move_keeps_the_position_and_takes_a_step(env):
    env.reset_to_episode(env.episodes[1])
    info = play(env, [1] * 20)[2]
    assert (info["elapsed_steps"], info["metrics"]["path_length"]) == (20, pytest.approx(12 * STEP_M, abs=1e-3))


def test_a_start_without_room_or_a_scene_is_rejected_and_the_next_episode_flies(world, closing):
    world.scene()
    env = closing(
        Env(world.config([world.episode(altitude_m=200), world.episode(scene_id="Oslo"), world.episode(episode_id=3)]))
    )
    with pytest.raises(NotNavigableError, match="test::town::0"):
        env.reset()
    with pytest.raises(FileNotFoundError, match=r"Oslo\.tif"):
        env.reset()
    env.reset()
    assert env.current_episode.episode_id == "3"


def test_close_is_safe_to_repeat_and_keeps_the_scores(env):
    env.reset()
    metrics = env.step(1)[2]["metrics"]
    env.close()
    env.close()
    assert env.get_metrics() == metrics
    with pytest.raises(RuntimeError):
        env.step(1)


def test_only_the_runtime_form_of_an_episode_holds_a_path(env, world):
    public, runtime = env.episodes[0].to_dict(), env.episodes[0].to_dict(include_runtime=True)
    assert world.folder.name not in json.dumps(public)
    assert runtime == public | {
        "split": "test",
        "episode_key": "test::town::1",
        "scene_path": str(world.folder / "town.tif"),
    }


def test_moving_the_simulator_directly_leaves_steps_and_measures_alone(env, world):
    env.reset()
    metrics, simulator = env.get_metrics(), env.simulator
    simulator.set_agent_state(world.at(0, 50), -360)
    observations = [simulator.step(action) for action in ("MOVE_FORWARD", 0)]
    assert (env.get_metrics(), env.episode_over, env.last_step_info) == (metrics, False, None)
    assert env.agent_state.position == pytest.approx(world.at(0, 60), abs=1e-8)
    assert_same(simulator.get_observations(), observations[0])
    assert env.step("TURN_LEFT")[2]["elapsed_steps"] == 1


def test_the_simulator_on_its_own(config, env, world, closing):
    simulator = closing(SatSimWrapper(load_config(config).SIMULATOR, world.folder))
    with pytest.raises(RuntimeError, match="no scene"):
        simulator.is_navigable(world.at())
    simulator.reset("other.tif")
    for call in (simulator.get_agent_state, simulator.get_observations, lambda: simulator.step(1)):
        with pytest.raises(RuntimeError, match="set_agent_state"):
            call()
    assert [simulator.is_navigable(world.at(100, 0, altitude)) for altitude in (50, 80)] == [True, False]
    with pytest.raises(NotNavigableError):
        simulator.set_agent_state(world.at(100, 0, 80), 0)
    simulator.set_agent_state(tuple(world.at()), 0)
    assert_same(simulator.get_observations()["rgb"], env.reset_to_episode(env.episodes[1])["rgb"])
    assert (simulator.sensor_suite["rgb"]["shape"], simulator.action_space) == ((16, 16, 3), NAMES)
    assert simulator.geodesic_distance(world.at(), world.at(0, 0, 80)) == 30


def test_geodesic_distance_is_along_the_ground_and_takes_two_coordinates_or_three():
    a, b = [13.4, 52.5], [13.41, 52.51]
    ground_m = SPHERE.inv(*a, *b)[2]
    for pair in ((a, b), ([*a, 50], b), (np.array([*a, 50]), (*b, 950))):
        assert geodesic_distance(*pair) == pytest.approx(ground_m)
    assert geodesic_distance_with_altitude([*a, 50], [*b, 950]) == pytest.approx(np.hypot(ground_m, 900))
    assert geodesic_distance_with_altitude([*a, 50], a) == 50
    with pytest.raises(ValueError, match=r"\[lon, lat\] or \[lon, lat, alt\]"):
        geodesic_distance([1], b)


def test_a_position_is_a_list_that_has_tolist():
    state = AgentState(np.array([1, 2, 3], np.float32), np.float32(90))
    assert json.dumps([state.position, state.rotation]) == "[[1.0, 2.0, 3.0], 90.0]"
    assert state.position and (state.position == [1, 2, 3]) is True
    assert type(state.position.tolist()) is list and state == AgentState([1, 2, 3], 90) != AgentState([1, 2, 4], 90)


def test_actions_convert_between_names_and_ids():
    assert NAMES == Action.ALL_ACTIONS == [f"{action}" for action in Action] == list(map(str, Action))
    assert [Action.get_action_index(name) for name in NAMES] == [0, 1, 2, 3]
    assert [Action.get_action_from_index(index) for index in np.arange(4)] == NAMES
    assert [Action.is_valid_action(each) for each in ("STOP", "stop", 0)] == [True, False, False]
    with pytest.raises(ValueError, match="not an action"):
        Action.get_action_index("stop")
    for index in (-1, 4):
        with pytest.raises(IndexError, match="0 to 3"):
            Action.get_action_from_index(index)


def test_the_documented_env_and_the_gymnasium_env_agree(make, closing):
    config = {"TASK": {"MEASUREMENTS": [*ALL_MEASURES, "TOP_DOWN_MAP"], "TOP_DOWN_MAP": {"MAP_RESOLUTION": 64}}}
    gymnasium_env = make(config=config, image_size=100, max_steps=25, text=True)
    env = closing(Env(gymnasium_env.config))
    for index, actions in enumerate(random_actions(8, 25)):
        assert_same(env.reset(), gymnasium_env.reset(options={"episode": index})[0])
        for action in actions:
            (observation, done, info), (expected, _, *flags, _) = env.step(action), gymnasium_env.step(action)
            assert_same((observation, done, info["metrics"]), (expected, any(flags), gymnasium_env.get_metrics()))
            if done:
                break
