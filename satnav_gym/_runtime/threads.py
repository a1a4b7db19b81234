"""A plain pool of threads for jobs that release the GIL. Numba's own pool is unsafe across `fork`."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from numba import types
from numba.extending import intrinsic


def available_cores() -> int:
    """How many cores this process may use, given its affinity and its container's CPU quota."""
    import joblib  # slow to import, and a single env does not need it

    return joblib.cpu_count()


class Threads:
    """The calling thread and up to `count - 1` helper threads, which start when there is first work for them.

    Unlike an executor, it gives a share of work to the same thread each time, and costs a few microseconds.
    When a method raises, even on Ctrl-C, no helper is still at work, so the caller may reuse its arrays.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._helpers: list[tuple[threading.Thread, SimpleQueue]] = []
        weakref.finalize(self, _dismiss, self._helpers)

    def run(self, jobs: Sequence[Callable[[], object]]) -> None:
        """Do every job, in any order. After an error no further job is started, and the error is raised."""
        queue = deque(jobs)
        self.share(lambda thread: _drain(queue), min(self.count, len(jobs)))

    def share(self, work: Callable[[int], bool | None], count: int) -> None:
        """Call `work(thread)` in `count` threads at once. The caller is thread 0.

        If thread 0's call returns True, which means that every thread's work is done, the slow wait for the
        helpers is skipped.
        """
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        try:
            for thread, inbox in enumerate(self._inboxes(count - 1), start=1):
                inbox.put((work, thread, outcomes))
            errors = [] if work(0) else [outcomes.get() for _ in range(count - 1)]
        except BaseException:
            self._wait_until_idle()
            raise
        for error in filter(None, errors):
            raise error

    def close(self) -> None:
        """End the helper threads."""
        _dismiss(self._helpers)
        while self._helpers:
            self._helpers.pop()[0].join()

    def _wait_until_idle(self) -> None:
        """A helper takes its inbox in order, so it is idle once it has answered an empty job."""
        while True:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C
                for inbox in self._inboxes(sum(helper.is_alive() for helper, _ in self._helpers)):
                    answer: SimpleQueue = SimpleQueue()
                    inbox.put((lambda thread: None, 0, answer))
                    answer.get()
                return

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


def _drain(jobs: deque[Callable[[], object]]) -> None:
    try:
        while job := _take(jobs):
            job()
    finally:
        jobs.clear()


def _take(jobs: deque[Callable[[], object]]) -> Callable[[], object] | None:
    try:
        return jobs.popleft()
    except IndexError:
        return None


@intrinsic
def fetch_add(context: Any, counters: Any, index: Any, amount: Any) -> Any:
    """In compiled code: add to an element of an int64 array atomically, and return its earlier value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counters)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), emit
