"""The process's one bounded store of decoded tiles."""

import bisect
import multiprocessing
import os
import threading
import weakref
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from satnav_gym._runtime.compiling import compiled
from satnav_gym._runtime.threads import Threads
from satnav_gym.imagery import tiles
from satnav_gym.imagery.filling import Place, plan_reads
from satnav_gym.imagery.memory import Reserve
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.source import SceneSource

DEFAULT_CACHE_MB = 1024
WORKER_CACHE_MB = 256
ABSENT = -1

SLOT = np.dtype([("tile", "i8"), ("last_used", "i8"), ("filled", "i8", tiles.MAX_PIECE_ROWS)])

lock = threading.RLock()
"""Held for as long as a pool's arrays are in use, which is what keeps a tile from eviction meanwhile."""


class _Level(NamedTuple):
    first_tile: int
    columns: int
    level: int
    scene: Scene


class TilePool:
    """Each tile of each scene has a number. `directory[tile]` is the slot that holds it, if any."""

    slots: np.ndarray
    pixels: np.ndarray
    _sized_for_users: int

    def __init__(self) -> None:
        self._budgets_mb: weakref.WeakKeyDictionary[object, float | None] = weakref.WeakKeyDictionary()
        self._scenes: dict[SceneSource, tuple[Scene, int]] = {}
        self._levels: list[_Level] = []
        self.directory = np.empty(0, np.int32)
        self.clock = 0
        self._allocate(0)

    @staticmethod
    def join(user: object, cache_mb: float | None) -> "TilePool":
        """The shared pool. It lives while a user refers to it, and is as large as any user has asked."""
        with lock:
            pool = next(iter(_live), None) or TilePool()
            _live.add(pool)
            pool._budgets_mb[user] = cache_mb
            pool._sized_for_users = 0
            return pool

    def leave(self, user: object) -> None:
        with lock:
            self._budgets_mb.pop(user, None)

    def open(self, source: SceneSource) -> tuple[Scene, int]:
        """A scene, and the number of its first tile. A file that has been rewritten is a new scene."""
        key = replace(source, path=source.path.resolve())
        with lock:
            if key not in self._scenes or self._scenes[key][0].has_changed():
                self._scenes[key] = self._number_tiles(Scene(source))
            return self._scenes[key]

    def tick(self) -> int:
        """Start a round of drawing, and give the time with which to stamp the tiles that it uses."""
        if self._sized_for_users != len(self._budgets_mb):
            default_mb = WORKER_CACHE_MB if multiprocessing.parent_process() else DEFAULT_CACHE_MB
            budget_mb = max(mb or default_mb for mb in self._budgets_mb.values())
            capacity = int(budget_mb * 2**20) // (tiles.TILE_BYTES + SLOT.itemsize)
            if capacity != len(self.slots):
                self._allocate(capacity)
            self._sized_for_users = len(self._budgets_mb)
        self.clock += 1
        return self.clock

    def fill(self, wanted_tiles: np.ndarray, wanted_pieces: np.ndarray, threads: Threads) -> None:
        """Read these pieces of these tiles, for as many of the tiles as the pool holds."""
        wanted_tiles, wanted_pieces = wanted_tiles[: len(self.slots)], wanted_pieces[: len(self.slots)]
        wanted_tiles, wanted_pieces = self._with_whole_rows(wanted_tiles, wanted_pieces)
        slots = self._claim_slots(wanted_tiles)
        missing = wanted_pieces & ~self.slots["filled"][slots]
        places, pixels = (map(self._place, wanted_tiles.tolist()), (self.pixels[slot] for slot in slots.tolist()))
        threads.run(list(plan_reads(zip(places, missing, pixels, strict=True))))
        self.slots["filled"][slots] |= missing  # only now, so that a failed read leaves nothing to trust

    def _allocate(self, capacity: int) -> None:
        self.directory[:] = ABSENT
        self._slots_in_use = self._sized_for_users = 0
        self.slots = np.zeros(capacity, SLOT)
        self._reserve = Reserve((capacity, tiles.TILE_HEIGHT, tiles.TILE_WIDTH, 3))
        self.pixels = self._reserve.array

    def _number_tiles(self, scene: Scene) -> tuple[Scene, int]:
        first_tile, raster = len(self.directory), scene.raster
        for level in range(max(raster.width, raster.height).bit_length()):
            offset, columns, rows = tiles.level_layout(raster.width, raster.height, level)
            self._levels.append(_Level(first_tile + offset, columns, level, scene))
        self.directory = np.append(self.directory, np.full(offset + columns * rows, ABSENT, np.int32))
        return scene, first_tile

    def _with_whole_rows(self, wanted_tiles: np.ndarray, wanted_pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A compressed strip decodes from edge to edge however little of it is wanted, so keep what fits of it."""
        rows: dict[range, np.ndarray] = {}
        for tile, pieces in zip(wanted_tiles.tolist(), wanted_pieces, strict=True):
            first_tile, columns, level, scene = self._level_of(tile)
            if scene.raster.decodes_whole_rows:
                first = tile - (tile - first_tile) % columns
                row = range(first, first + columns)
                rows[row] = rows.get(row, 0) | np.where(pieces, tiles.whole_piece_row(level), 0)
        if not rows:
            return wanted_tiles, wanted_pieces
        wanted = dict(zip(wanted_tiles.tolist(), wanted_pieces, strict=True))
        for row, pieces in rows.items():
            if len(wanted) + len(row) <= len(self.slots) // 2:
                wanted |= dict.fromkeys(row, pieces)
        return np.array(list(wanted)), np.array(list(wanted.values()))

    def _claim_slots(self, wanted_tiles: np.ndarray) -> np.ndarray:
        """A slot for each tile: its own, or else an unused one, or else the one used longest ago."""
        self.clock += 1
        slots, in_use = _claim(wanted_tiles, self.directory, self.slots, self._slots_in_use, self.clock)
        self._reserve.commit(self._slots_in_use, in_use - self._slots_in_use)
        self._slots_in_use = in_use
        return slots

    def _level_of(self, tile: int) -> _Level:
        return self._levels[bisect.bisect_right(self._levels, tile, key=attrgetter("first_tile")) - 1]

    def _place(self, tile: int) -> Place:
        first_tile, columns, level, scene = self._level_of(tile)
        return Place(scene, level, *divmod(tile - first_tile, columns))


@compiled
def _claim(
    wanted_tiles: np.ndarray, directory: np.ndarray, slots: np.ndarray, in_use: int, clock: int
) -> tuple[np.ndarray, int]:
    for tile in wanted_tiles:
        if directory[tile] != ABSENT:
            slots[directory[tile]].last_used = clock
    claimed = np.empty(len(wanted_tiles), np.int64)
    for index, tile in enumerate(wanted_tiles):
        if directory[tile] == ABSENT:
            slot = in_use
            if in_use < len(slots):
                in_use += 1
            else:  # a scan takes far less time than the read that follows
                slot = _least_recently_used(slots)
                directory[slots[slot].tile] = ABSENT
            directory[tile], slots[slot].tile, slots[slot].last_used = slot, tile, clock
            slots[slot].filled[:] = 0
        claimed[index] = directory[tile]
    return claimed, in_use


@compiled
def _least_recently_used(slots: np.ndarray) -> int:
    oldest = 0
    for slot in range(len(slots)):  # loading code that calls `argmin` would import SciPy, for 0.2 s
        if slots[slot].last_used < slots[oldest].last_used:
            oldest = slot
    return oldest


_live: weakref.WeakSet[TilePool] = weakref.WeakSet()


def _start_child_empty() -> None:
    """A worker has a smaller default budget, and would otherwise pin a copy of its parent's tiles."""
    for pool in _live:
        pool._allocate(0)
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_start_child_empty)
