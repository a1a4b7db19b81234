import numpy as np
import pytest

from satnav_gym.compat import Env, ReferencePathFollower, SatNavPathFollower, load_example_task_config
from tests.compat.test_env import NAMES


@pytest.mark.parametrize("wandering", [0, 0.15])
def test_the_path_follower_is_the_expert(make, closing, wandering):
    expert, random = make(split="val_seen", image_size=4, max_steps=80), np.random.default_rng(0)
    env = closing(Env(expert.config))
    for index, episode in enumerate(env.episodes):
        follower, done = ReferencePathFollower(3 if episode.trajectory_type == "LandmarkSet" else 10), False
        follower.reset(episode.reference_path)
        env.reset()
        expert.reset(options={"episode": index})
        while not done:
            action = follower.get_next_action(env.simulator)
            assert type(action) is str
            assert action == follower.get_next_action(env.simulator) == NAMES[expert.expert_action()]
            if action != "STOP" and random.random() < wandering:
                action = random.integers(1, 4)
            expert.step(action)
            done = env.step(action)[1]


def test_the_goal_follower_taken_from_point_to_point_is_the_path_follower(closing):
    env = closing(Env(load_example_task_config()))
    by_goal, by_path = SatNavPathFollower(goal_radius=10), ReferencePathFollower(goal_radius=10)
    for episode in env.episodes:
        env.reset()
        by_goal.reset()
        by_path.reset(episode.reference_path)
        for point in episode.reference_path[1:]:
            while (action := by_goal.get_next_action(point, env.simulator)) != "STOP":
                assert action == by_path.get_next_action(env.simulator)
                env.step(action)
        assert env.step(by_path.get_next_action(env.simulator))[2]["metrics"]["success"] == 1


def test_a_follower_needs_a_path():
    with pytest.raises(RuntimeError, match="no path"):
        ReferencePathFollower().get_next_action(None)
    with pytest.raises(ValueError, match="one or more"):
        ReferencePathFollower().reset([])


def test_a_follower_reports_its_waypoint_and_its_progress(world, closing):
    world.scene()
    env = closing(Env(world.config([world.episode([(0, 0), (0, 20), (0, 40), (0, 60)])])))
    follower, seen = ReferencePathFollower(), []
    assert (follower.get_current_waypoint_index(), follower.get_progress()) == (0, 0)
    env.reset()
    follower.reset(env.current_episode.reference_path)
    while not env.episode_over:
        env.step(follower.get_next_action(env.simulator))
        seen.append((follower.get_current_waypoint_index(), follower.get_progress()))
    assert seen == [(1, 1 / 3)] * 2 + [(2, 2 / 3)] * 2 + [(3, 1)] * 2 + [(4, 1)]
    assert SatNavPathFollower(return_action_string=False).get_next_action(world.at(50, 60), env.simulator) == 3
