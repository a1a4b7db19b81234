"""A whole `env.step` through `gym.make`, on one thread. The time of each `reset` is counted in."""

import os

import gymnasium as gym
import llvmlite.binding

from benchmarks import baselines, workload
from benchmarks.harness import Report, best_of, best_of_three_processes, in_clean_process, peak_memory_mb, seconds
from satnav_gym.compat import Env

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"}
WITH_MAP = ["DISTANCE_TO_GOAL", "SUCCESS", "ORACLE_SUCCESS", "SPL", "PATH_LENGTH", "TOP_DOWN_MAP"]


def replay(env, flights):
    for index, actions in flights:
        env.reset(options={"episode": index})
        for action in actions:
            env.step(action)


def count_steps(flights):
    return sum(len(actions) for _, actions in flights)


def warm(flights, size=448):
    with gym.make("SatNav-v0", image_size=size, **workload.dataset()) as env:
        return best_of(8, lambda: replay(env, flights)) / count_steps(flights)


def first_touch(flights, size=448, scene="large"):
    """A new env with an empty cache. Code is loaded beforehand, by an env that is then closed."""
    arguments = workload.dataset(scenes=(scene,))
    with gym.make("SatNav-v0", image_size=size, **arguments) as env:
        replay(env, [(399, [1, 1, 1])])
    with gym.make("SatNav-v0", image_size=size, **arguments) as env:
        return seconds(lambda: replay(env, flights)) / count_steps(flights)


def documented(flights, measures=None):
    config = {"DATASET": {key.upper(): value for key, value in workload.dataset().items()}}
    with Env(config | ({"TASK": {"MEASUREMENTS": measures}} if measures else {})) as env:

        def fly():
            for index, actions in flights:
                env.reset_to_episode(env.episodes[index])
                for action in actions:
                    env.step(action)

        return best_of(3 if measures else 8, fly) / count_steps(flights)


def peak_memory(cache_mb, scenes):
    config = {"SIMULATOR": {"CACHE_MB": cache_mb}}
    with gym.make("SatNav-v0", config=config, **workload.dataset(scenes=scenes)) as env:
        for index in range(200):
            env.reset(options={"episode": index})
            while not any(env.step(env.expert_action())[2:4]):
                pass
    return peak_memory_mb()


def main():
    scene, (flights, poses) = workload.large_scene(), workload.expert_flights(20)
    report = Report(f"One env, {len(poses)} steps of 20 episodes, on {llvmlite.binding.get_host_cpu_name()}")
    four_stage = ("four-stage", best_of_three_processes(baselines.four_stage, scene, poses))
    opencv = {
        size: ("OpenCV", best_of_three_processes(baselines.opencv_warp, scene, poses, size)) for size in (448, 224, 84)
    }

    step_s = best_of_three_processes(warm, flights)
    report.ratio("Warm, 448 px", step_s, *four_stage, floor=35)
    report.ratio("Warm, 448 px", step_s, *opencv[448], floor=2)
    avx2 = os.environ | AVX2 | {"NUMBA_CACHE_DIR": str(workload.FOLDER / "avx2")}
    report.ratio(
        "Warm, 448 px, built for AVX2", in_clean_process(warm, flights, environment=avx2), *opencv[448], floor=1
    )
    report.ratio("Warm, 224 px", in_clean_process(warm, flights, 224), *opencv[224])
    report.ratio("Warm, 84 px", in_clean_process(warm, flights, 84), *opencv[84], floor=1)
    report.ratio("First touch, 448 px", best_of_three_processes(first_touch, flights), *four_stage, floor=15)
    report.ratio("First touch, 84 px", best_of_three_processes(first_touch, flights, 84), *four_stage)
    report.ratio(
        "Documented Env, 448 px", best_of_three_processes(documented, flights), "SatNav-v0", step_s, floor=0.91
    )
    report.ratio("Documented Env, with the map", in_clean_process(documented, flights, WITH_MAP), *four_stage, floor=5)

    compressed = workload.large_scene("deflate-tiles", tiled=True, compress="deflate").stem
    for case, cache_mb, scenes in [
        ("18 scenes (11 GB)", 1024, workload.distinct_scenes()),
        ("18 scenes (11 GB)", 64, workload.distinct_scenes()),
        ("a compressed scene", 64, [compressed]),
    ]:
        peak_mb = in_clean_process(peak_memory, cache_mb, scenes)
        report.limit(f"Peak memory, {case}, CACHE_MB {cache_mb}", peak_mb, cache_mb + 400, "MB")
    report.show()
