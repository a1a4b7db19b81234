"""The files of a generated dataset."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import rasterio
import yaml
from rasterio.transform import Affine

from satnav_gym._runtime.files import replacing
from satnav_gym.config.loading import as_literal
from satnav_gym.errors import ConfigError
from satnav_gym.worlds.features import Frame
from satnav_gym.worlds.proving import Episode

EPISODES, SCENES, TASK = "episodes", "scenes", "task.yaml"
JPEG_QUALITY = 88


@contextmanager
def new_dataset(folder: Path) -> Iterator[None]:
    """Claim an empty or new folder. If the block fails, leave it as it was."""
    try:
        existed = folder.exists()
        if existed and (not folder.is_dir() or any(folder.iterdir())):
            raise ConfigError(f"output_dir {folder} is in use; name a new or empty folder")
        (folder / EPISODES).mkdir(parents=True)  # fails for the second of two runs into one folder
    except OSError as error:
        raise ConfigError(f"output_dir {folder} cannot be written to: {error}") from None
    try:
        yield
    except BaseException:
        for part in (EPISODES, SCENES):
            shutil.rmtree(folder / part, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                folder.rmdir()
        raise


def write_episodes(folder: Path, episodes: Iterable[tuple[str, Episode]]) -> dict[str, int]:
    """Number episodes and stream each to its split's file. One to a line keeps diffs readable."""
    counts = Counter[str]()
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for number, (split, episode) in enumerate(episodes):
            if split not in files:
                path = stack.enter_context(replacing(folder / EPISODES / f"{split}.json"))
                files[split] = stack.enter_context(path.open("wb"))
            line = msgspec.json.encode({"episode_id": number, "trajectory_id": number} | episode)
            files[split].write((b",\n" if counts[split] else b'{"episodes": [\n') + line)
            counts[split] += 1
        for file in files.values():
            file.write(b"\n]}\n")
    return dict(counts)


def write_task(folder: Path, settings: dict[str, Any], scenes_dir: Path | None) -> None:
    """`scenes_dir` holds the user's scene. Without it, the scenes are the dataset's own."""
    dataset = {
        "SPLIT": "train",
        "DATA_PATH": f"${{satnav.here:{EPISODES}}}/{{split}}.json",
        "SCENES_DIR": as_literal(str(scenes_dir)) if scenes_dir else f"${{satnav.here:{SCENES}}}",
    }
    text = yaml.safe_dump({"DATASET": dataset} | settings, sort_keys=False, allow_unicode=True, width=10_000)
    with replacing(folder / TASK) as path:
        path.write_text(f"# The expert solved every episode under these settings.\n{text}", encoding="utf-8")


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
