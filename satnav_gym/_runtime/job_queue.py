"""Which worker has which job, and what happens to the jobs of a worker that dies."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from satnav_gym.errors import WorkerError

MAX_DEATHS = 2
_MAX_NAMED = 8


class JobQueue:
    """Hands out jobs one at a time, so that it always knows which are in flight.

    A job that was in flight when a process died is tried again after the others, alone in its worker. If it has then
    been in flight at `MAX_DEATHS` deaths, it is given up.

    Args:
        jobs: Anything but None.
        run_length: How many neighbouring jobs go to the same worker, which then has their imagery in memory.
        name: Gives a job's name, for messages.
        name_of_result: Gives the name of a result's job. Without it, a worker must finish its jobs in order.
        deaths: How many deaths each job has already been in flight at, by name.
        on_start: Called with each job that a worker takes.
        give_up: Makes the result of a job that is given up, from the job and the cause of the last death.
            Without it, such a job stops the run.
        max_deaths_in_a_row: Stop the run when one worker dies on so many new jobs, with no result in between.
    """

    def __init__(
        self,
        jobs: Sequence[Any],
        run_length: int = 1,
        *,
        name: Callable[[Any], str] = str,
        name_of_result: Callable[[Any], str] | None = None,
        deaths: Mapping[str, int] | None = None,
        on_start: Callable[[Any], None] | None = None,
        give_up: Callable[[Any, str], Any] | None = None,
        max_deaths_in_a_row: int | None = 10,
    ) -> None:
        self.unfinished, self.run_length = len(jobs), run_length
        self._name, self._name_of_result, self._on_start, self._give_up = name, name_of_result, on_start, give_up
        self._deaths, self._earlier_deaths = Counter(deaths), Counter(deaths)
        self._deaths_in_a_row, self._max_deaths_in_a_row = Counter[int](), max_deaths_in_a_row
        self._waiting = deque(job for job in jobs if not (deaths and name(job) in deaths))
        self._suspects = deque(job for job in jobs if deaths and name(job) in deaths)
        self._reserved: dict[int, deque[Any]] = defaultdict(deque)
        self._in_flight: dict[int, list[Any]] = defaultdict(list)

    def take(self, worker: int) -> Any:
        """A worker's next job, or None if there is none that it may have now."""
        in_flight, reserved = self._in_flight[worker], self._reserved[worker]
        if in_flight and self._deaths and self._name(in_flight[0]) in self._deaths:
            return None
        if not reserved:
            reserved.extend(self._waiting.popleft() for _ in range(min(self.run_length, len(self._waiting))))
        if reserved:
            job = reserved.popleft()
        elif others := max(self._reserved.values(), key=len):
            job = others.pop()
        elif self._suspects and not in_flight:
            job = self._suspects.popleft()
        else:
            return None
        in_flight.append(job)
        if self._on_start:
            self._on_start(job)
        return job

    def finish(self, worker: int, result: Any) -> None:
        in_flight, index = self._in_flight[worker], 0
        if self._name_of_result:
            index = [self._name(job) for job in in_flight].index(self._name_of_result(result))
        del in_flight[index]
        self._deaths_in_a_row[worker] = 0
        self.unfinished -= 1

    def lose(self, worker: int, cause: str) -> Iterator[Any]:
        """Take back the jobs of a worker that died, and yield the results of those that are given up."""
        names, lost = self.names_in_flight(worker), self._in_flight.pop(worker, [])
        self._deaths_in_a_row[worker] += any(self._name(job) not in self._deaths for job in lost)
        self._deaths.update(map(self._name, lost))
        if len(lost) == 1 and self._deaths[names] >= MAX_DEATHS:
            if self._give_up is None:
                raise WorkerError(f"a worker process died ({cause}) each time that it ran {names}")
            self.unfinished -= 1
            yield self._give_up(lost[0], cause)
            return
        self._suspects.extend(lost)
        if (count := self._deaths_in_a_row[worker]) == self._max_deaths_in_a_row:
            for job in self._suspects:  # with a result, they come last in a resume
                if self._give_up and self._name(job) not in self._earlier_deaths:
                    yield self._give_up(job, cause)
            raise WorkerError(
                f"a worker died {count} times in a row ({cause}), last in {names}; resume=true carries on"
            )

    def names_in_flight(self, worker: int | None = None) -> str:
        """The jobs of one worker, or of all, for a message."""
        lists = self._in_flight.values() if worker is None else [self._in_flight[worker]]
        names = [self._name(job) for jobs in lists for job in jobs]
        return ", ".join(names[:_MAX_NAMED]) + (f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED))

    @contextmanager
    def naming_on_interrupt(self) -> Iterator[None]:
        """Add the jobs in flight to a Ctrl-C, which often means that one of them hangs."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if names := self.names_in_flight():
                interrupt.args = (f"while running {names}",)
            raise
