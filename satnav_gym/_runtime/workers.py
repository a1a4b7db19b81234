"""Spreading jobs over processes or a Ray cluster. Each worker is built once, since it may load a model."""

import atexit
import itertools
import multiprocessing
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from satnav_gym._runtime.extras import import_extra
from satnav_gym.errors import ConfigError, WorkerError

_MAX_ATTEMPTS = 4


class Worker(Protocol):
    def run(self, items: Sequence[Any]) -> Iterable[Any]:
        """A result for each item, in any order."""

    def close(self) -> None: ...


Results = Generator[Any, None, None]


@dataclass(frozen=True)
class Engine:
    name: Literal["local", "ray"] = "local"
    workers: int = 1
    gpus_per_worker: float = 0.0

    def __post_init__(self) -> None:
        if self.gpus_per_worker and self.name != "ray":
            raise ConfigError("gpus_per_worker needs engine=ray; local workers all see the same GPUs")

    def map(self, build: Callable[[], Worker], items: Sequence[Any], chunk: int) -> Results:
        """Results as they come. They travel back to this process, so workers need not share its disk."""
        if not items:
            return
        chunk = max(min(chunk, len(items) // self.workers), 1)
        chunks = [items[first : first + chunk] for first in range(0, len(items), chunk)]
        if self.name == "ray":
            yield from _on_ray(build, chunks, min(self.workers, len(chunks)), self.gpus_per_worker)
        elif self.workers > 1:
            yield from _in_processes(build, chunks, min(self.workers, len(chunks)))
        else:
            worker = build()
            try:
                yield from worker.run(items)
            finally:
                _close(worker)


def _close(worker: Worker) -> None:
    try:
        worker.close()
    except Exception as error:  # the results are whole, so they must still be summed up
        warnings.warn(f"a worker could not close: {error!r}", stacklevel=1)


class _Host:
    """Builds its worker with the first job, so that a failure to build it reaches the caller as an error."""

    def __init__(self, build: Callable[[], Worker]) -> None:
        self._build = build
        self._worker: Worker | None = None

    def run(self, items: Sequence[Any]) -> list[Any]:
        if not items:
            return []
        self._worker = self._worker or self._build()
        return list(self._worker.run(items))

    def close(self) -> None:
        if self._worker:
            _close(self._worker)


_host: _Host


def _start_process(build: Callable[[], Worker], lifeline: Any) -> None:
    global _host
    _host = _Host(build)
    atexit.register(_host.close)

    def end_with_the_run() -> None:
        """A worker that outlived a killed run would go on writing beside the run that resumes it."""
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_the_run, daemon=True).start()


def _run_in_process(items: Sequence[Any]) -> list[Any]:
    return _host.run(items)


def _in_processes(build: Callable[[], Worker], chunks: list[Sequence[Any]], count: int) -> Iterator[Any]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    if multiprocessing.get_start_method(allow_none=True) == "loky":  # which a spawned child would not know
        multiprocessing.set_start_method("spawn", force=True)
    lifeline, held = context.Pipe(duplex=False)
    with held, ProcessPoolExecutor(count, context, _start_process, (build, lifeline)) as pool:
        submitted = (pool.submit(_run_in_process, chunk) for chunk in chunks)
        try:
            running = set(itertools.islice(submitted, 2 * count))
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    yield from future.result()
                running.update(itertools.islice(submitted, len(done)))
        except BrokenProcessPool:
            raise WorkerError("a worker process died, perhaps out of memory; resume=true carries on") from None
        except BaseException:
            held.close()  # ends the workers now, and not after their chunks
            raise


def _on_ray(build: Callable[[], Worker], chunks: list[Sequence[Any]], count: int, gpus: float) -> Iterator[Any]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", extra="ray")
    is_ours = not ray.is_initialized()
    if is_ours:
        address = os.environ.get("RAY_ADDRESS")
        ray.init(address or "local", logging_level="error", **({} if address else {"include_dashboard": False}))
    actors = ray.remote(_Host).options(num_cpus=1, num_gpus=gpus, scheduling_strategy="SPREAD")
    waiting, idle, unfinished = deque((chunk, 1) for chunk in chunks), [], len(chunks)
    running: dict[Any, tuple[Any, Sequence[Any], int]] = {}

    def hire() -> None:
        """Its first job is empty. Work given to an actor that the cluster has no room for would never end."""
        actor = actors.remote(build)
        running[actor.run.remote([])] = (actor, [], 1)

    try:
        for _ in range(count):
            hire()
        deaths_at_birth = 0
        while unfinished:
            (reference,), _ = ray.wait(list(running))
            actor, chunk, attempt = running.pop(reference)
            try:
                yield from ray.get(reference)
                unfinished -= bool(chunk)
                idle.append(actor)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:  # the actor, or its whole node, is gone
                deaths_at_birth += not chunk
                if attempt == _MAX_ATTEMPTS or deaths_at_birth >= _MAX_ATTEMPTS * count:
                    raise WorkerError(f"Ray workers keep dying; resume=true carries on. {error}") from None
                waiting.extend([(chunk, attempt + 1)] if chunk else [])
                ray.kill(actor)
                hire()
            while idle and waiting:
                actor, (chunk, attempt) = idle.pop(), waiting.popleft()
                running[actor.run.remote(chunk)] = (actor, chunk, attempt)
        ray.wait([actor.close.remote() for actor in idle], num_returns=len(idle), timeout=60)
    finally:
        for actor in [*idle, *(actor for actor, _, _ in running.values())]:
            ray.kill(actor)
        if is_ours:
            ray.shutdown()
