"""A large array whose memory is taken from the system a little at a time."""

import contextlib
import math
import mmap
import sys

import numpy as np

_MADV_POPULATE_WRITE = 23  # Linux 5.14 and later


class Reserve:
    """NumPy would ask for huge pages, which under a hypervisor take twice as long to touch for the first time."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        # Private, so that a forked child's writes stay its own.
        self._memory = mmap.mmap(-1, max(math.prod(shape), 1), access=mmap.ACCESS_COPY)
        self.array = np.ndarray(shape, np.uint8, self._memory)

    def commit(self, first: int, count: int) -> None:
        """Fetch the pages of these items in one call, and not by a fault for each."""
        if count and sys.platform == "linux":
            start, end = first * self.array.strides[0], (first + count) * self.array.strides[0]
            start -= start % mmap.PAGESIZE
            with contextlib.suppress(OSError):
                self._memory.madvise(_MADV_POPULATE_WRITE, start, end - start)
