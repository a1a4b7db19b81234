"""Finding the runs in the folders that a user names, in order, and giving each a name."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from satnav_gym.errors import ResultError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.records import without_paths
from satnav_gym.evaluation.sweeps import sweep_jobs


class RunFolder(NamedTuple):
    """A run's folder, with what its sweep noted of it. A job that failed early has no folder on disk."""

    path: Path
    label: str | None = None
    job_error: str | None = None


def find_runs(folder: Path) -> list[RunFolder]:
    """The folder if it is a run. Otherwise the runs in it: a sweep's jobs in their order, and then any others."""
    if results.rank_folders(folder) or (folder / results.RUN).exists():
        return [RunFolder(folder)]
    jobs = [RunFolder(folder / Path(job.folder).name, job.label, job.error) for job in sweep_jobs(folder)]
    others = set(results.runs_in(folder)) - {job.path for job in jobs}
    return [*jobs, *map(RunFolder, sorted(others, key=lambda path: natural_order(path.name)))]


def find_all_runs(folders: Iterable[str | os.PathLike[str]]) -> list[RunFolder]:
    """The runs of several folders, in the order given, and each once."""
    found: dict[Path, RunFolder] = {}
    for folder in (Path(each).expanduser().resolve() for each in folders):
        if not (runs := find_runs(folder)):
            raise ResultError(f"{folder} holds no results, and no folders of results")
        for run in runs:
            found.setdefault(run.path, run)
    return list(found.values())


def unique_names(labels: Sequence[str], paths: Sequence[Path]) -> list[str]:
    """The labels with no local path in them. Equal labels get their parent folder's name or, failing that, a number."""
    labels = [without_paths(label) for label in labels]
    with_parents = [f"{label} ({path.parent.name})" for label, path in zip(labels, paths, strict=True)]
    numbered = [f"{label} ({number})" for number, label in enumerate(labels, start=1)]
    names = next(names for names in (labels, with_parents, numbered) if len(set(names)) == len(names))
    return [name.encode(errors="replace").decode() for name in names]


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that compares numbers by their value.

    >>> sorted(["step=100", "step=20"], key=natural_order)
    ['step=20', 'step=100']
    """
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split("([0-9]+)", text))]
