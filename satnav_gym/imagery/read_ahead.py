"""Asking the system to bring imagery from disk into its file cache, before a frame needs it."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_MIN_WAITING = 16
_BYTES_PER_ROUTE = 2**18  # well under what one route takes from disk, so reading ahead lasts as long as it is of use


class ReadAhead:
    """Runs requests in a background thread, because asking blocks while the disk's queue is full.

    The thread exists only while there are requests. It reads into no memory of ours, so it needs no lock.

    Args:
        max_routes: How many routes may be requested in a row with no further read from a disk.
    """

    def __init__(self, max_routes: int) -> None:
        self._requests: deque[Callable[[], None]] = deque(maxlen=max(max_routes, _MIN_WAITING))
        self._thread = threading.Thread()
        self._bytes_read, self._routes_earned, self._max_routes = _bytes_read(), 0.0, max_routes

    @property
    def is_worthwhile(self) -> bool:
        """Whether the process has lately read enough from a disk. A request for cached imagery only wastes time."""
        return self._routes_earned >= 1

    def note_reads(self) -> None:
        """Count what the process has read from a disk, and not from the file cache, since the last call."""
        before, self._bytes_read = self._bytes_read, _bytes_read()
        self._routes_earned = min(
            self._routes_earned + (self._bytes_read - before) / _BYTES_PER_ROUTE, self._max_routes
        )

    def add(self, request: Callable[[], None]) -> None:
        """Run the request for one route soon. If too many are waiting, the oldest is dropped."""
        self._routes_earned = max(self._routes_earned - 1, 0)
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


def _bytes_read() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock
