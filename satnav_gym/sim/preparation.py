"""Preparing a dataset: writing the levels of its scenes that a camera uses, in the layout that the kernel reads."""

import itertools
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import filelock
import msgspec
import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.threads import Threads
from satnav_gym.config import Config
from satnav_gym.config.schema import MIN_ALTITUDE_M
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.episodes.splits import find_splits
from satnav_gym.errors import ConfigError, EpisodeError, MissingFileError, OutputError, SceneError
from satnav_gym.imagery import preparing
from satnav_gym.imagery.prepared import PreparedScene, file_bytes, prepared_folder
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.source import SceneSource
from satnav_gym.render.camera import Camera, scene_record, view_from


class PlannedLevel(NamedTuple):
    prepared: PreparedScene
    level: int

    @property
    def size_bytes(self) -> int:
        return file_bytes(self.prepared.tile_count(self.level))


@dataclass
class Plan:
    """What a dataset needs for one camera.

    Attributes:
        scenes: The scenes that have levels or gaps to prepare.
        levels: The levels that the camera uses, and that are worth preparing.
        read_in_place: How many uncompressed scenes are used at full resolution, which is left out of `levels`.
        missing: A message for each scene that has no file.
        errors: A message for each scene that cannot be read.
    """

    scenes: list[PreparedScene] = field(default_factory=list)
    levels: list[PlannedLevel] = field(default_factory=list)
    read_in_place: int = 0
    missing: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def folders(self) -> list[Path]:
        return sorted({scene.folder for scene in self.scenes})


def make_plan(config: Config, all_splits: bool = True, full_resolution: bool | None = None) -> Plan:
    """Find the levels that a config's camera uses over its episodes. Only episodes and headers are read.

    Args:
        config: Gives the dataset, the camera, the altitude jitter and `SIMULATOR.PREPARED_DIR`.
        all_splits: Cover every split that `DATASET.DATA_PATH` can name, and not only `DATASET.SPLIT`.
        full_resolution: Whether to include level 0 where the camera uses it. By default it is included only for
            compressed scenes and mosaics.

    Raises:
        ConfigError: The config names no dataset or an external simulator.
        EpisodeError: An episode file is malformed, or there are no episodes.
    """
    if config.simulator.class_path:
        raise ConfigError("prepare serves the built-in simulator, but SIMULATOR.CLASS names an external one")
    if config.dataset.data_path is None and config.simulator.prepared_dir is None:
        raise ConfigError(
            "give DATASET.DATA_PATH= and DATASET.SCENES_DIR=, or task_config=; the bundled scene needs no preparing"
        )
    altitudes_m: dict[str, set[float]] = defaultdict(set)
    splits: list[str | None] = [*find_splits(config.dataset)] if all_splits else []
    for split in splits or [config.dataset.split]:
        dataset = SatNavDataset(msgspec.structs.replace(config.dataset, split=split))
        for episode in dataset.episodes:
            altitudes_m[episode.scene_id].add(episode.start_position[2])
    if not altitudes_m:
        raise EpisodeError(f"{dataset.data_path}: there are no episodes, or none passes the filters in DATASET")

    plan, folder, opened = Plan(), SceneFolder(dataset.scenes_dir, config.dataset.scenes), {}
    by_source: dict[SceneSource, set[float]] = defaultdict(set)  # one raster may serve several names
    for scene_id, altitudes in sorted(altitudes_m.items()):
        try:
            if (source := folder.find(scene_id)) not in opened:
                opened[source] = PreparedScene(Scene(source), prepared_folder(source, config.simulator.prepared_dir))
            by_source[source] |= altitudes
        except (MissingFileError, SceneError) as error:
            (plan.missing if isinstance(error, MissingFileError) else plan.errors).append(str(error))
    for source, prepared in opened.items():
        levels = _levels_used(prepared.scene, config, by_source[source])
        wants_level_0 = prepared.scene.is_slow_at_full_resolution if full_resolution is None else full_resolution
        if 0 in levels and not wants_level_0:
            levels.remove(0)
            plan.read_in_place += 1
        if levels or prepared.scene.coverage:
            plan.scenes.append(prepared)
        plan.levels += [PlannedLevel(prepared, level) for level in sorted(levels)]
    return plan


@contextmanager
def locked(plan: Plan, on_waiting: Callable[[Path], None]) -> Iterator[None]:
    """Keep other runs of `prepare` out of the plan's folders, after waiting for any that is at work there."""
    with ExitStack() as locks:
        for folder in plan.folders:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                lock = filelock.FileLock(folder / ".prepare.lock")
                try:
                    locks.enter_context(lock.acquire(timeout=0))
                except filelock.Timeout:
                    on_waiting(folder)
                    locks.enter_context(lock.acquire())
            except OSError as error:
                raise OutputError(
                    f"{folder}: cannot be written: {error.strerror}; name another folder with SIMULATOR.PREPARED_DIR="
                ) from None
        yield


def unfinished_levels(plan: Plan, on_progress: Callable[[int, int], None]) -> list[PlannedLevel]:
    """The levels whose files are missing, stale or damaged. Every tile of the other files is checked."""
    unfinished = []
    for done, planned in enumerate(plan.levels, start=1):
        mapped = planned.prepared.map_level(planned.level, is_quiet=True)
        if not (mapped and mapped.is_intact()):
            unfinished.append(planned)
        on_progress(done, len(plan.levels))
    return unfinished


def free_bytes(folder: Path) -> int:
    """The room on the disk where a folder is, or would be."""
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def write(plan: Plan, levels: list[PlannedLevel], workers: int, on_progress: Callable[[int, int], None]) -> None:
    """Write these levels, inside `locked`. A scene that cannot be read goes into `plan.errors`, and stops no other.

    Args:
        plan: The plan that the levels come from.
        levels: The levels to write.
        workers: How many threads read and write.
        on_progress: Takes the number of tiles written, and the total.

    Raises:
        OutputError: The disk has too little room, which is found before anything is written, or a write fails.
    """
    _remove_useless_files(plan, levels)
    for folder in plan.folders:
        needed = sum(each.size_bytes for each in levels if each.prepared.folder == folder)
        if needed > (free := free_bytes(folder)):
            raise OutputError(
                f"{folder}: needs {needed / 1e9:,.2f} GB, but its disk has {free / 1e9:,.2f} GB free; make room, "
                "or name a folder on another disk with SIMULATOR.PREPARED_DIR="
            )
    done, total, counting = 0, sum(each.prepared.tile_count(each.level) for each in levels), threading.Lock()

    def on_tiles(count: int) -> None:
        nonlocal done
        with counting:
            done += count
            on_progress(done, total)

    with closing(Threads(workers)) as threads:
        for prepared in plan.scenes:
            try:
                for planned in levels:
                    if planned.prepared is prepared:
                        preparing.write_level(prepared, planned.level, threads, on_tiles)
                if prepared.scene.coverage and prepared.read_gaps(is_quiet=True) is None:
                    preparing.write_gaps(prepared, threads)
            except SceneError as error:
                plan.errors.append(str(error))


def _remove_useless_files(plan: Plan, unfinished: list[PlannedLevel]) -> None:
    """What a killed run left, what is about to be written again, and the files of scenes as they used to be."""
    in_use = {scene.stem for scene in plan.scenes}
    for path in itertools.chain(
        *(folder.glob(f"*{preparing.PARTIAL_SUFFIX}") for folder in plan.folders),
        (planned.prepared.path(planned.level) for planned in unfinished),
        *(preparing.outdated_files(scene, in_use) for scene in plan.scenes),
    ):
        path.unlink(missing_ok=True)


def _levels_used(scene: Scene, config: Config, altitudes_m: Iterable[float]) -> set[int]:
    """The level rises with the altitude, and with the scale of the raster, which is at its extremes in the corners."""
    camera, record = Camera.of(config.simulator.rgb_sensor), scene_record(scene, 0)[0]
    jitter_m, (west, south, east, north) = config.environment.start.altitude_jitter, scene.placement.bounds_merc
    places = [geo.to_lon_lat(x, y) for x in (west, east) for y in (south, min(max(0.0, south), north), north)]
    levels: set[int] = set()
    for altitude_m in altitudes_m:
        if altitude_m > 0:
            extremes_m = max(altitude_m - jitter_m, min(MIN_ALTITUDE_M, altitude_m)), altitude_m + jitter_m
            poses = (np.array([*place, each, 0], np.float64) for place in places for each in extremes_m)
            found = [view_from(pose, record, *camera).level for pose in poses]
            levels.update(range(min(found), max(found) + 1))
    return levels & set(range(max(scene.raster.width, scene.raster.height).bit_length()))
