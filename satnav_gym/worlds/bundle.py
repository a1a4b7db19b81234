"""The data that ships with the package, and the writing of its files."""

import json
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import Affine

from satnav_gym.worlds.features import Frame, Map
from satnav_gym.worlds.painting import paint
from satnav_gym.worlds.splits import Episode, EpisodeMaker
from satnav_gym.worlds.town import lay_out_town

ASSETS = Path(__file__).parents[1] / "assets"
SEED = 1
SIDE_PX = 3072
JPEG_QUALITY = 88
LICENSE = """\
The scenes and episodes in this folder were drawn by satnav_gym's own code. They show no real place.

To the extent possible under law, the authors waive all copyright and related rights in them and
dedicate them to the public domain under CC0 1.0 Universal:
https://creativecommons.org/publicdomain/zero/1.0/
"""


def bundled_town() -> Map:
    # Far enough north that a Mercator metre is plainly not a ground metre; at sea, so as to be nobody's town.
    return lay_out_town("Willowford", centre_lon=-8.0, centre_lat=47.0, seed=SEED)


def bundled_splits(town: Map) -> dict[str, list[Episode]]:
    maker = EpisodeMaker(town, SEED)
    example = [
        maker.episode("hybrid", longest_m=340, mentioning=("bridge", "junction")),
        maker.episode("loop", longest_m=400, mentioning=("pond", "building")),
    ]
    return {"example": example, "val_seen": maker.split(30), "train": maker.split(150)}


def write_bundle(folder: Path = ASSETS) -> None:
    town = bundled_town()
    for split, episodes in bundled_splits(town).items():
        write_episodes(folder / "episodes" / f"{split}.json", episodes)
    write_scene(folder / "scenes" / f"{town.name}.tif", paint(town, SIDE_PX, SEED), town.frame)
    (folder / "LICENSE").write_text(LICENSE, encoding="utf-8")


def write_episodes(path: Path, episodes: list[Episode]) -> None:
    """An episode to a line, which keeps the file small and its diffs readable."""
    lines = ",\n".join(json.dumps(episode, separators=(",", ":")) for episode in episodes)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{{"episodes": [\n{lines}\n]}}\n', encoding="utf-8")


def write_scene(path: Path, picture: np.ndarray, frame: Frame) -> None:
    side_px = len(picture)
    west_merc, north_merc = frame.to_mercator(-frame.side_m / 2, frame.side_m / 2)
    east_merc, _ = frame.to_mercator(frame.side_m / 2, 0)
    pixel_merc = (east_merc - west_merc) / side_px
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=side_px,
        height=side_px,
        count=3,
        dtype="uint8",
        crs="EPSG:3857",
        transform=Affine(pixel_merc, 0, west_merc, 0, -pixel_merc, north_merc),
        tiled=True,
        compress="jpeg",
        photometric="ycbcr",
        jpeg_quality=JPEG_QUALITY,
    ) as scene:
        scene.write(picture.transpose(2, 0, 1))
