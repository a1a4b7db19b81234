"""Asking the system to bring imagery from disk into its file cache, before a frame needs it."""

import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_BYTES_PER_ROUTE = 2**18  # well under what one route takes from disk, so reading ahead lasts as long as it is of use


class ReadAhead:
    """Runs requests in a background thread, because asking blocks while the disk's queue is full.

    The thread starts with the first request. It reads into no memory of ours, so it needs no lock.

    Args:
        max_routes: How many routes may be requested in a row with no further read from a disk, and how
            many may be waiting.
    """

    def __init__(self, max_routes: int) -> None:
        self._requests: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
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
        """Run the request for one route soon. It is dropped if the disk is already too far behind."""
        self._routes_earned = max(self._routes_earned - 1, 0)
        if not self._thread.is_alive():  # it has not started, or this is a forked child
            self._requests = SimpleQueue()
            self._thread = threading.Thread(target=_serve, args=(self._requests,), name="satnav_gym", daemon=True)
            self._thread.start()
            weakref.finalize(self, self._requests.put, None)
        if self._requests.qsize() < self._max_routes:
            self._requests.put(request)

    def close(self) -> None:
        """Drop the requests that are waiting, and end the thread."""
        if self._thread.is_alive():
            with suppress(Empty):
                while True:
                    self._requests.get_nowait()
            self._requests.put(None)
            self._thread.join()


def _serve(requests: SimpleQueue) -> None:
    for request in iter(requests.get, None):
        with suppress(OSError):  # the read that needs this file will report what is wrong with it
            request()
        del request  # it may hold a file open


def _bytes_read() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock
