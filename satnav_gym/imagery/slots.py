"""The memory that holds decoded tiles, and the choice of which tile to evict."""

import numpy as np

from satnav_gym._runtime.compiling import compiled
from satnav_gym.imagery import tiles
from satnav_gym.imagery.memory import LazyArray

ENTRY = np.dtype([("address", "i8"), ("slot", "i8")])
"""Where one tile's pixels are. The address is 0 while they are nowhere."""
MAPPED = -1
"""In place of a slot: the tile lies whole in a prepared file."""

SLOT = np.dtype([("tile", "i8"), ("last_used", "i8"), ("filled", "i8", tiles.MAX_PIECE_ROWS)])
"""A slot's tile, and which of the tile's pieces have been read. `last_used` is 0 until the slot is first claimed."""


class Slots:
    """Room for `capacity` tiles. Address space is reserved at once, and memory is taken as slots are claimed."""

    def __init__(self, capacity: int) -> None:
        self.records = np.zeros(capacity, SLOT)
        self._memory = LazyArray((capacity, tiles.TILE_HEIGHT, tiles.TILE_WIDTH, 3))
        self.pixels = self._memory.array
        self._in_use = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self.records)

    def claim(self, wanted_tiles: np.ndarray, directory: np.ndarray, clock: int) -> np.ndarray:
        """A slot for each tile: the one that it has, or else an unused one, or else the one used longest ago."""
        before = self._in_use.item()
        slots = _claim(wanted_tiles, directory, self.records, self._in_use, self.pixels.ctypes.data, clock)
        self._memory.commit(before, self._in_use.item() - before)
        return slots


@compiled
def _claim(
    wanted_tiles: np.ndarray, directory: np.ndarray, slots: np.ndarray, in_use: np.ndarray, address: int, clock: int
) -> np.ndarray:
    """Changes all the bookkeeping in one call, which Ctrl-C cannot cut in two."""
    claimed = np.empty(len(wanted_tiles), np.int64)
    for tile in wanted_tiles:
        if directory[tile].address:
            slots[directory[tile].slot].last_used = clock
    for index, tile in enumerate(wanted_tiles):
        if not directory[tile].address:
            slot = in_use[0]
            if slot < len(slots):
                in_use[0] += 1
            else:  # a scan takes far less time than the read that follows
                slot = _least_recently_used(slots)
                if directory[slots[slot].tile].slot == slot:  # which it is not if the tile has since been mapped
                    directory[slots[slot].tile].address = 0
            directory[tile].address, directory[tile].slot = address + slot * tiles.TILE_BYTES, slot
            slots[slot].tile, slots[slot].last_used = tile, clock
            slots[slot].filled[:] = 0
        claimed[index] = directory[tile].slot
    return claimed


@compiled
def _least_recently_used(slots: np.ndarray) -> int:
    oldest = 0
    for slot in range(len(slots)):  # loading code that calls `argmin` would import SciPy, for 0.2 s
        if slots[slot].last_used < slots[oldest].last_used:
            oldest = slot
    return oldest
