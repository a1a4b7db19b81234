"""Which part of a dataset a run, and one rank of it, takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from satnav_gym.errors import ConfigError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Selection:
    """A run skips `offset` episodes and takes up to `limit`. A rank takes every `world_size`-th of those."""

    offset: int = 0
    limit: int | None = None
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        if self.offset < 0:
            raise ConfigError(f"offset cannot be {self.offset}")
        if self.limit is not None and self.limit < -1:
            raise ConfigError(f"limit cannot be {self.limit}; null or -1 means all")
        if not 0 <= self.rank < self.world_size:
            raise ConfigError(f"rank is {self.rank}, but must be from 0 to below world_size, {self.world_size}")

    def window(self, items: Sequence[Item]) -> list[Item]:
        """The items of the whole run, before they are divided among its ranks."""
        return list(items[self.offset :][: None if self.limit == -1 else self.limit])
