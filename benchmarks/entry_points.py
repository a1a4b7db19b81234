"""What the other suites leave out: starting up, loading, resets, wrappers and snapshots, and unusual flights."""

import gzip
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import psutil

from benchmarks import baselines, single_env, workload
from benchmarks.harness import Report, best_of, best_of_three_processes, in_clean_process, peak_memory_mb, seconds
from satnav_gym.envs.wrappers import ScaleObservation, VectorScaleObservation
from satnav_gym.viz import FlightPanel

TRAIN_EPISODES = 105_164
FORMS = {"compact": (None, ".json"), "indented": (4, ".json"), "gzip": (None, ".json.gz")}
# Latitude, altitude, and the picture's height and width.
PLACES = [(-37, 300, (333, 333)), (1, 20, (97, 131)), (64, 120, (501, 501))]
FIRST_FRAME = "import gymnasium; gymnasium.make('satnav_gym:SatNav-v0').reset(seed=0)"


def python(*arguments, repeats=2, copies=1, **options):
    def run():
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        processes = [subprocess.Popen([sys.executable, *arguments], **quiet, **options) for _ in range(copies)]
        errors = "".join(process.communicate()[1] for process in processes)
        if any(process.returncode for process in processes):
            raise RuntimeError(f"python {' '.join(arguments)} failed:\n{errors}")

    return best_of(repeats, run)


def compiling(copies):
    with tempfile.TemporaryDirectory() as empty:
        return python("-c", FIRST_FRAME, repeats=1, copies=copies, env=os.environ | {"NUMBA_CACHE_DIR": empty})


def report_starts(report):
    gymnasium = ("import gymnasium", python("-c", "import gymnasium", repeats=5))
    report.ratio("Import", python("-c", "import satnav_gym", repeats=5), *gymnasium)
    libraries = ("importing the libraries", python("-c", "import gymnasium, numba, omegaconf, pyproj, rasterio"))
    report.ratio("First frame, in a new process", python("-c", FIRST_FRAME), *libraries)
    alone_s = compiling(1)
    report.ratio("First frame, with the one-off compile", alone_s, *libraries)
    report.ratio("The same, 4 processes together", compiling(4), "one process", alone_s)


def plain_json(path):
    """Seconds for `json.loads` and, before it, for any unpacking; and the size of the JSON in MB."""
    data, unpacking_s = [Path(path).read_bytes()], 0.0
    if path.endswith(".gz"):
        unpacking_s = seconds(lambda: data.append(gzip.decompress(data.pop())))
    return seconds(lambda: data.append(json.loads(data[0]))), unpacking_s, len(data[0]) / 2**20


def loading(arguments, small, text=False):
    """The seconds and the peak megabytes that a file adds to `gym.make`, over a small one with the same scenes."""
    gym.make("SatNav-v0", **small).close()
    small_s = seconds(lambda: gym.make("SatNav-v0", **small).close())
    before_mb, kept = psutil.Process().memory_info().rss / 2**20, []
    large_s = seconds(lambda: kept.append(gym.make("SatNav-v0", text=text, **arguments)))
    return large_s - small_s, peak_memory_mb() - before_mb


def report_loads(report, scenes, count):
    small, times_s = workload.episode_file(len(scenes), scenes), {}
    for form, layout in FORMS.items():
        arguments, case = workload.episode_file(count, scenes, *layout), f"Load {count:,} episodes, {form}"
        json_s, unpacking_s, size_mb = best_of_three_processes(plain_json, arguments["data_path"])
        times_s[form], peak_mb = best_of_three_processes(loading, arguments, small)
        report.ratio(
            case + ", less unpacking" * bool(unpacking_s), times_s[form] - unpacking_s, "json.loads", json_s, 3
        )
        report.limit(f"{case}: memory", peak_mb, 1.5 * size_mb, "MB")

    text_s, _ = best_of_three_processes(loading, workload.episode_file(count, scenes), small, text=True)
    report.ratio(f"Load {count:,} episodes, compact, text=True", text_s, "text=False", times_s["compact"])
    arguments, case = workload.episode_file(10 * count, scenes), f"Load {10 * count:,} episodes, compact"
    load_s, peak_mb = best_of_three_processes(loading, arguments, small)
    report.ratio(case, load_s, f"10 x {count:,}", 10 * times_s["compact"], floor=0.8)
    report.limit(f"{case}: memory", peak_mb, 1.5 * Path(arguments["data_path"]).stat().st_size / 2**20, "MB")


def resets(arguments, size, count=500):
    """Seconds for a reset to a new episode, whose imagery is not in the cache; and for one that comes round again."""
    with gym.make("SatNav-v0", image_size=size, **arguments) as env:

        def draw(first_seed):
            env.reset(seed=first_seed)
            for _ in range(count - 1):
                env.reset()

        env.reset(seed=0)
        return seconds(lambda: draw(1)) / count, best_of(3, lambda: draw(1)) / count


def report_resets(report, scenes, count):
    poses = workload.expert_flights(3)[1]
    four_stage = ("four-stage", in_clean_process(baselines.four_stage, workload.large_scene(), poses))
    for episodes, size in ((1000, 448), (count, 448), (count, 97)):
        new_s, again_s = in_clean_process(resets, workload.episode_file(episodes, scenes), size, count=200)
        case = f"Reset, {len(scenes)} scenes, {episodes:,} episodes, {size} px"
        report.ratio(f"{case}, first touch", new_s, *four_stage)
        report.ratio(f"{case}, warm", again_s, *four_stage)


def flying(arguments, flights, size):
    """Seconds for a step on first touch, and then warm."""
    with gym.make("SatNav-v0", image_size=size, **arguments) as env:
        single_env.replay(env, [(39, [1, 1, 1])])
    with gym.make("SatNav-v0", image_size=size, **arguments) as env:
        times_s = [seconds(lambda: single_env.replay(env, flights)) for _ in range(5)]
    return [each / single_env.count_steps(flights) for each in (times_s[0], min(times_s))]


def report_places(report):
    for latitude, altitude_m, size in PLACES:
        scene, arguments = workload.elsewhere(latitude, altitude_m)
        flights, poses = workload.expert_flights(5, arguments=arguments)
        four_stage = ("four-stage", in_clean_process(baselines.four_stage, scene, poses[::8], size[1]))
        first_s, warm_s = in_clean_process(flying, arguments, flights, size)
        case = f"Step at {latitude}°, {altitude_m} m, {size[1]} x {size[0]} px"
        report.ratio(f"{case}, first touch", first_s, *four_stage)
        report.ratio(f"{case}, warm", warm_s, *four_stage)


def single_faces(size, flights):
    """Seconds for a call to each wrapper and to each half of a snapshot. The first is the bare env's step."""

    def step_s(env, repeats=4):
        with env:
            return best_of(repeats, lambda: single_env.replay(env, flights)) / single_env.count_steps(flights)

    def make(**kwargs):
        return gym.make("SatNav-v0", image_size=size, **workload.dataset(), **kwargs)

    times_s = {"step": step_s(make()), "text=True": step_s(make(text=True))}
    times_s["ScaleObservation"] = step_s(ScaleObservation(make()))
    with FlightPanel(make(config={"TASK": {"MEASUREMENTS": single_env.WITH_MAP}})) as env:
        single_env.replay(env, [(index, actions[:-1]) for index, actions in flights[:1]])
        times_s["FlightPanel.render"] = best_of(10, env.render)
    with make() as env:
        single_env.replay(env, [(index, actions[:-1]) for index, actions in flights[:1]])
        return times_s | snapshots(env)


def vector_faces(size, num_envs, steps=30):
    arguments = {"image_size": size, "num_threads": 1, **workload.dataset()}

    def make(**kwargs):
        return gym.make_vec("SatNav-v0", num_envs, autoreset_mode="SameStep", **arguments, **kwargs)

    def step_s(envs, reset=None):
        times_s = []
        for _ in range(4):
            reset() if reset else envs.reset(seed=0)
            times_s.append(seconds(lambda: [envs.step(each)[1] for each in actions]))
        return min(times_s) / steps

    bare, actions = make(), []
    bare.reset(seed=0)
    for _ in range(steps):
        actions.append(bare.expert_action())
        bare.step(actions[-1])
    times_s = {"step": step_s(bare), "text=True": step_s(make(text=True))}
    times_s["VectorScaleObservation"] = step_s(VectorScaleObservation(make()))
    if importlib.util.find_spec("stable_baselines3"):
        from satnav_gym.envs.sb3 import SatNavVecEnv

        adapter = SatNavVecEnv(num_envs, **arguments)
        times_s["SatNavVecEnv"] = step_s(adapter, lambda: (adapter.seed(0), adapter.reset()))
    return times_s | snapshots(bare)


def snapshots(env):
    state = env.get_state()
    return {"get_state": best_of(50, env.get_state), "set_state": best_of(50, lambda: env.set_state(state))}


def report_faces(report):
    flights = workload.expert_flights(5)[0]
    for case, times_s in {
        "One env, 97 px": in_clean_process(single_faces, 97, flights),
        "One env, 501 px": in_clean_process(single_faces, 501, flights),
        "7 envs, 333 px": in_clean_process(vector_faces, 333, 7),
        "256 envs, 61 px": in_clean_process(vector_faces, 61, 256),
    }.items():
        step_s = times_s.pop("step")
        for name, time_s in times_s.items():
            report.ratio(f"{case}: {name}", time_s, "a bare step", step_s)


def report_commands(report, scenes, count):
    """Each with as little work as it can be given. The second of two runs is in a new folder too."""
    first_frame = ("first frame", python("-c", FIRST_FRAME))
    large = [f"DATASET.{key.upper()}='{value}'" for key, value in workload.episode_file(count, scenes).items()]

    def command_s(*arguments):
        return min(python("-m", "satnav_gym", *arguments, repeats=1, cwd=folder) for folder in folders)

    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        folders = (first, second)
        report.ratio("satnav-gym --help", command_s("--help"), *first_frame)
        for name, label, data in (("bundled", "bundled", ["DATASET.SPLIT=example"]), ("large", f"{count:,}", large)):
            for command, *arguments in (
                ("evaluate", "policy=expert", "limit=1", f"output_dir={name}"),
                ("report", f"output_dir={name}"),
                ("export", "limit=1", f"output_dir={name}-export"),
            ):
                report.ratio(f"{command}, 1 of {label} episodes", command_s(command, *arguments, *data), *first_frame)
        report.ratio("aggregate, 1 episode", command_s("aggregate", "output_dir=bundled"), *first_frame)
        report.ratio("validate, the bundled data", command_s("validate"), *first_frame)
        generate = ("generate", f"scene='{workload.large_scene()}'", "episodes=1", "output_dir=made")
        report.ratio("generate, 1 episode over the large scene", command_s(*generate), *first_frame)


def main(count=TRAIN_EPISODES):
    report, scenes = Report("Entry points"), workload.linked_scenes(59)
    report_starts(report)
    report_loads(report, scenes, count)
    report_resets(report, workload.distinct_scenes(), count)
    report_places(report)
    report_faces(report)
    report_commands(report, scenes, count)
    report.show()
