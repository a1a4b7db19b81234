import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rasterio

import satnav_gym
from satnav_gym.worlds import generate
from tests.worlds import village


@pytest.fixture(scope="session")
def assets():
    return Path(satnav_gym.__file__).parent / "assets"


@pytest.fixture(scope="session")
def splits(assets):
    return {path.stem: json.loads(path.read_text())["episodes"] for path in assets.glob("episodes/*.json")}


@pytest.fixture(scope="session")
def episodes(splits):
    return [episode for name, split in splits.items() if name != "approach" for episode in split]


@pytest.fixture(scope="session")
def scene(assets):
    with rasterio.open(assets / "scenes" / "Willowford.tif") as dataset:
        yield dataset


@pytest.fixture(scope="session")
def photo(tmp_path_factory):
    pixels = village.photographed(village.features())
    return village.write_raster(tmp_path_factory.mktemp("photos") / "village.tif", pixels=pixels)


@pytest.fixture(scope="session")
def village_map(photo):
    return village.write_map(photo.with_name("village.geojson"), village.features())


@pytest.fixture
def over(tmp_path_factory):
    """The episodes of a map over a small scene that shows it, or that shows other features."""

    def episodes_from(features, episodes=30, shown=None, side_m=700, folder=None, **arguments):
        folder = folder or tmp_path_factory.mktemp("map")
        pixels = village.painted(features if shown is None else shown, side_m)
        scene = village.write_raster(folder / "village.tif", side_m, pixels=pixels)
        path = village.write_map(folder / "map.geojson", features)
        generate(folder / "out", episodes=episodes, scene=scene, features=path, **arguments)
        return [episode for split in village.read_splits(folder / "out").values() for episode in split]

    return episodes_from


@pytest.fixture(scope="session")
def unpainted():
    """Painting a town takes seconds, and changes no episode."""

    @contextmanager
    def blank_towns():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("satnav_gym.worlds.sources.paint", lambda *_: np.full((256, 256, 3), 99, np.uint8))
            yield

    return blank_towns


@pytest.fixture(scope="session")
def datasets(tmp_path_factory, photo, village_map, unpainted):
    """A dataset of each mode, moved since it was written."""
    root = tmp_path_factory.mktemp("datasets")
    modes = {"map": {"scene": photo, "features": village_map}, "scene": {"scene": photo}, "towns": {"seed": 2}}
    with unpainted():
        for mode, arguments in modes.items():
            generate(root / "new", episodes=600, **arguments)
            (root / "new").rename(root / mode)
    return {mode: root / mode for mode in modes}
