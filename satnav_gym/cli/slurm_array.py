"""The rank and world size of one task of a Slurm job array."""

import os
from pathlib import Path

from satnav_gym._runtime.files import read_json, write_json
from satnav_gym.errors import ConfigError

ARRAY = ".slurm_array.json"


def array_rank(folder: Path, task_id: int, count: int) -> tuple[int, int]:
    """An array may start at any number. Its range is kept in the folder, so that some tasks can be submitted again.

    Args:
        folder: The run's output folder.
        task_id: SLURM_ARRAY_TASK_ID.
        count: SLURM_ARRAY_TASK_COUNT, or the `world_size` that was given.
    """
    first = int(os.environ.get("SLURM_ARRAY_TASK_MIN", 0))
    last = int(os.environ.get("SLURM_ARRAY_TASK_MAX", first + count - 1))
    # An array that has written nothing, as after a typing error, does not bind the next one.
    if is_bound := (folder / ARRAY).exists() and any(path.stat().st_size for path in folder.glob("*/[!.]*")):
        stored_first, stored_last = read_json(folder / ARRAY, tuple[int, int])
        if stored_first <= first and last <= stored_last:
            return task_id - stored_first, stored_last - stored_first + 1
    if last - first + 1 == count:
        if not is_bound:
            write_json(folder / ARRAY, (first, last))
        return task_id - first, count
    if count != int(os.environ.get("SLURM_ARRAY_TASK_COUNT", count)):  # part of an array from 0, of the given size
        return task_id, count
    raise ConfigError(f"the array's {count} tasks have gaps between {first} and {last}; number them without gaps")
