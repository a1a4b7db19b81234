"""Sharing a machine's GPUs and cores among the processes that run on it."""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from satnav_gym._runtime.threads import available_cores
from satnav_gym.errors import ConfigError

_OWN_THREADS = "SATNAV_THREADS"


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them. CUDA itself is not started."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in listed.replace(" ", "").split(",") if name not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    lines = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout.splitlines()
    return [str(index) for index in range(sum(line.startswith("GPU ") for line in lines))]


def share_of_machine(index: int, count: int, gpus_each: float | None = None) -> dict[str, str]:
    """The environment variables that give one of `count` processes its GPUs and its share of the threads.

    Args:
        index: The process's number on this machine.
        count: How many processes share the machine.
        gpus_each: GPUs for each process: a whole number, or a fraction for processes that share one. None shares them
            all evenly, and 0 leaves every GPU visible to every process.

    Raises:
        ConfigError: There are too few GPUs for `gpus_each`.
    """
    variables: dict[str, str] = {}
    threads = os.environ.get("OMP_NUM_THREADS")  # which torch, MKL and OpenBLAS all obey
    if count > 1 and threads == os.environ.get(_OWN_THREADS):  # the user has not set it
        variables |= _thread_variables(int(threads or available_cores()) // count)
    gpus = visible_gpus() if gpus_each or (gpus_each is None and count > 1) else []
    if gpus_each and gpus_each * count > len(gpus) + 1e-9:
        raise ConfigError(
            f"{count} workers with gpus_per_worker={gpus_each:g} need more than the {len(gpus)} GPUs here"
        )
    if gpus:
        each = math.floor(gpus_each or len(gpus) / count) or 1
        first = index * each % len(gpus)
        # The process's first GPU is now cuda:0, so code that picks cuda:LOCAL_RANK must find a 0 there.
        variables |= {"CUDA_VISIBLE_DEVICES": ",".join(gpus[first : first + each]), "LOCAL_RANK": "0"}
    return variables


def _thread_variables(count: int) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", _OWN_THREADS), str(max(count, 1)))


def slurm_tasks_on_node() -> int:
    """How many tasks Slurm runs on this node, from a list such as `2(x3),1`."""
    counts: list[int] = []
    for part in (os.environ.get("SLURM_STEP_TASKS_PER_NODE") or os.environ.get("SLURM_TASKS_PER_NODE", "1")).split(","):
        tasks, _, repeats = part.rstrip(")").partition("(x")
        counts += [int(tasks)] * int(repeats or 1)
    return counts[min(int(os.environ.get("SLURM_NODEID", 0)), len(counts) - 1)]


def local_rank(launcher: str) -> tuple[int, int]:
    """This process's number on its machine, and how many run there, under `torchrun` or `slurm`; otherwise (0, 1)."""
    if launcher == "torchrun":
        return int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return (int(os.environ.get("SLURM_LOCALID", 0)), slurm_tasks_on_node()) if launcher == "slurm" else (0, 1)


def share_of_rank(launcher: str, gpus_each: float | None = None) -> dict[str, str]:
    """`share_of_machine` for a rank that a launcher started. The variables must be set before torch is imported."""
    has_own_gpus = "SLURM_GPUS_PER_TASK" in os.environ or "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "")
    is_left_alone = gpus_each == 0 or (launcher == "slurm" and has_own_gpus)
    variables = share_of_machine(*local_rank(launcher), 0 if is_left_alone else None)
    if launcher == "slurm" and "SLURM_CPUS_PER_TASK" in os.environ and "OMP_NUM_THREADS" in variables:
        variables |= _thread_variables(int(os.environ["SLURM_CPUS_PER_TASK"]))  # Slurm has divided the cores already
    return variables


@contextmanager
def environment_with(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
