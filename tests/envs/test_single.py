import collections
import json
import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from omegaconf import OmegaConf

from satnav_gym import decode_instruction
from satnav_gym.errors import ActionError, ConfigError, EpisodeError, NotNavigableError, SceneError
from tests.support.world import FORWARD, STOP, assert_same, noise

UNICODE = "Survolez l\u2019église,\npuis tournez à gauche — 然后停止 🚁"


@pytest.mark.parametrize("text", [False, True])
def test_gymnasiums_checker_passes_with_no_warning(make, text):
    check_env(make(text=text, render_mode="rgb_array", image_size=None))


def test_the_default_observation_and_info(make):
    env = make(image_size=None)
    observation, info = env.reset(seed=0)
    shapes = {key: (value.shape, value.dtype) for key, value in observation.items()}
    assert shapes == {
        "rgb": ((448, 448, 3), "uint8"),
        "agent_pose": ((4,), "float32"),
        "instruction": ((2048,), "uint8"),
    }
    assert observation["agent_pose"].tobytes() == np.float32([0, 0, 0, 1]).tobytes()
    assert env.observation_space["agent_pose"].is_bounded()
    assert env.current_episode is env.episodes[info["episode_index"]]
    assert (env.current_episode.split, env.spec.max_episode_steps) == ("train", None)
    types = dict.fromkeys(["distance_to_goal", "success", "oracle_success", "spl", "path_length"], float)
    types |= dict.fromkeys(["is_success", "blocked", "stop_called", "max_steps_reached"], bool)
    types |= dict.fromkeys(["episode_index", "elapsed_steps"], int)
    for each in (info, env.step(FORWARD)[4]):
        assert {key: type(value) for key, value in each.items()} == types


@pytest.mark.parametrize(
    ("text", "fixed", "length"), [(UNICODE, None, 2048), ("é" * 1500, None, 3000), (UNICODE, 99, 99), ("", None, 2048)]
)
def test_instructions_are_never_cut(world, fly, text, fixed, length):
    observation = fly(world.episode(instruction=text), {"TASK": {"INSTRUCTION_LENGTH": fixed}}).observe()
    assert observation["instruction"].tobytes() == text.encode().ljust(length, b"\0")
    assert decode_instruction(observation["instruction"]) == text


def test_a_fixed_length_that_is_too_short_is_an_error(world, fly):
    with pytest.raises(ConfigError, match=r"INSTRUCTION_LENGTH is 5.*test::town::0 has 7 bytes"):
        fly(world.episode(), {"TASK": {"INSTRUCTION_LENGTH": 5}})


def test_text_mode(world, fly):
    env = fly(world.episode(instruction=UNICODE), text=True)
    observation, *_, info = env.step(FORWARD)
    assert observation["instruction"] == {"text": UNICODE}
    assert observation in env.observation_space
    assert (info["episode_key"], info["episode_id"], info["scene_id"]) == ("test::town::0", "0", "town")


def test_every_form_of_an_action_is_the_same(world, fly):
    env, results = fly(world.episode()), []
    for action in (1, np.int8(1), np.array(1), "MOVE_FORWARD", {"action": "MOVE_FORWARD"}, {"action": 1}):
        env.reset()
        results.append(env.step(action))
        assert_same(results[-1], results[0])


@pytest.mark.parametrize(
    "action", [-1, 4, 1.0, True, None, "move_forward", {"move": 1}, [1], np.array([1, 2])], ids=repr
)
def test_a_bad_action_is_named_and_costs_nothing(world, fly, action):
    env = fly(world.episode())
    with pytest.raises(ActionError, match="is not an action") as raised:
        env.step(action)
    assert repr(action) in str(raised.value)
    assert env.step(FORWARD)[4]["elapsed_steps"] == 1


def test_possible_actions_forbids_and_never_renumbers(world, fly):
    env = fly(world.episode(), {"TASK": {"POSSIBLE_ACTIONS": ["TURN_RIGHT", "STOP"]}})
    with pytest.raises(ActionError, match=r"MOVE_FORWARD is not in TASK\.POSSIBLE_ACTIONS"):
        env.step(1)
    env.step(3)
    assert (env.action_space.n, env.agent_state.rotation) == (4, 15)


def test_calls_at_the_wrong_time(make):
    env = make(render_mode="rgb_array")
    for call in (lambda: env.step(STOP), env.render, env.expert_action, env.get_metrics, env.get_state):
        with pytest.raises(gym.error.ResetNeeded, match="no episode has begun"):
            call()
    env.reset()
    env.step(STOP)
    with pytest.raises(RuntimeError, match="the episode is over"):
        env.step(STOP)
    env.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.reset()


def test_what_a_call_returns_is_the_callers(make):
    env, twin = make(render_mode="rgb_array"), make()
    observation, info = env.reset(seed=1)
    twin.reset(seed=1)
    assert np.array_equal(env.render(), observation["rgb"])
    for array in (*observation.values(), env.render()):
        array[:] = 9
    env.agent_state.position[:] = 9, 9, 9
    info.clear()
    assert_same(env.step(FORWARD), twin.step(FORWARD))
    assert all((array == 9).all() for array in observation.values())


def test_draws_are_seeded_uniform_and_endless(make):
    env = make(split="val_seen", image_size=4)

    def draws(seed, count):
        return [env.reset(seed=None if n else seed)[1]["episode_index"] for n in range(count)]

    assert draws(1, 20) == draws(1, 20) != draws(2, 20)
    counts = collections.Counter(draws(0, 100 * len(env.episodes)))
    assert len(counts) == len(env.episodes)
    assert 60 < min(counts.values()) <= max(counts.values()) < 140


def test_file_order_cycles_and_a_seed_rewinds_it(make):
    env = make(split="example", config={"ENVIRONMENT": {"EPISODE_ORDER": "file"}})
    assert [env.reset(seed=seed)[1]["episode_index"] for seed in (None, None, None, 5, None)] == [0, 1, 0, 0, 1]


def test_picking_an_episode(make):
    env = make()
    for choice in ("train::nowhere::1", len(env.episodes), -1, 1.5):
        with pytest.raises(EpisodeError, match="there is no episode"):
            env.reset(options={"episode": choice})
    with pytest.raises(ConfigError, match="no option 'episode_id'"):
        env.reset(options={"episode_id": 3})
    for choice in (7, np.int64(7), env.episodes[7].episode_key):
        assert env.reset(options={"episode": choice})[1]["episode_index"] == 7


def test_starts_outside_the_bounds_are_left_out_with_one_warning(world, make):
    world.scene()
    episodes = [world.episode([(east, 0), (0, 0)], episode_id=east) for east in (150, 50, 9000)]
    with pytest.warns(UserWarning, match="2 episode.*test::town::150, test::town::9000"):
        env = make(**world.dataset(episodes))
    assert {env.reset()[1]["episode_index"] for _ in range(20)} == {1}
    with pytest.raises(NotNavigableError, match="test::town::150"):
        env.reset(options={"episode": 0})
    with pytest.raises(NotNavigableError, match="every episode"):
        make(**world.dataset(episodes[:1]))


def test_swapped_coordinates_and_a_scenes_letter_case_are_named(world, make):
    world.scene("Zu\u0308rich")
    lon, lat, altitude = world.at()
    with pytest.raises(NotNavigableError, match="latitude and longitude look swapped"):
        make(**world.dataset([world.episode(scene_id="Z\u00fcrich", start_position=[lat, lon, altitude])]))
    with pytest.raises(FileNotFoundError, match="letter case matters, and it has Z\u00fcrich"):
        make(**world.dataset([world.episode(scene_id="z\u00fcrich")]))


def test_starts_in_a_collar_are_left_out_when_drawn(world, make):
    pixels = np.maximum(noise(600, 600), 1)
    pixels[:, :250] = 0
    world.scene(pixels=pixels, nodata=0)
    episodes = [world.episode([(east, 0), (200, 0)], episode_id=east) for east in (-150, 100)]
    env = make(**world.dataset(episodes))
    with pytest.warns(UserWarning, match="1 episode.*test::town::-150") as warned:
        assert {env.reset(seed=seed)[1]["episode_index"] for seed in range(20)} == {1}
    assert len(warned) == 1
    with pytest.raises(NotNavigableError, match="every episode"):
        make(**world.dataset(episodes[:1])).reset()


def test_missing_scenes_are_named_at_construction(world, make):
    world.scene()
    with pytest.raises(FileNotFoundError, match=rf"no Oslo\.tif.*{world.folder.name};.*; also missing: Lima"):
        make(**world.dataset([world.episode(scene_id=name) for name in ("town", "Oslo", "Lima")]))


@pytest.mark.parametrize("kept", [0, 100, 0.5, 0.999])
@pytest.mark.parametrize("profile", [{}, {"compress": "deflate", "tiled": True}, {"interleave": "band"}])
def test_a_truncated_scene_is_named_at_construction(world, make, profile, kept):
    path = world.scene(**profile)
    os.truncate(path, kept if isinstance(kept, int) else int(kept * path.stat().st_size))
    with pytest.raises(SceneError, match=r"town\.tif.*truncated"):
        make(**world.dataset([world.episode()]))


def test_bad_arguments_are_named(world, make):
    with pytest.raises(ConfigError, match="SCENES_DIR"):
        make(data_path=world.dataset([world.episode()])["data_path"])
    with pytest.raises(EpisodeError, match="empty"):
        make(**world.dataset([]))
    with pytest.raises(ConfigError, match="image_size"):
        make(image_size=(1, 2, 3))


def test_shortcuts_win_and_the_spec_is_json(world, make):
    world.scene()
    config = OmegaConf.create({"SIMULATOR": {"RGB_SENSOR": {"WIDTH": 99}, "TURN_ANGLE": 30}, "DATASET": {"SPLIT": "a"}})
    env = make(config=config, split="b", image_size=(20, 30), **world.dataset([world.episode()]))
    assert isinstance(json.loads(env.spec.to_json())["kwargs"]["data_path"], str)
    with gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json())) as again:
        for each in (env, again):
            assert each.reset()[0]["rgb"].shape == (20, 30, 3)
            each.step(3)
            assert (each.current_episode.split, each.agent_state.rotation) == ("b", 30)
