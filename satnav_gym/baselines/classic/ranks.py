"""The processes of a training run: one, or those that torchrun started."""

import os
from typing import TypeVar

import torch
from torch import distributed, nn

from satnav_gym.errors import ConfigError

T = TypeVar("T")


class Ranks:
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

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()
