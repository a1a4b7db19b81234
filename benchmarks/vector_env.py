"""`gym.make_vec`, with the expert flying every env. Times are for each agent's step, resets included."""

import threading

import gymnasium as gym
import numpy as np
import psutil

from benchmarks import baselines, workload
from benchmarks.harness import Report, best_of_three_processes, in_clean_process, seconds

STEPS = 100
PLUGINS = ("WrongStopPenalty", "RouteProgress", "RouteCoverage", "SeenMap")


def make(num_envs, size, scenes=("large",), **kwargs):
    return gym.make_vec("SatNav-v0", num_envs, image_size=size, **workload.dataset(scenes=scenes), **kwargs)


def record(num_envs, steps=STEPS):
    """The expert's actions, and the poses that they lead to."""
    envs, actions, poses = make(num_envs, 84), [], []
    envs.reset(seed=0)
    for _ in range(steps):
        actions.append(envs.expert_action())
        envs.step(actions[-1])
        poses += [(*state.position, state.rotation) for state in envs.agent_state]
    envs.close()
    return np.array(actions), np.array(poses)


def replay(actions, size, repeats=5, **kwargs):
    envs, times = make(actions.shape[1], size, **kwargs), []

    def fly():
        for each in actions:
            observations = envs.step(each)[0]  # held over the next step, as a training loop holds it
        return observations

    for _ in range(repeats):
        envs.reset(seed=0)
        times.append(seconds(fly))
    envs.close()
    return min(times) / actions.size


def random_policy(size):
    """A quarter of these actions are STOP, so this is mostly the cost of resets."""
    return replay(np.random.default_rng(0).integers(0, 4, (STEPS, 64)), size, num_threads=1)


def roam(size, scenes):
    """Ever new episodes, once the cache has filled."""
    envs = gym.make_vec("SatNav-v0", 64, image_size=size, **workload.dataset(4000, scenes))
    envs.reset(seed=0)

    def fly():
        for _ in range(2 * STEPS):
            envs.step(envs.expert_action())

    fly()
    return seconds(fly) / (2 * STEPS * 64)


def soak():
    """Memory, threads and open files after a million steps that fill the cache, and after a million more."""
    envs, process, readings = make(64, 84), psutil.Process(), []
    envs.reset(seed=0)
    for _ in range(2):
        for _ in range(1_000_000 // 64):
            envs.step(envs.expert_action())
        readings.append((process.memory_info().rss / 2**20, threading.active_count(), process.num_fds()))
    envs.close()
    return np.subtract(readings[1], readings[0])


def main():
    report, (actions, poses) = Report("64 envs over the large scene"), record(64)
    for size, floor in ((448, 3), (84, 5)):
        warp_s = best_of_three_processes(baselines.opencv_warp, workload.large_scene(), poses, size, batch=64)
        opencv = ("OpenCV", warp_s)
        one_s, two_s = (best_of_three_processes(replay, actions, size, num_threads=count) for count in (1, 2))
        report.ratio(f"{size} px, one thread", one_s, *opencv, floor=floor)
        report.ratio(f"{size} px, two threads", two_s, "one thread", one_s, floor=1.5)
        cold_s = [in_clean_process(replay, actions, size, repeats=1, num_threads=count) for count in (1, 2)]
        report.ratio(f"{size} px, empty cache, one thread", cold_s[0], *opencv)
        report.ratio(f"{size} px, empty cache, two threads", cold_s[1], "one thread", cold_s[0])
        report.ratio(f"{size} px, random actions, one thread", in_clean_process(random_policy, size), *opencv)
        report.ratio(f"{size} px, sync", in_clean_process(replay, actions, size, vectorization_mode="sync"), *opencv)
        async_s = in_clean_process(replay, record(8)[0], size, vectorization_mode="async")
        report.ratio(f"{size} px, async, 8 envs", async_s, *opencv)
        scenes = workload.distinct_scenes(7)  # 4.4 GB, against the default 1,024 MB
        report.ratio(f"{size} px, scenes of 4x the cache", in_clean_process(roam, size, scenes), *opencv)

    plain_s = in_clean_process(replay, actions, 84, num_threads=1)
    for name in PLUGINS:
        config = {"TASK": {"PLUGINS": {"one": f"satnav_gym.plugins.{name}"}}}
        plugin_s = in_clean_process(replay, actions, 84, num_threads=1, config=config)
        report.ratio(f"84 px, one thread, with {name}", plugin_s, "no plug-in", plain_s)

    smallest_s = in_clean_process(replay, record(8, 400)[0], 84)
    for count in (64, 256, 1024):
        report.ratio(
            f"84 px, {count} envs", in_clean_process(replay, record(count)[0], 84), "8 envs", smallest_s, floor=1
        )
    memory_mb, threads, files = in_clean_process(soak)
    report.limit("A million steps: growth of memory", memory_mb, 5, "MB")
    report.limit("A million steps: growth of threads", threads, 0, "")
    report.limit("A million steps: growth of open files", files, 0, "")
    report.show()
