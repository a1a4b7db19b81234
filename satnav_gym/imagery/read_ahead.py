"""Asking the system to bring imagery from disk into its file cache, before a frame needs it."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_MAX_WAITING = 256  # beyond this the disk is too far behind, and the oldest requests are dropped


class ReadAhead:
    """Runs requests in a background thread, because asking blocks while the disk's queue is full.

    The thread exists only while there are requests. It reads into no memory of ours, so it needs no lock.
    """

    def __init__(self) -> None:
        self._requests: deque[Callable[[], None]] = deque(maxlen=_MAX_WAITING)
        self._thread = threading.Thread()
        self._blocks_read = _blocks_read()

    def has_read_from_disk(self) -> bool:
        """Whether this process has read from a disk, and not just from the file cache, since the last call."""
        before, self._blocks_read = self._blocks_read, _blocks_read()
        return self._blocks_read > before

    def add(self, request: Callable[[], None]) -> None:
        self._requests.append(request)
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=_serve, args=(self._requests,), name="satnav_gym", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._requests.clear()
        if self._thread.is_alive():
            self._thread.join()


def _serve(requests: deque[Callable[[], None]]) -> None:
    with suppress(IndexError):  # there are no more
        while True:
            request = requests.popleft()
            with suppress(OSError):  # the read that needs this file will report what is wrong with it
                request()


def _blocks_read() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock
