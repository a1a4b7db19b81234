"""Scenes and episodes written for a test, laid out in metres east and north of a centre."""

import json
import math
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from affine import Affine
from scipy import ndimage

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
BERLIN, AUCKLAND = (13.46, 52.55), (174.76, -36.85)
MERCATOR = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)
SPHERE = pyproj.Geod(a=6_371_000, b=6_371_000)
STOP, FORWARD, LEFT, RIGHT = range(4)
STEP_M = 10 * 6_371_000 / 6_378_137
ALL_MEASURES = ["DISTANCE_TO_GOAL", "SUCCESS", "ORACLE_SUCCESS", "SPL", "PATH_LENGTH", "NDTW", "SDTW"]


def noise(height, width, seed=0, blur=0.0):
    """Unblurred, this is the hardest picture to sample: neighbours differ by up to 255."""
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    if not blur:
        return pixels
    smooth = ndimage.gaussian_filter(pixels.astype(np.float32), (blur, blur, 0))
    return np.clip(128 + (smooth - smooth.mean()) * 45 / smooth.std(), 1, 255).astype(np.uint8)


def write_raster(path, pixels, transform, crs="EPSG:3857", colorinterp=None, **profile):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    profile = {"driver": "GTiff", "dtype": bands.dtype, "crs": crs, "transform": transform} | shape | profile
    with rasterio.open(path, "w", **profile) as file:
        if colorinterp:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colorinterp]
        file.write(bands)
    return path


class World:
    def __init__(self, folder, centre=BERLIN):
        self.folder, self.centre = folder, centre

    @property
    def scale(self):
        return 1 / math.cos(math.radians(self.centre[1]))

    def at(self, east_m=0.0, north_m=0.0, altitude_m=50.0):
        x, y = MERCATOR.transform(*self.centre)
        return [*MERCATOR.transform(x + east_m * self.scale, y + north_m * self.scale, direction="INVERSE"), altitude_m]

    def transform(self, pixels, pixel_m, crs="EPSG:3857"):
        """North up, with the raster's middle at the centre."""
        x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*self.centre)
        size = pixel_m * self.scale if crs == "EPSG:3857" else pixel_m
        return Affine(size, 0, x - size * pixels.shape[1] / 2, 0, -size, y + size * pixels.shape[0] / 2)

    def scene(self, name="town", pixels=None, side_m=400, pixel_m=1.0, crs="EPSG:3857", **profile):
        if pixels is None:
            pixels = noise(round(side_m / pixel_m), round(side_m / pixel_m), seed=sum(name.encode()))
        return write_raster(self.folder / f"{name}.tif", pixels, self.transform(pixels, pixel_m, crs), crs, **profile)

    def episode(self, route=((0, 0), (0, 100)), heading=0.0, altitude_m=50.0, **fields):
        path = [self.at(east, north, altitude_m) for east, north in route]
        return {
            "episode_id": 0,
            "scene_id": "town",
            "start_position": path[0],
            "start_rotation": heading,
            "goals": [{"position": path[-1]}],
            "instruction": {"instruction_text": "Fly on."},
            "reference_path": path,
        } | fields

    def dataset(self, episodes, name="test.json"):
        """The arguments of `gym.make` for these episodes."""
        (self.folder / name).write_text(json.dumps({"episodes": episodes}))
        return {"data_path": self.folder / name, "scenes_dir": self.folder}

    def config(self, episodes, **sections):
        section = {key.upper(): str(value) for key, value in self.dataset(episodes).items()}
        return {"DATASET": section, "SIMULATOR": {"RGB_SENSOR": {"WIDTH": 16, "HEIGHT": 16}}} | sections


def play(env, actions):
    """The result of the last of these steps."""
    return [env.step(action) for action in actions][-1]


def follow_expert(env):
    """The expert's actions to the end of the episode, their return, and the last `info`."""
    actions, total = [], 0.0
    while True:
        actions.append(env.unwrapped.expert_action())
        _, reward, terminated, truncated, info = env.step(actions[-1])
        total += reward
        if terminated or truncated:
            return actions, total, info


def assert_same(actual, expected, where="value"):
    """Equal to the byte, and in type, through any nesting."""
    assert type(actual) is type(expected), where
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for key in expected:
            assert_same(actual[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, np.ndarray) and expected.dtype != object:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        assert actual.tobytes() == expected.tobytes(), where
    elif isinstance(expected, tuple | list | np.ndarray):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    else:
        assert actual == expected, where
