"""Large arrays that are the caller's to keep, without the page faults of fresh memory at every step."""

import math
import weakref
from collections import deque

import numpy as np

_MAX_SPARE = 2


class RecycledBuffers:
    """Memory is used again only once the array that it was lent as, and every view of that, is gone."""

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
