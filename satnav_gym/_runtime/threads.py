"""A plain pool of threads for jobs that release the GIL. Numba's own pool is unsafe across `fork`."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

from numba import types
from numba.extending import intrinsic


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """The calling thread and up to `count - 1` helpers, which start only once there is work for them.

    Unlike an executor, it gives a share of work to the same thread each time, and costs a few microseconds.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._helpers: list[tuple[threading.Thread, SimpleQueue]] = []
        weakref.finalize(self, _dismiss, self._helpers)

    def run(self, jobs: Sequence[Callable[[], object]]) -> None:
        """Do every job. No helper is still at work when this returns or raises."""
        queue = iter(jobs)
        self.share(lambda thread: _drain(queue), min(self.count, len(jobs)))

    def share(self, work: Callable[[int], bool | None], count: int) -> None:
        """Call `work(thread)` in `count` threads at once. The caller is thread 0.

        If the caller's own call says that everyone's work is done, it skips the slow wait for the helpers.
        """
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        for thread, inbox in enumerate(self._inboxes(count - 1), start=1):
            inbox.put((work, thread, outcomes))
        is_all_done: bool | None = False
        try:
            is_all_done = work(0)
        finally:
            errors = [] if is_all_done else [outcomes.get() for _ in range(count - 1)]
        for error in filter(None, errors):
            raise error

    def close(self) -> None:
        _dismiss(self._helpers)
        while self._helpers:
            self._helpers.pop()[0].join()

    def _inboxes(self, count: int) -> list[SimpleQueue]:
        if self._helpers and not self._helpers[0][0].is_alive():  # threads do not survive a fork
            self._helpers.clear()
        while len(self._helpers) < count:
            inbox: SimpleQueue = SimpleQueue()
            helper = threading.Thread(target=_serve, args=(inbox,), name="satnav_gym", daemon=True)
            helper.start()
            self._helpers.append((helper, inbox))
        return [inbox for _, inbox in self._helpers[: max(count, 0)]]


def _serve(inbox: SimpleQueue) -> None:
    for work, thread, outcomes in iter(inbox.get, None):
        try:
            work(thread)
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)
        del work  # it holds the caller's arrays


def _dismiss(helpers: list[tuple[threading.Thread, SimpleQueue]]) -> None:
    for _, inbox in helpers:
        inbox.put(None)


def _drain(jobs: Iterator[Callable[[], object]]) -> None:
    for job in jobs:
        job()


@intrinsic
def fetch_add(context: Any, counters: Any, index: Any, amount: Any) -> Any:
    """In compiled code: add to an element of an int64 array atomically, and give what it held before."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counters)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), emit
