"""Scenes of the benchmark's size and their episodes, written once into a scratch folder."""

import functools
import gzip
import json
import math
import os
import textwrap
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import rasterio
from affine import Affine

from satnav_gym import geo
from satnav_gym._runtime.files import replacing
from satnav_gym.episodes.dataset import ASSETS

FOLDER = Path(os.environ.get("SATNAV_BENCH_DIR", "outputs/benchmarks")).absolute()
# The size, scale and place of the benchmark's Amsterdam-1.
WIDTH, HEIGHT, PIXEL_MERC = 12774, 16375, 0.29858
TRANSFORM = Affine(PIXEL_MERC, 0, 541_600, 0, -PIXEL_MERC, 6_868_400)
DISTINCT_SCENES = 18
_DISTINCT_EPISODES = 1180  # twenty for each of 59 scenes


class Region(NamedTuple):
    """A scene's place and size, and how routes lie in it."""

    transform: Affine = TRANSFORM
    width: int = WIDTH
    height: int = HEIGHT
    altitude_m: float = 50
    edge_merc: float = 200


_AMSTERDAM = Region()


def large_scene(name="large", shift=0, driver="GTiff", **profile):
    """The bundled town, repeated, and moved east by `shift` pixels. By default it is uncompressed, in strips."""
    path = FOLDER / f"{name}.{'tif' if driver == 'GTiff' else 'jp2'}"
    if not path.exists():
        with rasterio.open(ASSETS / "scenes" / "Willowford.tif") as source:
            town = np.roll(source.read(), shift, axis=2)
        profile = {"count": 3, "crs": "EPSG:3857", "transform": TRANSFORM, "width": WIDTH, "height": HEIGHT} | profile
        width, height = profile["width"], profile["height"]
        band = np.tile(town, (1, 1, math.ceil(width / town.shape[2])))[:, :, :width]
        if profile["count"] == 4:
            band = np.concatenate([band, np.full_like(band[:1], 255)])
        with replacing(path) as partial, rasterio.open(partial, "w", driver, dtype="uint8", **profile) as file:
            for top in range(0, height, band.shape[1]):
                rows = min(band.shape[1], height - top)
                file.write(band[:, :rows], window=((top, top + rows), (0, width)))
    return path


def distinct_scenes(count=DISTINCT_SCENES):
    """The names of scenes like the large one, each a file of its own with its own pixels, of 0.63 GB."""
    return [large_scene(f"distinct-{index}", shift=37 * index).stem for index in range(count)]


def linked_scenes(count):
    """The names of links to the large scene, for cases that read only headers. They take no disk."""
    names = ["large", *(f"large-{index}" for index in range(1, count))]
    for name in names[1:]:
        if not (FOLDER / f"{name}.tif").exists():
            (FOLDER / f"{name}.tif").hardlink_to(large_scene())
    return names


def dataset(count=400, scenes=("large",), region=_AMSTERDAM):
    """The arguments of `gym.make` for routes like the benchmark's: about 380 m, with two turns."""
    large_scene()
    path = FOLDER / f"{count}-over-{len(scenes)}-{scenes[0]}.json"
    if not path.exists():
        random = np.random.default_rng(0)
        episodes = [_episode(index, scenes[index % len(scenes)], random, region) for index in range(count)]
        with replacing(path) as partial:
            partial.write_text(json.dumps({"episodes": episodes}))
    return {"data_path": str(path), "scenes_dir": str(FOLDER)}


def elsewhere(latitude, altitude_m):
    """A scene at another latitude, and the arguments of `gym.make` for routes over it at another altitude."""
    north = geo.to_mercator(0.0, float(latitude))[1]
    transform, edge_merc = Affine(PIXEL_MERC, 0, 0, 0, -PIXEL_MERC, north), 2 * altitude_m * geo.mercator_scale(north)
    scene = large_scene(f"at-{latitude}-for-{altitude_m}", transform=transform, width=8192, height=8192)
    return scene, dataset(40, (scene.stem,), Region(transform, 8192, 8192, altitude_m, edge_merc))


def episode_file(count, scenes, indent=None, suffix=".json"):
    """As `dataset`, with all the fields of the benchmark's files. Episodes repeat, so a million are quick to write."""
    path = FOLDER / f"{count}-over-{len(scenes)}-indent-{indent}{suffix}"
    if not path.exists():
        random = np.random.default_rng(0)
        distinct = [_full_episode(index, scenes[index % len(scenes)], random) for index in range(_DISTINCT_EPISODES)]
        texts = [textwrap.indent(json.dumps(each, indent=indent), 2 * (indent or 0) * " ") for each in distinct]
        opened = functools.partial(gzip.open, compresslevel=1) if suffix.endswith(".gz") else open
        with replacing(path) as partial, opened(partial, "wt") as file:
            for index in range(count):
                file.write(",\n" if index else '{"episodes": [\n')
                file.write(texts[index % len(texts)].replace('"ID"', str(index)))
            file.write("\n]}")
    return {"data_path": str(path), "scenes_dir": str(FOLDER)}


def expert_flights(count, first=0, arguments=None):
    """For each episode, its index and the expert's actions; and every pose that they pass through."""
    flights, poses = [], []
    with gym.make("SatNav-v0", image_size=84, **(arguments or dataset())) as env:
        for index in range(first, first + count):
            env.reset(options={"episode": index})
            actions, is_over = [], False
            while not is_over:
                actions.append(env.expert_action())
                is_over = any(env.step(actions[-1])[2:4])
                poses.append((*env.agent_state.position, env.agent_state.rotation))
            flights.append((index, actions))
    return flights, np.array(poses)


def _episode(index, scene, random, region=_AMSTERDAM):
    west, north = region.transform.c, region.transform.f
    low = np.array([west, north - region.height * PIXEL_MERC]) + region.edge_merc
    high = np.array([west + region.width * PIXEL_MERC, north]) - region.edge_merc
    while True:
        headings = np.cumsum([random.uniform(0, 360), *random.uniform(-110, 110, 2)])
        legs = np.radians(np.repeat(headings, random.integers(4, 10, 3)))
        strides = 20 * geo.mercator_scale(north) * np.column_stack([np.sin(legs), np.cos(legs)])
        points = np.cumsum([random.uniform(low, high), *strides], axis=0)
        if (points > low).all() and (points < high).all():
            break
    path = [[*geo.to_lon_lat(*point), region.altitude_m] for point in points.tolist()]
    return {
        "episode_id": index,
        "trajectory_id": index,
        "trajectory_type": "Road",
        "scene_id": scene,
        "start_position": path[0],
        "start_rotation": headings[0],
        "goals": [{"position": path[-1]}],
        "instruction": {"instruction_text": "Follow the road past the houses, and turn at the next junction. " * 9},
        "waypoints": path[::6],
        "reference_path": path,
    }


def _full_episode(index, scene, random):
    sentence = (
        "Keep on past the café, then turn left.\n\n" if index % 4 == 0 else "Follow the road to the next junction. "
    )
    return _episode(index, scene, random) | {
        "episode_id": "ID",
        "instruction": {"instruction_text": sentence * int(random.integers(3, 28)), "instruction_type": "academic"},
        "aux_info": {"tile_id": "3_0", "traj_id": f"3_0_{index}", "task_num": 7, "instruction_count": 129},
    }
