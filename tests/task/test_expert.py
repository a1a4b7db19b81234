import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.world import FORWARD, LEFT, RIGHT, STOP, assert_same, follow_expert, play

STRAIGHT = [(0, north) for north in range(0, 201, 20)]


@pytest.mark.parametrize(
    ("file", "episode_id", "steps", "distance", "length", "runs"),
    [
        ("geneva", 1, 35, 0.6787, 299.6641, "15F 4L 15F 1S"),
        ("berlin", 1284, 28, 4.4326, 209.7649, "12F 5L 5F 1L 4F 1S"),
        ("geneva", 0, 68, 7.2604, 449.4965, None),
    ],
)
def test_known_flights(shared_data, world, make, file, episode_id, steps, distance, length, runs):
    path = shared_data / "episodes" / f"{file}.json"
    (episode,) = (each for each in json.loads(path.read_bytes())["episodes"] if each["episode_id"] == episode_id)
    world.centre = episode["start_position"][:2]
    world.scene(episode["scene_id"], side_m=1000, pixel_m=4)
    env = make(data_path=path, scenes_dir=world.folder, config={"DATASET": {"EPISODES_ALLOWED": [episode_id]}})
    env.reset()
    actions, _, info = follow_expert(env)
    assert (len(actions), info["success"]) == (steps, 1)
    assert (info["distance_to_goal"], info["path_length"]) == pytest.approx((distance, length), abs=5e-5)
    if runs:
        assert " ".join(f"{len(list(run))}{'SFLR'[action]}" for action, run in itertools.groupby(actions)) == runs
    else:
        assert info["spl"] == 1


@pytest.mark.parametrize(
    ("distance", "heading", "after_forward", "expected"),
    [
        (100, 7, False, FORWARD),
        (100, 8, False, LEFT),
        (100, -8, False, RIGHT),
        (100, 11, True, FORWARD),
        (100, 12, True, LEFT),
        (19, 14, False, FORWARD),
        (19, 16, False, LEFT),
        (19, -22, True, FORWARD),
        (19, -23, True, RIGHT),
        (9.9, 90, False, STOP),
    ],
)
def test_the_tolerance(world, fly, distance, heading, after_forward, expected):
    behind = -10 * after_forward * np.array([np.sin(np.radians(heading)), np.cos(np.radians(heading))])
    env = fly(world.episode([behind, (0, distance)], heading=heading))
    if after_forward:
        env.step(FORWARD)
    assert env.expert_action() == expected


@pytest.mark.parametrize(
    ("kind", "setting", "moves"), [("Road", {}, 10), ("landmarkset", {}, 11), ("Road", {"ARRIVAL_RADIUS": 25}, 9)]
)
def test_the_arrival_radius(world, fly, kind, setting, moves):
    env = fly(world.episode([(0, 0), (0, 108)], trajectory_type=kind), {"TASK": {"EXPERT": setting}})
    assert follow_expert(env)[0] == [FORWARD] * moves + [STOP]


def test_a_goal_beyond_the_path_is_the_last_target(world, fly):
    assert follow_expert(fly(world.episode(goals=[world.at(60, 100)])))[2]["success"] == 1


def test_asking_changes_nothing(world, fly):
    asked, unasked = (fly(world.episode(STRAIGHT)) for _ in range(2))
    for action in [FORWARD, RIGHT, FORWARD, FORWARD, LEFT, FORWARD]:
        assert asked.expert_action() == asked.expert_action()
        assert_same(asked.step(action), unasked.step(action))
    assert asked.expert_action() == unasked.expert_action()


def test_after_straying_it_leads_onward_and_not_back(world, fly):
    env = fly(world.episode(STRAIGHT))
    play(env, [RIGHT] * 6 + [FORWARD] * 2 + [LEFT] * 6 + [FORWARD] * 10)
    flown = env.get_metrics()["path_length"]
    info = follow_expert(env)[2]
    assert info["success"] == 1
    assert info["path_length"] - flown < 115  # of 100 m left; going back for the first point would take 250


def test_after_overshooting_it_returns_to_the_goal(world, fly):
    play(env := fly(world.episode(STRAIGHT)), [FORWARD] * 25)
    assert follow_expert(env)[2]["success"] == 1


def test_it_succeeds_from_wherever_a_learner_has_wandered(make):
    env = make(max_steps=1000)

    @given(
        st.integers(0, 999), st.integers(0, 20), st.lists(st.sampled_from([FORWARD, FORWARD, LEFT, RIGHT]), max_size=20)
    )
    def check(seed, obeyed, wandering):
        env.reset(seed=seed)
        for action in [None] * obeyed + wandering:
            env.step(action or env.expert_action() or LEFT)
        assert follow_expert(env)[2]["success"] == 1

    check()


def test_a_small_slip_never_leaves_it_circling_a_point_that_a_step_cannot_land_on(make):
    env, random = make(image_size=4), np.random.default_rng(0)
    for index, episode in enumerate(env.episodes):
        for _ in range(4 * (episode.trajectory_type == "LandmarkSet")):
            env.reset(options={"episode": index})
            play(env, [*random.integers(1, 4, 4), FORWARD])
            assert follow_expert(env)[2]["success"] == 1, episode.episode_key
