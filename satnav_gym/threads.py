"""A plain pool of threads for jobs that release the GIL. Numba's own pool is unsafe across `fork`."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """The calling thread and up to `count - 1` helpers, which start only once there is work for them."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._helpers: ThreadPoolExecutor | None = None
        self._process_id = 0

    def run(self, jobs: Sequence[Callable[[], object]]) -> None:
        """Do every job. No helper is still at work when this returns or raises."""
        queue = iter(jobs)
        futures = [self._executor().submit(_drain, queue) for _ in range(min(self.count, len(jobs)) - 1)]
        try:
            _drain(queue)
        finally:
            if futures := [future for future in futures if not future.cancel()]:
                wait(futures)
        for future in futures:
            future.result()

    def close(self) -> None:
        if self._helpers and self._process_id == os.getpid():
            self._helpers.shutdown()
        self._helpers = None

    def _executor(self) -> ThreadPoolExecutor:
        if self._helpers is None or self._process_id != os.getpid():  # threads do not survive a fork
            self._helpers = ThreadPoolExecutor(self.count - 1, thread_name_prefix="satnav_gym")
            self._process_id = os.getpid()
        return self._helpers


def _drain(jobs: Iterator[Callable[[], object]]) -> None:
    for job in jobs:
        job()
