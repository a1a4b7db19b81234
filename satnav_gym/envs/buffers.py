"""Reusing the memory of large arrays that the caller has dropped, to avoid page faults at every step."""

import math
import weakref
from collections import deque

import numpy as np

_MAX_SPARE = 2


class RecycledBuffers:
    """Gives out uint8 arrays. An array's memory is reused only after the array and all its views are gone."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._spare: deque[np.ndarray] = deque(maxlen=_MAX_SPARE)

    def take(self) -> np.ndarray:
        memory = self._spare.pop() if self._spare else np.empty(math.prod(self._shape), np.uint8)
        # Through a memoryview, so that views keep `loan` alive instead of pointing past it at `memory`.
        loan = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(loan, self._spare.append, memory).atexit = False
        return loan.reshape(self._shape)

    def close(self) -> None:
        self._spare.clear()
        self._spare = deque(maxlen=0)
