"""One process, or those that torchrun started."""

import os
from typing import TypeVar

import torch
from torch import distributed, nn

T = TypeVar("T")


class Ranks:
    def __init__(self, device: torch.device) -> None:
        self.rank, self.size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        self.threads = torch.get_num_threads()  # which torchrun lowers, so that ranks share the cores
        self.is_first = self.rank == 0
        if self.size > 1:
            if device.type == "cuda":
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")

    def synchronised(self, model: nn.Module) -> nn.Module:
        """The model, with its gradients averaged over the ranks."""
        return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False) if self.size > 1 else model

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()
