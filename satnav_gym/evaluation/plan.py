"""A run's settings, and which episodes each rank flies with which seed."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from satnav_gym.episodes import VLNEpisode
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ConfigError, EpisodeError


@dataclass(frozen=True)
class EvaluationConfig:
    output_dir: str | os.PathLike[str]
    split: str
    policy_id: str
    offset: int = 0
    limit: int | None = None
    rank: int = 0
    world_size: int = 1
    base_seed: int = 0
    max_steps: int | None = None
    resume: bool = False
    fail_fast: bool = False
    fail_on_episode_error: bool = False
    capture_action_trace: bool = True
    aggregate_single_rank: bool = True
    batch_size: int = 1
    policy_config: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else decides the policy's actions. It goes into the fingerprint, and into `context.metadata`."""
    label: str | None = None
    """What a table of several runs calls this one."""

    def __post_init__(self) -> None:
        Selection(self.offset, self.limit, self.rank, self.world_size)
        for name in ("max_steps", "batch_size"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ConfigError(f"{name} must be at least 1, not {value}")


class Assignment(NamedTuple):
    episode: VLNEpisode
    episode_key: str
    episode_index: int


class EpisodePlan(NamedTuple):
    selected: list[VLNEpisode]
    """What all the ranks fly between them, in key order."""
    shard: list[VLNEpisode]
    """What this rank flies."""
    assignments: list[Assignment]


def build_episode_plan(
    episodes: Iterable[VLNEpisode],
    split: str | None = None,
    offset: int = 0,
    limit: int | None = None,
    rank: int = 0,
    world_size: int = 1,
) -> EpisodePlan:
    """Sort by key, skip `offset`, keep `limit`, and deal the rest out to the ranks in turn."""
    by_key: dict[str, VLNEpisode] = {}
    for episode in episodes:
        key = f"{split or episode.split}::{episode.scene_id}::{episode.episode_id}"
        if key in by_key:
            raise EpisodeError(f"two episodes have the key {key}")
        by_key[key] = episode
    keys = Selection(offset, limit, rank, world_size).window(sorted(by_key))
    assignments = [Assignment(by_key[key], key, index) for index, key in enumerate(keys)][rank::world_size]
    return EpisodePlan([by_key[key] for key in keys], [each.episode for each in assignments], assignments)


def episode_seed(episode_key: str, base_seed: int = 0) -> int:
    """A seed that does not depend on the rank, or on which other episodes are flown.

    >>> episode_seed("val_seen::Amsterdam-1::90")
    9689989779698920309
    """
    seed = base_seed
    for byte in episode_key.encode():
        seed = (seed * 6364136223846793005 + byte + 1442695040888963407) % 2**64
    return seed
