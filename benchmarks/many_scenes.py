"""Episodes drawn uniformly over more imagery than the cache holds, which is how people train: prepared and not.

Every scene is a file of its own. `CACHE_MB` is scaled down with the number of scenes, so that the level in use is at
least five times as large. The earlier release comes from this repository's history, or from $SATNAV_RELEASED_TREE.
$SATNAV_BENCH_TOY=1 runs everything at a size that only shows that it works.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from benchmarks import baselines, vector_env, workload
from benchmarks.harness import Report, best_of_three_processes, in_clean_process, peak_memory_mb, seconds
from satnav_gym import cli

IS_TOY = os.environ.get("SATNAV_BENCH_TOY") == "1"
RELEASED_COMMIT = "3214598"
ROOT = Path(__file__).parents[1]
PREPARED = workload.FOLDER / "prepared"  # not the default folder, which the other suites would then use
CACHE_MB, EPISODES = 128, 12_000
LEVELS = {84: 2, 224: 1, 448: 0}
COMPRESSED_SCENES, COMPRESSED_SIDE_PX = (1, 3072) if IS_TOY else (4, 8192)
COMPRESSED = {"LZW strips": {"compress": "lzw"}, "JPEG 2000": {"driver": "JP2OpenJPEG", "codec": "JP2"}}


class Dataset:
    def __init__(self, scenes, region):
        self.arguments = workload.dataset(EPISODES, scenes, region)
        self.scene_files = [next(workload.FOLDER.glob(f"{scene}.*")) for scene in scenes]
        self._pixels = len(scenes) * region.width * region.height

    def prepared_files(self, size):
        return [path for scene in self.scene_files for path in PREPARED.glob(f"{scene.name}.*.level{LEVELS[size]}.*")]

    def options(self, size, is_prepared):
        assert IS_TOY or 3 * self._pixels / 4 ** LEVELS[size] >= 5 * CACHE_MB * 2**20
        simulator = {"CACHE_MB": CACHE_MB} | ({"PREPARED_DIR": str(PREPARED)} if is_prepared else {})
        return self.arguments | {"image_size": size, "config": {"SIMULATOR": simulator}}


def prepare(arguments, size, workers, folder=PREPARED):
    """The whole command, after Python's imports. Returns its seconds and its peak memory."""
    keys = {f"DATASET.{key.upper()}": f"'{value}'" for key, value in arguments.items()}
    keys |= {"image_size": size, "workers": workers, "SIMULATOR.PREPARED_DIR": f"'{folder}'"}
    sys.argv = ["satnav-gym", "prepare", *(f"{key}={value}" for key, value in keys.items())]
    return seconds(cli.main), peak_memory_mb()


def start(options, runs, tree=ROOT, waits=False):
    runs = [(seed, max(steps // 20, 1) if IS_TOY else steps) for seed, steps in runs]
    request = json.dumps({"arguments": options, "runs": runs, "waits": waits})
    command, pipe = [sys.executable, ROOT / "benchmarks" / "roaming.py", request], subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(tree)}, stdin=pipe, stdout=pipe)


def roam(options, runs, tree=ROOT):
    """The seconds for an agent's step in each run, all in one new process."""
    with start(options, runs, tree) as process:
        result = json.loads(process.stdout.readline())
    assert Path(result["package"]).is_relative_to(tree), result
    return result["times"]


def released_tree():
    if given := os.environ.get("SATNAV_RELEASED_TREE"):
        return Path(given).absolute()
    if not (tree := workload.FOLDER / f"released-{RELEASED_COMMIT}").exists():
        archive = tree.with_suffix(".zip")
        subprocess.run(["git", "archive", "-o", archive, RELEASED_COMMIT], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, tree)
    return tree


def into_memory(paths):
    buffer = bytearray(2**24)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def out_of_memory(paths):
    """Drop files from the system's cache, so that they come from the disk."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm_step(size):
    """The same steps again and again over one scene, so that every tile is in the cache."""
    steps = {84: 400, 224: 200, 448: 100}[size]
    return min(roam(workload.dataset() | {"image_size": size}, [(0, steps)] * 5)[1:])


def time_prepared(report, name, dataset, size, warm_s):
    """Each run has new episodes. The first ones check each tile against its checksum as they reach it."""
    into_memory(dataset.prepared_files(size))
    steps, rounds = {84: (400, 8), 224: (400, 10), 448: (100, 7)}[size]
    times = roam(dataset.options(size, True), [(seed, steps) for seed in range(rounds)])
    report.slowdown(f"{name}, prepared", min(times[-3:]), "warm", warm_s, ceiling=1.5)
    report.slowdown(f"{name}, prepared, a new process's first {steps} steps", times[0], "warm", warm_s)
    return min(times[-3:])


def time_unprepared(report, dataset, size, released):
    """The two releases take turns, so that both meet the same noise.

    Each run is timed the second time, when the system surely has its rows in memory. The run between
    has emptied the pool.
    """
    options, times = dataset.options(size, False), {ROOT: [], released: []}
    for tree in (ROOT, released) * 2:
        into_memory(dataset.scene_files)
        times[tree] += roam(options, [(0, 150), (1, 150)] * 2, tree)[2:]
    floor = 2 if size == 84 else None
    report.ratio(f"{size} px, not prepared", min(times[ROOT]), "released", min(times[released]), floor)


def time_from_disk(report, dataset, size, released):
    times = []
    for is_prepared, tree in ((False, released), (False, ROOT), (True, ROOT)):
        out_of_memory([*dataset.scene_files, *dataset.prepared_files(size)])
        times += roam(dataset.options(size, is_prepared), [(0, 150)], tree)
    report.ratio(f"{size} px, not prepared, first 150 steps from disk", times[1], "released", times[0])
    report.ratio(f"{size} px, prepared, first 150 steps from disk", times[2], "released", times[0])


def measure_shared_memory(report, dataset, size=224, count=8):
    """With the default `CACHE_MB`, which unprepared scenes would fill in every process."""
    options = dataset.options(size, True) | {"config": {"SIMULATOR": {"PREPARED_DIR": str(PREPARED)}}}
    processes = [start(options, [(seed, 600)], waits=True) for seed in range(count)]
    for process in processes:
        process.stdout.readline()
    used_mb = sum(psutil.Process(process.pid).memory_full_info().pss for process in processes) / 1e6
    for process in processes:
        process.communicate()
    tiles_mb = sum(path.stat().st_size for path in dataset.prepared_files(size)) / 1e6
    report.limit(
        f"{count} processes over {tiles_mb:,.0f} MB of tiles: summed PSS", used_mb, tiles_mb + 400 * count, "MB"
    )


def time_preparing(report, dataset):
    shutil.rmtree(PREPARED, ignore_errors=True)
    for size in (84, 224):
        into_memory(dataset.scene_files)
        prepare_s, _ = in_clean_process(prepare, dataset.arguments, size, 1)
        gdal_s = in_clean_process(baselines.gdal_overview, dataset.scene_files[0], LEVELS[size])
        each_s = prepare_s / len(dataset.scene_files)
        report.ratio(f"prepare for {size} px, one worker, each scene", each_s, "GDAL's overview", gdal_s, floor=2)
    side_px, folder = 3072, workload.FOLDER / "prepared-once"
    small = workload.large_scene("small", width=side_px, height=side_px).stem
    both = workload.dataset(40, (small,), workload.Region(width=side_px, height=side_px)), workload.dataset(40)
    small_mb, large_mb = (in_clean_process(prepare, arguments, 84, 1, folder)[1] for arguments in both)
    shutil.rmtree(folder)
    report.limit("prepare: more memory for a scene of 22 times the pixels", large_mb - small_mb, 20, "MB")


def compressed_dataset(name, profile):
    sides, stem = {"width": COMPRESSED_SIDE_PX, "height": COMPRESSED_SIDE_PX}, name.lower().replace(" ", "-")
    names = (f"{stem}-{COMPRESSED_SIDE_PX}-{index}" for index in range(COMPRESSED_SCENES))
    scenes = [workload.large_scene(name, 37 * index, **sides, **profile).stem for index, name in enumerate(names)]
    return Dataset(scenes, workload.Region(**sides))


def main():
    dataset = Dataset(workload.distinct_scenes(2 if IS_TOY else workload.DISTINCT_SCENES), workload.Region())
    size_gb, released = sum(path.stat().st_size for path in dataset.scene_files) / 1e9, released_tree()
    report = Report(f"64 envs, one thread, {len(dataset.scene_files)} scenes of {size_gb:.0f} GB, CACHE_MB {CACHE_MB}")
    time_preparing(report, dataset)
    os.sync()  # or the disk would still be busy with what was written
    for size in (84, 224):
        prepared_s = time_prepared(report, f"{size} px", dataset, size, warm_step(size))
        if size == 84:
            poses = vector_env.record(64)[1]
            warp_s = best_of_three_processes(baselines.opencv_warp, workload.large_scene(), poses, size, batch=64)
            report.ratio("84 px, prepared", prepared_s, "OpenCV", warp_s)
    measure_shared_memory(report, dataset)
    for size in (84, 224):
        time_unprepared(report, dataset, size, released)
    for size in (84, 224):
        time_from_disk(report, dataset, size, released)
    warm_s = warm_step(448)
    for name, profile in COMPRESSED.items():
        compressed = compressed_dataset(name, profile)
        in_clean_process(prepare, compressed.arguments, 448, 2)
        os.sync()
        time_prepared(report, f"448 px, {name}", compressed, 448, warm_s)
    report.show()
