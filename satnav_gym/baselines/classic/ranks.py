"""The processes of a training run: one, or those that torchrun or srun started."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed, nn

from satnav_gym._runtime.devices import environment_with, local_rank, share_of_rank
from satnav_gym.errors import ConfigError
from satnav_gym.provenance import Provenance

T = TypeVar("T")


@contextmanager
def under_srun() -> Iterator[None]:
    """If srun started several tasks, set the variables that torchrun would have set, which torch and its kin read."""
    size = int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1)  # a batch script has SLURM_NTASKS too, and runs alone
    # With `srun --pty`, only one task has the shell from which a command is started.
    if size == 1 or os.environ.get("WORLD_SIZE") or "SLURM_PTY_PORT" in os.environ:
        yield
        return
    index, count = local_rank("slurm")
    step = int(os.environ.get("SLURM_JOB_ID", 0)) * 31 + int(os.environ.get("SLURM_STEP_ID", 0))
    variables = {
        "RANK": os.environ["SLURM_PROCID"],
        "WORLD_SIZE": size,
        "LOCAL_RANK": index % max(torch.cuda.device_count(), 1),  # with --gpus-per-task, a task sees only its own
        "LOCAL_WORLD_SIZE": count,
        "MASTER_ADDR": os.environ.get("MASTER_ADDR") or first_host(os.environ["SLURM_STEP_NODELIST"]),
        "MASTER_PORT": os.environ.get("MASTER_PORT") or 20_000 + step % 10_000,
    }
    if threads := share_of_rank("slurm", gpus_each=0).get("OMP_NUM_THREADS"):
        torch.set_num_threads(int(threads))
    with environment_with({name: str(value) for name, value in variables.items()}):
        yield


def first_host(node_list: str) -> str:
    """The first name in a list of Slurm's.

    >>> first_host("rack[1,3]-gpu[007-012,015],login2")
    'rack1-gpu007'
    """
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", node_list).partition(",")[0]


class Ranks:
    """This process's place among the ranks of a training run. Creating it waits for the others."""

    def __init__(self, device: torch.device) -> None:
        self.rank, self.size = 0, int(os.environ.get("WORLD_SIZE") or 1)
        self.threads = torch.get_num_threads()  # which torchrun lowers, so that ranks share the cores
        if self.size > 1:
            if unset := [name for name in ("RANK", "MASTER_ADDR", "MASTER_PORT") if not os.environ.get(name)]:
                raise ConfigError(f"WORLD_SIZE is {self.size}, with no {' or '.join(unset)}; use torchrun, or unset it")
            if device.type == "cuda":
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            self.rank = distributed.get_rank()
        self.is_first = self.rank == 0

    def synchronised(self, model: nn.Module) -> nn.Module:
        """The model, with its gradients averaged over the ranks."""
        return nn.parallel.DistributedDataParallel(model) if self.size > 1 else model

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def require_agreement(self, provenance: Provenance) -> None:
        """Raise on every rank if any two have other inputs, since their gradients are averaged into one model."""
        first, *others = self.gather(provenance)
        for rank, other in enumerate(others, start=1):
            if differences := first.differences(other):
                raise ConfigError(
                    f"rank {rank} has other {differences[0].part} than rank 0: {differences[0].text}. "
                    "All ranks train one model; for separate runs under one launcher, set WORLD_SIZE=1"
                )

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()
