"""Scenes that are slow to decode, each against decoding all of the scene once. Times are CPU times."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.harness import Report
from satnav_gym.imagery.window import Window
from satnav_gym.task.validation import validate
from tests.support.pictures import satsim, shoot, write_tiles
from tests.support.world import World, noise


def cpu_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def decode(paths):
    for path in paths:
        with rasterio.open(path) as file:
            file.read()


def photograph(side):
    return np.tile(noise(side // 4, side // 4, blur=1), (4, 4, 1))


def validating(world, side, episodes):
    """Routes in random order over four JPEG 2000 tiles in UTM."""
    tiles = Window(0, 0, side, side).split(side // 2, side // 2)
    folder = write_tiles(world, photograph(side), tiles, suffix="jp2", crs="EPSG:32633", driver="JP2OpenJPEG")
    starts = np.random.default_rng(0).uniform(-side / 2 + 300, side / 2 - 400, (episodes, 2)).tolist()
    config = world.config([world.episode([(x, y), (x, y + 100)], episode_id=n) for n, (x, y) in enumerate(starts)])
    validate(config)  # loads the compiled code; nothing decoded is kept
    return cpu_seconds(lambda: validate(config)), cpu_seconds(lambda: decode(folder.glob("*.jp2")))


def flying(world, side):
    """A frame every 10 m, from south to north: backwards through a file of one DEFLATE strip."""
    path = world.scene("strip", photograph(side), compress="deflate", blockysize=side)

    def fly():
        with closing(satsim(world.folder, 224)) as simulator:
            for north_m in range(-side // 4, side // 4, 10):
                shoot(simulator, [[*world.at(0, north_m), 0]], "strip")

    fly()
    return cpu_seconds(fly), cpu_seconds(lambda: decode([path]))


def main(side=6000, episodes=154):
    report = Report("Decoding")
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))
        ours_s, once_s = validating(world, side, episodes)
        report.ratio(f"validate, {episodes} episodes, JPEG 2000 tiles", ours_s, "one decode", once_s, floor=0.4)
        ours_s, once_s = flying(world, side)
        report.ratio(f"a flight of {side // 2:,} m over one DEFLATE strip", ours_s, "one decode", once_s, floor=0.25)
    report.show()
