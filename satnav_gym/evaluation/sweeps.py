"""The jobs of a sweep: their order, and which of them failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from satnav_gym._runtime.files import read_json, write_json
from satnav_gym.errors import OutputError
from satnav_gym.evaluation.records import error_message, without_paths

JOB = "job.json"


class _JobFile(msgspec.Struct):
    number: int
    label: str
    error: str | None = None


class SweepJob(NamedTuple):
    """One job of a sweep. `folder` is the name of its folder in the sweep's, which may hold no results."""

    folder: str
    label: str
    error: str | None


def sweep_jobs(root: Path) -> list[SweepJob]:
    """The jobs that have begun, in the order in which the command gave them."""
    jobs = {path.parent.name: read_json(path, _JobFile) for path in sorted(root.glob(f"*/{JOB}"))}
    return [SweepJob(name, job.label, job.error) for name, job in sorted(jobs.items(), key=lambda item: item[1].number)]


@contextmanager
def noting_job(folder: Path, number: int, label: str) -> Iterator[None]:
    """Write a job's `job.json`, with the error that ends the block, if any."""
    job = _JobFile(number, without_paths(label))
    if is_new := not (folder / JOB).exists():
        write_json(folder / JOB, job)
    try:
        yield
    except Exception as error:
        if is_new or not isinstance(error, OutputError):  # a refusal leaves the run that is there as it was
            write_json(folder / JOB, _JobFile(number, job.label, error_message(error)))
        raise
    write_json(folder / JOB, job)
