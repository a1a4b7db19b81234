"""`generate`'s time for each episode as datasets grow, from the first episode to the last.

Set-up and the contact sheet do not depend on the number of episodes, and are left out. So towns are not painted.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.harness import Report, in_clean_process
from satnav_gym.worlds import generate
from tests.worlds import village

SIZES = (1_000, 10_000, 100_000)
MODES = ("scene and map", "scene alone", "three towns")


def seconds_per_episode(mode, sizes):
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("satnav_gym.worlds.sources.paint", return_value=np.full((256, 256, 3), 99, np.uint8)),
    ):
        folder, inputs = Path(scratch), {}
        if mode != "three towns":
            pixels = village.photographed(village.features())
            inputs["scene"] = village.write_raster(folder / "village.tif", pixels=pixels)
        if mode == "scene and map":
            inputs["features"] = village.write_map(folder / "village.geojson", village.features())
        return [time_one(folder / str(size), size, inputs) for size in sizes]


def time_one(folder, size, inputs):
    done_at = []
    generate(folder, episodes=size, on_progress=lambda _: done_at.append(time.perf_counter()), **inputs)
    return (done_at[-1] - done_at[0]) / (size - 1)


def main(sizes=SIZES):
    report = Report("Generation: time per episode")
    with ThreadPoolExecutor(2) as pool:  # a mode to a core, which keeps the suite under two minutes
        results = list(pool.map(lambda mode: in_clean_process(seconds_per_episode, mode, sizes), MODES))
    for mode, times_s in zip(MODES, results, strict=True):
        for size, each_s in zip(sizes[1:], times_s[1:], strict=True):
            report.ratio(f"{mode}, {size:,} episodes", each_s, f"{sizes[0]:,} episodes", times_s[0], floor=0.7)
    report.show()
