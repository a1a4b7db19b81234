import collections
import math

import numpy as np
import pytest

from satnav_gym.errors import ConfigError
from tests.support.world import ALL_MEASURES, FORWARD, SPHERE, STOP, assert_same, follow_expert, play

LOOP = [(0, 0), (0, 100), (100, 100), (100, 0), (0, 0)]


def starting(**start):
    return {"ENVIRONMENT": {"START": start}, "TASK": {"MEASUREMENTS": ALL_MEASURES}}


def test_by_default_an_episode_starts_exactly_as_written(make):
    env = make()
    env.reset(seed=0)
    episode = env.current_episode
    assert (env.agent_state.position.tolist(), env.agent_state.rotation) == (
        episode.start_position,
        episode.start_rotation,
    )


def test_jitter_is_seeded_and_fills_its_ranges(world, fly):
    env = fly(world.episode(heading=100), starting(POSITION_JITTER=20, HEADING_JITTER=30, ALTITUDE_JITTER=10))
    assert_same(env.reset(seed=1), env.reset(seed=1))
    offsets = []
    for _ in range(300):
        observation, info = env.reset()
        (lon, lat, altitude), heading = env.agent_state.position, env.agent_state.rotation
        offsets.append((SPHERE.inv(lon, lat, *world.centre)[2] / 20, (heading - 100) / 30, (altitude - 50) / 10))
        assert observation["agent_pose"].tolist() == [0, 0, 0, 1]
        assert info["distance_to_goal"] == pytest.approx(SPHERE.inv(lon, lat, *world.at(0, 100)[:2])[2])
        assert {point[2] for point in [*env.current_episode.reference_path, env.current_episode.goals[0].position]} == {
            altitude
        }
    assert np.min(offsets, axis=0) == pytest.approx([0, -1, -1], abs=0.15)
    assert np.max(offsets, axis=0) == pytest.approx([1, 1, 1], abs=0.05)
    assert np.abs(offsets).max() <= 1
    assert env.episodes[0].start_position == world.at()


def test_the_expert_succeeds_from_every_randomised_start(make):
    env = make(
        image_size=4, config=starting(POSITION_JITTER=60, HEADING_JITTER=180, ALTITUDE_JITTER=80, ROUTE_FRACTION=[0, 1])
    )
    for index, episode in enumerate(env.episodes):
        env.reset(seed=index, options={"episode": index})
        assert env.current_episode.start_position != episode.start_position
        assert follow_expert(env)[2]["success"] == 1, episode.episode_key


def test_a_climb_never_takes_the_route_out_of_the_imagery(world, fly):
    env = fly(world.episode([(0, 300), (0, 520)]), starting(ALTITUDE_JITTER=100))
    for seed in range(30):
        env.reset(seed=seed)
        assert 0 < env.agent_state.position[2] < 90 / math.sqrt(2)
        assert follow_expert(env)[2]["success"] == 1


def test_a_jittered_loop_must_still_leave_and_return(world, fly):
    env = fly(world.episode(LOOP), starting(POSITION_JITTER=19))
    starts_outside_the_radius = 0
    for seed in range(20):
        distance = env.reset(seed=seed)[1]["distance_to_goal"]
        starts_outside_the_radius += distance > 10
        azimuth = SPHERE.inv(*env.agent_state.position[:2], *world.centre)[0]
        info = play(env, [3] * round(azimuth % 360 / 15) + [FORWARD] * round(distance / 10) + [STOP])[4]
        assert (info["distance_to_goal"] < 10, info["success"]) == (True, 0)
    assert starts_outside_the_radius


def test_a_start_partway_is_an_ordinary_episode_on_the_rest_of_the_route(world, fly):
    env = fly(world.episode([(0, 0), (0, 100), (100, 100)]), starting(ROUTE_FRACTION=[0.7, 0.7]))
    ordinary = fly(world.episode([(40, 100), (100, 100)], heading=90), starting())
    assert env.agent_state.position == pytest.approx(ordinary.agent_state.position, abs=1e-7)
    (actions, earned, info), expected = follow_expert(env), follow_expert(ordinary)
    assert (actions, earned, info) == (
        expected[0],
        pytest.approx(expected[1], abs=1e-3),
        pytest.approx(expected[2], abs=1e-2),
    )


@pytest.mark.parametrize("route", [LOOP, LOOP[:3]])
def test_the_latest_start_still_has_a_way_to_fly(world, fly, route):
    env = fly(world.episode(route), starting(ROUTE_FRACTION=[1, 1]))
    assert env.get_metrics()["distance_to_goal"] == pytest.approx(20, abs=0.01)
    assert follow_expert(env)[2]["success"] == 1


def test_the_curriculum_moves_at_run_time(world, make_vec):
    world.scene()
    envs = make_vec(8, **world.dataset([world.episode()]))
    assert envs.reset(seed=0)[1]["distance_to_goal"] == pytest.approx([100] * 8, abs=0.2)
    envs.set_route_fraction(0.5, 0.6)
    envs.step([STOP] * 8)
    distances = envs.step([STOP] * 8)[4]["distance_to_goal"]
    assert 39.9 < distances.min() < distances.max() < 50
    with pytest.raises(ConfigError, match="ROUTE_FRACTION"):
        envs.set_route_fraction(0.5, 1.5)


def test_shards_are_disjoint_and_cover_the_episodes(make):
    shards = []
    for rank in range(4):
        env = make(split="val_seen", image_size=4, config={"ENVIRONMENT": {"RANK": rank, "WORLD_SIZE": 4}})
        shards += {env.reset(seed=seed)[1]["episode_index"] for seed in range(100)}
    assert sorted(shards) == list(range(len(env.episodes)))
    with pytest.raises(ConfigError, match="gets none"):
        make(split="example", config={"ENVIRONMENT": {"RANK": 2, "WORLD_SIZE": 3}})


def test_scene_order_keeps_a_batch_on_a_few_scenes_and_still_draws_evenly(world, make_vec):
    sizes = {f"scene{index}": 1 + index % 3 for index in range(8)}
    for name in sizes:
        world.scene(name, pixel_m=8)
    episodes = [world.episode(scene_id=name, episode_id=n) for name, size in sizes.items() for n in range(size)]
    order = {"EPISODE_ORDER": "scenes", "SCENES_AT_ONCE": 2, "STEPS_PER_SCENE_GROUP": 30}
    envs, counts = (
        make_vec(16, image_size=4, config={"ENVIRONMENT": order}, **world.dataset(episodes)),
        collections.Counter(),
    )
    envs.reset(seed=0)
    scenes_in_use = []
    for actions in np.random.default_rng(0).integers(0, 2, (720, 16)) * 2:
        infos = envs.step(actions)[4]
        counts.update(infos["episode_index"][infos["elapsed_steps"] == 0].tolist())
        scenes_in_use.append(len({episode.scene_id for episode in envs.current_episode}))
    assert np.median(scenes_in_use) == 2
    assert max(scenes_in_use) <= 4
    assert list(counts.values()) == pytest.approx([counts.total() / len(episodes)] * len(episodes), rel=0.25)
