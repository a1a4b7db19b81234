"""What `policy=process` adds to a step. Set SATNAV_BENCH_PYTHON to time another interpreter than this one."""

import os
import sys
from contextlib import closing

from benchmarks.harness import Report, best_of
from benchmarks.turning_adapter import TurningAdapter
from satnav_gym.compat import Env
from satnav_gym.evaluation import EpisodeContext, ProcessPolicy

STEPS = 400
LIMIT_US = 1000


def step_seconds(policy, image_size):
    """A whole step: the policy's action, and the environment's move and frame."""
    with Env({"SIMULATOR": {"RGB_SENSOR": {"WIDTH": image_size, "HEIGHT": image_size}}}) as env, closing(policy):
        episode = env.episodes[0]

        def run_episode():
            observation = env.reset_to_episode(episode)
            policy.reset(EpisodeContext(episode, episode.episode_key, "train", 0, 0, 1, STEPS, 0, env))
            for _ in range(STEPS):
                observation, _, _ = env.step(policy.act(observation).action)

        return best_of(5, run_episode) / STEPS


def main():
    report = Report("An adapter in another process")
    python = os.environ.get("SATNAV_BENCH_PYTHON", sys.executable)
    for image_size in (224, 448):
        here_s = step_seconds(TurningAdapter(), image_size)
        there_s = step_seconds(ProcessPolicy(python, "benchmarks.turning_adapter.TurningAdapter"), image_size)
        report.ratio(f"A step at {image_size} px", there_s, "the same adapter in process", here_s)
        report.limit(f"Time added to a step at {image_size} px", (there_s - here_s) * 1e6, LIMIT_US, "µs")
    report.show()
