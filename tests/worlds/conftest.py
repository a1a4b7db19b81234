import json
from pathlib import Path

import pytest
import rasterio

import satnav_gym


@pytest.fixture(scope="session")
def assets():
    return Path(satnav_gym.__file__).parent / "assets"


@pytest.fixture(scope="session")
def splits(assets):
    return {path.stem: json.loads(path.read_text())["episodes"] for path in assets.glob("episodes/*.json")}


@pytest.fixture(scope="session")
def episodes(splits):
    return [episode for split in splits.values() for episode in split]


@pytest.fixture(scope="session")
def scene(assets):
    with rasterio.open(assets / "scenes" / "Willowford.tif") as dataset:
        yield dataset
