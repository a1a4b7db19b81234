import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.world import FORWARD, LEFT, MERCATOR, RIGHT, SPHERE, STEP_M, STOP, assert_same, follow_expert, play

STRAIGHT = [(0, north) for north in range(0, 201, 20)]


def as_runs(actions):
    return " ".join(f"{len(list(run))}{'SFLR'[action]}" for action, run in itertools.groupby(actions))


def plain_expert(episode):
    """The expert's rule on pyproj's geometry. Returns its actions, its distance to the goal and its path's length."""
    here, heading, goal = episode["start_position"][:2], episode["start_rotation"], episode["goals"][0]["position"][:2]
    radius_m, actions, length_m = 3 if episode["trajectory_type"] == "LandmarkSet" else 10, [], 0
    for target in [*(point[:2] for point in episode["reference_path"][1:]), goal]:
        while (line := SPHERE.inv(*here, *target))[2] > radius_m:
            error = (line[0] - heading + 180) % 360 - 180
            if abs(error) > (15 if line[2] <= 2 * radius_m else 7.5) * (1.5 if actions[-1:] == [FORWARD] else 1):
                actions.append(RIGHT if error > 0 else LEFT)
                heading += 15 * np.sign(error)
                continue
            (x, y), step = MERCATOR.transform(*here), 10 / np.cos(np.radians(here[1]))
            east, north = step * np.sin(np.radians(heading)), step * np.cos(np.radians(heading))
            before, here = here, MERCATOR.transform(x + east, y + north, direction="INVERSE")
            actions.append(FORWARD)
            length_m += SPHERE.inv(*before, *here)[2]
    return [*actions, STOP], SPHERE.inv(*here, *goal)[2], length_m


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
    assert actions == plain_expert(episode)[0]
    assert (len(actions), info["success"]) == (steps, 1)
    assert (info["distance_to_goal"], info["path_length"]) == pytest.approx((distance, length), abs=5e-5)
    if runs:
        assert as_runs(actions) == runs
    else:
        assert info["spl"] == 1


def dense(*legs):
    """A route of (heading, metres) legs, with a point every 20 m and at each corner, as the benchmark's have."""
    points = [np.zeros(2)]
    for heading, length_m in legs:
        corner, direction = points[-1], np.array([np.sin(np.radians(heading)), np.cos(np.radians(heading))])
        points += [corner + along_m * direction for along_m in [*range(20, length_m, 20), length_m]]
    return points


@pytest.mark.parametrize(
    ("kind", "legs", "runs"),
    [
        # The shape of the benchmark's Geneva episode 1, and its known answer.
        ("LandmarkSet", [(45, 150), (-15, 150)], "15F 4L 15F 1S"),
        # Worked out on paper: the expert stops 10 m or less short of the goal.
        ("Road", [(0, 95)], "9F 1S"),
        ("LandmarkSet", [(0, 100), (90, 100), (180, 100), (270, 100)], "10F 6R 10F 6R 10F 6R 10F 1S"),
    ],
)
def test_known_flights_that_need_no_data(world, fly, kind, legs, runs):
    actions, _, info = follow_expert(fly(world.episode(dense(*legs), heading=legs[0][0], trajectory_type=kind)))
    assert (as_runs(actions), info["success"]) == (runs, 1)
    assert info["path_length"] == pytest.approx(actions.count(FORWARD) * STEP_M, abs=1e-3)


def test_it_agrees_with_a_plain_implementation_on_every_bundled_route(make):
    env = make(split="val_seen", image_size=4)
    assert {episode.trajectory_type for episode in env.episodes} == {"Boundary", "LandmarkSet", "Road"}
    for index, episode in enumerate(env.episodes):
        env.reset(options={"episode": index})
        (actions, _, info), (expected, distance_m, length_m) = follow_expert(env), plain_expert(episode.to_dict())
        assert actions == expected, episode.episode_key
        assert (info["distance_to_goal"], info["path_length"]) == pytest.approx((distance_m, length_m), abs=1e-5)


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
