"""The files of a generated dataset."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import rasterio
import shapely
import yaml
from rasterio.transform import Affine

from satnav_gym._runtime.files import replacing
from satnav_gym.config.loading import as_literal
from satnav_gym.imagery.opening import require_proj_data
from satnav_gym.worlds.dataset_folder import EPISODES, SCENES, TASK, new_file
from satnav_gym.worlds.expert_check import Episode
from satnav_gym.worlds.features import LocalPlane
from satnav_gym.worlds.geojson import ROUTE_COLUMNS, feature_writer, line_feature

JPEG_QUALITY = 88
CONTACT_SHEET, ROUTES, HELD_OUT, NOTES = "contact_sheet.jpg", "routes.geojson", "held_out.geojson", "report.txt"

Listener = Callable[[str, Episode], None]
"""Is given each episode as it is written, with its split."""


def write_episodes(
    folder: Path, episodes: Iterable[tuple[str, Episode]], listeners: Sequence[Listener] = ()
) -> dict[str, int]:
    """Number the episodes, and write each to its split's file, one to a line. Returns each split's size."""
    counts = Counter[str]()
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for number, (split, episode) in enumerate(episodes):
            if split not in files:
                path = stack.enter_context(new_file(folder, f"{EPISODES}/{split}.json"))
                files[split] = stack.enter_context(path.open("wb"))
            numbered = {"episode_id": number, "trajectory_id": number} | episode
            for listener in listeners:
                listener(split, numbered)
            line = msgspec.json.encode(numbered)
            files[split].write((b",\n" if counts[split] else b'{"episodes": [\n') + line)
            counts[split] += 1
        for file in files.values():
            file.write(b"\n]}\n")
    return dict(counts)


@contextmanager
def routes_file(folder: Path) -> Iterator[Listener]:
    """A listener that adds each episode's route to the dataset's GeoJSON file."""
    with new_file(folder, ROUTES) as path, feature_writer(path) as add:

        def add_route(split: str, episode: Episode) -> None:
            properties = {name: (episode | {"split": split})[name] for name in ROUTE_COLUMNS}
            text = episode["instruction"]["instruction_text"]
            add(line_feature(episode["reference_path"], properties | {"instruction": text}))

        yield add_route


def write_notes(folder: Path, notes: list[str], held_out: shapely.Geometry | None) -> None:
    """Write what was left out and what was held out, if anything was."""
    if notes:
        with new_file(folder, NOTES) as path:
            path.write_text("".join(f"{note}\n" for note in notes), encoding="utf-8")
    if held_out:
        with new_file(folder, HELD_OUT) as path, feature_writer(path) as add:
            geometry = shapely.orient_polygons(held_out).__geo_interface__
            add({"type": "Feature", "properties": {"split": "val_unseen"}, "geometry": geometry})


def write_task(folder: Path, settings: dict[str, Any], scenes_dir: Path | None) -> None:
    """Write `task.yaml`, which marks the dataset as finished. Without `scenes_dir`, the dataset holds its scenes."""
    dataset = {
        "SPLIT": "train",
        "DATA_PATH": f"${{satnav.here:{EPISODES}}}/{{split}}.json",
        "SCENES_DIR": as_literal(str(scenes_dir)) if scenes_dir else f"${{satnav.here:{SCENES}}}",
    }
    tree: dict[str, Any] = {"DATASET": {}} | settings
    tree["DATASET"] = dataset | tree["DATASET"]
    text = yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, width=10_000)
    with replacing(folder / TASK) as path:
        path.write_text(f"# The expert solved every episode under these settings.\n{text}", encoding="utf-8")


def write_scene(path: Path, picture: np.ndarray, plane: LocalPlane) -> None:
    """Write a square picture of the whole plane as a GeoTIFF."""
    require_proj_data()
    side_px = len(picture)
    west_merc, north_merc = plane.to_mercator(-plane.side_m / 2, plane.side_m / 2)
    east_merc, _ = plane.to_mercator(plane.side_m / 2, 0)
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
