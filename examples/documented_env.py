"""Code written for the original SatNav's API runs unchanged below its first two lines."""

from satnav_gym.compat import alias_imports

alias_imports()

from applications.resources import load_example_task_config  # noqa: E402
from satnav.core.env import Env  # noqa: E402
from satnav.navigation import ReferencePathFollower  # noqa: E402

with Env(load_example_task_config()) as env:
    follower = ReferencePathFollower(goal_radius=10)
    for _ in env.episodes:
        observation, done = env.reset(), False
        follower.reset(env.current_episode.reference_path)
        while not done:
            observation, done, info = env.step(follower.get_next_action(env.simulator))
        print(info["episode_key"], info["termination_reason"], f"success {info['metrics']['success']}")
