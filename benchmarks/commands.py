"""`export`, `evaluate` and `validate` over the large scene at 448 px, each from an empty cache."""

import json
import os
import tempfile
from pathlib import Path

from benchmarks import baselines, workload
from benchmarks.harness import Report, best_of_three_processes, in_clean_process, peak_memory_mb, seconds
from satnav_gym.compat import Env
from satnav_gym.episodes.selection import Selection
from satnav_gym.evaluation import EvaluationConfig, Evaluator, ExpertPolicy, build_episode_plan
from satnav_gym.task.validation import validate
from satnav_gym.trajectories import Export

BENCHMARK_EPISODES = 118_494


def config(count=400, scenes=("large",), **simulator):
    dataset = {key.upper(): value for key, value in workload.dataset(count, scenes).items()}
    return {"DATASET": dataset, "SIMULATOR": simulator}


def in_scratch(function, *args):
    with tempfile.TemporaryDirectory(dir=workload.FOLDER) as folder:
        return function(*args, Path(folder))


def export(count, cores, wordings, folder):
    """Seconds per frame, with `wordings` episodes to each route."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    Export(config(), folder / "loads the code", Selection(offset=399)).run()
    settings = config(4000)
    if wordings > 1:
        routes = json.loads(Path(settings["DATASET"]["DATA_PATH"]).read_bytes())["episodes"]
        episodes = [routes[index // wordings] | {"episode_id": index} for index in range(len(routes))]
        (folder / "episodes.json").write_text(json.dumps({"episodes": episodes}))
        settings["DATASET"]["DATA_PATH"] = folder / "episodes.json"
    elapsed_s = seconds(Export(settings, folder / "out", Selection(limit=count)).run)
    return elapsed_s / sum(1 for _ in (folder / "out").rglob("*.jpg"))


def evaluator(count, folder):
    """Seconds per episode, and peak memory. The cache is small, so that both sizes of run fill it."""

    def run(name, limit):
        env = Env(config(4000, CACHE_MB=256))
        return seconds(
            Evaluator(env, ExpertPolicy(), EvaluationConfig(folder / name, "test", "expert", limit=limit)).run
        )

    run("loads the code", 2)
    return run("out", count) / count, peak_memory_mb()


def bare_loop(count):
    def run(limit):
        with Env(config(4000, CACHE_MB=256)) as env:

            def fly():
                for episode in build_episode_plan(env.episodes, limit=limit).selected:
                    env.reset_to_episode(episode)
                    while not env.step(env.expert_action())[1]:
                        pass

            return seconds(fly)

    run(2)
    return run(count) / count


def validation(settings):
    return seconds(lambda: validate(settings))


def main():
    report, scene, poses = (
        Report("Export, evaluation and validation"),
        workload.large_scene(),
        workload.expert_flights(20)[1],
    )
    workload.dataset(4000)
    pillow = ("four-stage and Pillow", best_of_three_processes(in_scratch, baselines.four_stage_export, scene, poses))
    for cores, name in ((1, "one core"), (2, "two cores")):
        frame_s = best_of_three_processes(in_scratch, export, 100, cores, 1)
        report.ratio(f"Export, 100 routes, {name}, a frame", frame_s, *pillow, floor=10)
    # A scene of the benchmark has about 1,780 episodes to train on, with three wordings of each route.
    for cores, wordings, name in (
        (2, 1, "1,780 routes, two cores"),
        (1, 3, "1,780 episodes, three to a route, one core"),
    ):
        frame_s = in_clean_process(in_scratch, export, 1780, cores, wordings)
        report.ratio(f"Export, {name}, a frame", frame_s, *pillow, floor=10)

    (short_s, short_mb), (long_s, long_mb) = (best_of_three_processes(in_scratch, evaluator, n) for n in (100, 1000))
    report.ratio(
        "Evaluator, 100 episodes, an episode", short_s, "bare loop", best_of_three_processes(bare_loop, 100), floor=0.83
    )
    report.ratio("Evaluator, 1,000 episodes, an episode", long_s, "100 episodes", short_s, floor=0.9)
    report.limit("Evaluator, 1,000 episodes: peak memory", long_mb, 1.05 * short_mb, "MB")

    validate_s = in_clean_process(validation, config(BENCHMARK_EPISODES, workload.linked_scenes(59)))
    frames_s = 5000 * in_clean_process(baselines.four_stage, scene, poses)
    report.ratio(f"Validate, {BENCHMARK_EPISODES:,} episodes", validate_s, "5,000 four-stage frames", frames_s, floor=1)
    report.show()
