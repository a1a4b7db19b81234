"""Spreading jobs over processes or a Ray cluster. Each worker is built once, since it may load a model."""

import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from satnav_gym._runtime.devices import share_of_machine
from satnav_gym._runtime.job_queue import JobQueue
from satnav_gym._runtime.process_pool import ProcessPool
from satnav_gym._runtime.ray_pool import RayPool
from satnav_gym._runtime.worker_loop import Message, Worker, close_worker
from satnav_gym.errors import WorkerError

Results = Generator[Any, None, None]

_MAX_IDLE_DEATHS = 3


@dataclass(frozen=True)
class Engine:
    """Where jobs run. Results travel back to this process, so workers need not share its disk.

    Attributes:
        name: `local` for this machine, or `ray`.
        workers: How many workers. A single local one runs in this process.
        gpus_per_worker: None shares the GPUs evenly among the workers, and 0 assigns none.
        isolates: Give even a single worker a process of its own, so that the run survives its death.
    """

    name: Literal["local", "ray"] = "local"
    workers: int = 1
    gpus_per_worker: float | None = 0.0
    isolates: bool = False

    @property
    def runs_in_this_process(self) -> bool:
        return self.name == "local" and self.workers == 1 and not self.isolates and not self.gpus_per_worker

    def map(
        self, build: Callable[[], Worker], jobs: Sequence[Any], chunk: int, name: Callable[[Any], str] = str
    ) -> Results:
        """Results as they come, from workers that finish their jobs in order. `chunk` neighbours go to one worker."""
        return self.run(build, JobQueue(jobs, chunk, name=name))

    def run(self, build: Callable[[], Worker], jobs: JobQueue) -> Results:
        """Yield each result as soon as it is ready. A worker that dies is replaced."""
        if not jobs.unfinished:
            return
        with jobs.naming_on_interrupt():
            if self.runs_in_this_process:
                worker = build()
                try:
                    yield from run_here(worker, jobs)
                finally:
                    close_worker(worker)
                return
            count = min(self.workers, jobs.unfinished)
            if self.name == "ray":
                yield from _supervise(RayPool(build, count, self.gpus_per_worker), count, jobs)
            else:
                environments = [share_of_machine(index, count, self.gpus_per_worker) for index in range(count)]
                yield from _supervise(ProcessPool(build, environments), count, jobs)


def run_here(worker: Worker, jobs: JobQueue) -> Results:
    """Run the jobs in this process."""
    while jobs.unfinished:
        before = jobs.unfinished
        taken = itertools.takewhile(lambda job: job is not None, map(jobs.take, itertools.repeat(0)))
        for result in worker.run(taken):
            jobs.finish(0, result)
            yield result
        assert jobs.unfinished < before, "a worker must give a result for each job"


def _supervise(pool: ProcessPool | RayPool, count: int, jobs: JobQueue) -> Results:
    idle: set[int] = set()
    built: set[int] = set()
    stopped: set[int] = set()
    idle_deaths: Counter[int] = Counter()
    try:
        for worker in range(count):
            pool.start(worker)
        while jobs.unfinished or built - idle:
            worker, message, content = pool.receive()
            if message is Message.RESULT:
                jobs.finish(worker, content)
                idle_deaths[worker] = 0
                yield content
            elif message is Message.MORE:
                pool.reply(worker, jobs.take(worker))
            elif message is Message.IDLE:
                idle.add(worker)
                built.add(worker)
            elif message is Message.ERROR:
                raise content[0] from WorkerError(f"in a worker:\n{content[1]}")
            else:
                names = jobs.names_in_flight(worker)
                death = f"a worker process died ({content}) " + (
                    f"while running {names}" if names else "between jobs" if worker in built else "as it started"
                )
                idle_deaths[worker] += not names
                yield from jobs.lose(worker, content)
                if idle_deaths[worker] == _MAX_IDLE_DEATHS:
                    raise WorkerError(f"{death}, {_MAX_IDLE_DEATHS} times in a row")
                warnings.warn(death, stacklevel=1)
                idle.discard(worker)
                built.discard(worker)
                if jobs.unfinished:
                    pool.start(worker)
            for worker in list(idle):
                if (job := jobs.take(worker)) is not None:
                    idle.remove(worker)
                    pool.reply(worker, job)
        for worker in (stopped := idle):
            pool.reply(worker, None)
    finally:
        pool.close(stopped)
