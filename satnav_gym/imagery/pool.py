"""The process's one store of tiles: decoded into a bounded memory, or mapped from prepared files.

Ctrl-C or a failed allocation may end a method at any line. So each method changes the store in an order that leaves
it right at every line: a tile is entered in the directory last, and is removed from it first.
"""

import bisect
import math
import multiprocessing
import os
import threading
import time
import weakref
from collections import defaultdict
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from satnav_gym._runtime.threads import Threads
from satnav_gym.errors import OutOfMemoryError
from satnav_gym.imagery import tiles
from satnav_gym.imagery.filling import TilePosition, plan_reads
from satnav_gym.imagery.prepared import MappedLevel, PreparedScene, prepared_folder
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.slots import ENTRY, MAPPED, SLOT, Slots
from satnav_gym.imagery.source import SceneSource

DEFAULT_CACHE_MB = 1024
WORKER_CACHE_MB = 256
MAX_MAPPED_FILES = 192  # each keeps two file descriptors, of the 1,024 that a process is often allowed
LOOK_AGAIN_S = 10.0  # for a prepared file, which may have been written since

lock = threading.RLock()
"""Held for as long as a pool's arrays are in use, so that no tile is evicted meanwhile."""


@dataclass(eq=False)
class Level:
    """One level of one scene, and the numbers of its tiles."""

    scene: Scene
    prepared: PreparedScene
    number: int
    scene_first_tile: int
    first_tile: int
    columns: int
    end_tile: int
    mapped: MappedLevel | None = None
    looked_at_s: float = -math.inf

    def position(self, tile: int) -> TilePosition:
        return TilePosition(self.scene, self.number, *divmod(tile - self.first_tile, self.columns))


class TilePool:
    """Each tile of each open scene has a number, and `directory[number]` is an `ENTRY` that says where it is."""

    def __init__(self) -> None:
        self._budgets_mb: weakref.WeakKeyDictionary[object, float | None] = weakref.WeakKeyDictionary()
        self._sized_for_users = 0
        self._scenes: dict[tuple[SceneSource, Path], tuple[Scene, int]] = {}
        self._levels: list[Level] = []
        self.mapped_levels: dict[int, list[Level]] = {}  # by their scene's first tile, in the order of mapping
        self.directory = np.zeros(0, ENTRY)
        self.slots = Slots(0)
        self.clock = 0

    @staticmethod
    def join(user: object, cache_mb: float | None) -> "TilePool":
        """The shared pool. It lives while a user refers to it, and is as large as any user has asked."""
        with lock:
            pool = next(iter(_live), None) or TilePool()
            _live.add(pool)
            pool._sized_for_users = 0
            pool._budgets_mb[user] = cache_mb
            for level in pool._levels:  # it may have been prepared since the last look
                level.looked_at_s = -math.inf
            return pool

    def leave(self, user: object) -> None:
        with lock:
            self._budgets_mb.pop(user, None)

    def open(self, source: SceneSource, prepared_dir: str | None) -> tuple[Scene, int]:
        """A scene, and the number of its first tile. A scene whose files have changed is opened as a new one."""
        folder = prepared_folder(source, prepared_dir)
        key = (replace(source, path=source.path.resolve()), folder)
        with lock:
            if key not in self._scenes or self._scenes[key][0].has_changed():
                self._scenes[key] = self._number_tiles(PreparedScene(Scene(source), folder))
            return self._scenes[key]

    def level_of(self, tile: int) -> Level:
        return self._levels[bisect.bisect_right(self._levels, tile, key=_FIRST_TILE) - 1]

    def tick(self) -> int:
        """Start a pass of drawing, and return the time with which to stamp the tiles that it uses.

        Raises:
            OutOfMemoryError: The system refuses a pool of the size that was asked for.
        """
        if self._sized_for_users != len(self._budgets_mb):
            capacity = int(self._budget_mb() * 2**20) // (tiles.TILE_BYTES + SLOT.itemsize)
            if capacity != len(self.slots):
                self._drop_slots()
                try:
                    self.slots = Slots(capacity)
                except (MemoryError, OSError):
                    raise self.out_of_memory() from None
            self._sized_for_users = len(self._budgets_mb)
        self.clock += 1
        return self.clock

    def out_of_memory(self) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"the system refused memory for imagery; SIMULATOR.CACHE_MB is {self._budget_mb():g} in this process, "
            "so set it lower, or allow the process more memory"
        )

    def unmap_changed_files(self, scenes_first_tiles: list[int]) -> None:
        """Call this before drawing these scenes. Touching a mapped file that has been cut short is a crash."""
        for first_tile in set(scenes_first_tiles):
            for level in self.mapped_levels.get(first_tile, ()):
                if level.mapped and level.mapped.has_changed():
                    self._unmap(level)

    def mapped_file(self, level: Level) -> MappedLevel | None:
        """A level's prepared file, which is mapped on first use, or None if it has none."""
        if level.mapped is None and time.monotonic() > level.looked_at_s + LOOK_AGAIN_S:
            if mapped := level.prepared.map_level(level.number):
                others = [each for levels in self.mapped_levels.values() for each in levels]
                if len(others) >= MAX_MAPPED_FILES:
                    self._unmap(others[0])
                key = level.scene_first_tile
                self.mapped_levels[key] = [*self.mapped_levels.get(key, ()), level]
                level.mapped = mapped
            else:
                level.looked_at_s = time.monotonic()
        return level.mapped

    def map_prepared(self, wanted_tiles: np.ndarray) -> bool:
        """Enter those of these tiles that a prepared file holds undamaged, and say whether there were any."""
        by_level, has_mapped = defaultdict(list), False
        for tile in wanted_tiles.tolist():
            by_level[self.level_of(tile)].append(tile)
        levels = [level for level in list(by_level)[:MAX_MAPPED_FILES] if self.mapped_file(level)]
        for level in levels:  # the disk is quicker when it is asked for everything at once
            if level.mapped:
                level.mapped.request([tile - level.first_tile for tile in by_level[level]])
        for level in levels:
            for tile in by_level[level]:
                if level.mapped and (address := level.mapped.checked_address(tile - level.first_tile)):
                    self.directory[tile], has_mapped = (address, MAPPED), True
        return has_mapped

    def fill(self, wanted_tiles: np.ndarray, wanted_pieces: np.ndarray, threads: Threads) -> None:
        """Read these pieces of these unmapped tiles from their scenes, for as many of the tiles as there are slots."""
        wanted_tiles, wanted_pieces = wanted_tiles[: len(self.slots)], wanted_pieces[: len(self.slots)]
        wanted_tiles, wanted_pieces = self._with_whole_rows(wanted_tiles, wanted_pieces)
        self.clock += 1
        slots = self.slots.claim(wanted_tiles, self.directory, self.clock)
        missing = wanted_pieces & ~self.slots.records["filled"][slots]
        positions = [self.level_of(tile).position(tile) for tile in wanted_tiles.tolist()]
        threads.run(list(plan_reads(positions, missing, [self.slots.pixels[slot] for slot in slots.tolist()])))
        self.slots.records["filled"][slots] |= missing  # only now, so that a failed read marks nothing as filled

    def _budget_mb(self) -> float:
        default_mb = WORKER_CACHE_MB if multiprocessing.parent_process() else DEFAULT_CACHE_MB
        return max(mb or default_mb for mb in self._budgets_mb.values())

    def _drop_slots(self) -> None:
        self._sized_for_users = 0
        self.directory["address"][self.directory["slot"] != MAPPED] = 0
        self.slots = Slots(0)

    def _number_tiles(self, prepared: PreparedScene) -> tuple[Scene, int]:
        start, scene, raster, levels = len(self.directory), prepared.scene, prepared.scene.raster, []
        if scene.coverage:
            scene.coverage.use_known_gaps(prepared.read_gaps() or {})
        for number in range(max(raster.width, raster.height).bit_length()):
            offset, columns, rows = tiles.level_layout(raster.width, raster.height, number)
            first = start + offset
            levels.append(Level(scene, prepared, number, start, first, columns, first + columns * rows))
        self.directory = np.append(self.directory, np.zeros(levels[-1].end_tile - start, ENTRY))
        self._levels += levels
        return scene, start

    def _unmap(self, level: Level) -> None:
        entries, key = self.directory[level.first_tile : level.end_tile], level.scene_first_tile
        entries["address"][entries["slot"] == MAPPED] = 0
        level.mapped = None
        if others := [each for each in self.mapped_levels[key] if each is not level]:
            self.mapped_levels[key] = others
        else:
            del self.mapped_levels[key]

    def _with_whole_rows(self, wanted_tiles: np.ndarray, wanted_pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A compressed strip decodes from edge to edge however little of it is wanted, so keep what fits of it."""
        rows: dict[range, np.ndarray] = {}
        for index, tile in enumerate(wanted_tiles.tolist()):
            level = self.level_of(tile)
            if level.scene.raster.decodes_whole_rows and not level.mapped:
                first = tile - (tile - level.first_tile) % level.columns
                row = range(first, first + level.columns)
                rows[row] = rows.get(row, 0) | np.where(wanted_pieces[index], tiles.whole_piece_row(level.number), 0)
        if not rows:
            return wanted_tiles, wanted_pieces
        wanted = dict(zip(wanted_tiles.tolist(), wanted_pieces, strict=True))
        for row, pieces in rows.items():
            if len(wanted) + len(row) <= len(self.slots) // 2:
                wanted |= dict.fromkeys(row, pieces)
        return np.array(list(wanted)), np.array(list(wanted.values()))


_FIRST_TILE = attrgetter("first_tile")
_live: weakref.WeakSet[TilePool] = weakref.WeakSet()


def _start_child_empty() -> None:
    """A worker has a smaller default budget, and would otherwise keep a copy of its parent's decoded tiles."""
    for pool in _live:
        pool._drop_slots()
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_start_child_empty)
