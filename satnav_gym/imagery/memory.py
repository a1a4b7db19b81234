"""A large array whose memory is taken from the system a little at a time."""

import contextlib
import math
import mmap
import sys

import numpy as np

POPULATE_READ, POPULATE_WRITE = 22, 23  # Linux 5.14 and later


class LazyArray:
    """A uint8 array in ordinary pages. NumPy would ask for huge pages, which are slower to touch under a hypervisor."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        # Private, so that a forked child's writes stay its own.
        self._memory = mmap.mmap(-1, max(math.prod(shape), 1), access=mmap.ACCESS_COPY)
        self.array = np.ndarray(shape, np.uint8, self._memory)

    def commit(self, first: int, count: int) -> None:
        """Get the pages of these items from the system, before they are written."""
        if count:
            populate(self._memory, POPULATE_WRITE, first * self.array.strides[0], count * self.array.strides[0])


def populate(memory: mmap.mmap, advice: int, start: int, size: int) -> None:
    """Map a range's pages in one call, which is quicker than a page fault for each. It is only a hint."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            memory.madvise(advice, start - start % mmap.PAGESIZE, size + start % mmap.PAGESIZE)
