"""A run's settings, and which episodes each rank runs with which seed."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from satnav_gym.episodes import VLNEpisode, episode_key
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ConfigError, EpisodeSelectionError


@dataclass(frozen=True)
class EvaluationConfig:
    """The settings of an evaluation.

    Attributes:
        output_dir: The folder of results. All the ranks of a run share it.
        split: The first part of each episode's key.
        policy_id: The name under which the policy is scored.
        offset: How many episodes to skip, in key order.
        limit: How many to keep after those. None or -1 keeps all.
        rank: Which share of the episodes this run takes.
        world_size: How many shares there are.
        base_seed: Changes every episode's seed.
        max_steps: A step limit below the environment's own.
        resume: Carry on in a folder that holds results: run what is missing, and then retry the errors.
        fail_fast: Raise `EvaluationError` at the first episode that ends in an error.
        fail_on_episode_error: Raise `EvaluationError` at the end if any episode ended in an error.
        capture_action_trace: Record each step's action and `info`.
        aggregate_single_rank: Write `summary.json` when `world_size` is 1.
        batch_size: How many episodes a policy with `act_batch` runs at once.
        policy_config: Whatever else decides the policy's actions. A resume checks it and the files that it names,
            and the policy gets it as `context.metadata`.
        label: What a table of several runs calls this one.
        accept_changed_policy: Resume although the policy has changed. The folder and the report then say so.
        max_errors_in_a_row: With `fail_on_episode_error`, stop early when this many episodes in a row fail alike.
        episode_order: Run a rank's episodes by `key`, or in the order that reads the `disk` fastest.
            Their records are the same.

    Raises:
        ConfigError: A value is out of range.
    """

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
    label: str | None = None
    accept_changed_policy: bool = False
    max_errors_in_a_row: int | None = 10
    episode_order: Literal["key", "disk"] = "key"

    def __post_init__(self) -> None:
        _selection(self.offset, self.limit, self.rank, self.world_size)
        for name in ("max_steps", "batch_size", "max_errors_in_a_row"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ConfigError(f"{name} must be at least 1, not {value}")
        if self.episode_order not in ("key", "disk"):
            raise ConfigError(f"episode_order must be key or disk, not {self.episode_order!r}")
        if self.accept_changed_policy and not self.resume:
            raise ConfigError("accept_changed_policy=true has no effect without resume=true")


class Assignment(NamedTuple):
    """An episode, with its key and its position among the selected episodes of all ranks."""

    episode: VLNEpisode
    episode_key: str
    episode_index: int


class EpisodePlan(NamedTuple):
    """The episodes of a run.

    Attributes:
        selected: The episodes of all ranks, in key order.
        shard: This rank's episodes.
        assignments: The same, with their keys and positions.
    """

    selected: list[VLNEpisode]
    shard: list[VLNEpisode]
    assignments: list[Assignment]


def build_episode_plan(
    episodes: Iterable[VLNEpisode],
    split: str | None = None,
    offset: int = 0,
    limit: int | None = None,
    rank: int = 0,
    world_size: int = 1,
) -> EpisodePlan:
    """Sort episodes by key, skip `offset`, keep `limit`, and give every `world_size`-th one to this rank.

    Args:
        episodes: In any order.
        split: The first part of each key. By default, each episode's own split.
        offset: How many to skip.
        limit: How many to keep. None or -1 keeps all.
        rank: From 0 to `world_size - 1`.
        world_size: The number of ranks.

    Raises:
        EpisodeSelectionError: A number is out of range, or two episodes have the same key.
    """
    by_key: dict[str, VLNEpisode] = {}
    for episode in episodes:
        key = episode_key(split or episode.split, episode.scene_id, episode.episode_id)
        if key in by_key:
            raise EpisodeSelectionError(f"two episodes have the key {key}")
        by_key[key] = episode
    keys = _selection(offset, limit, rank, world_size).window(sorted(by_key))
    assignments = [Assignment(by_key[key], key, index) for index, key in enumerate(keys)][rank::world_size]
    return EpisodePlan([by_key[key] for key in keys], [each.episode for each in assignments], assignments)


def episode_seed(episode_key: str, base_seed: int = 0) -> int:
    """An episode's 64-bit seed. It does not depend on the rank, or on which other episodes are run.

    >>> episode_seed("val_seen::Amsterdam-1::90")
    9689989779698920309
    """
    seed = base_seed
    for byte in episode_key.encode():
        seed = (seed * 6364136223846793005 + byte + 1442695040888963407) % 2**64
    return seed


def _selection(offset: int, limit: int | None, rank: int, world_size: int) -> Selection:
    try:
        return Selection(offset, limit, rank, world_size)
    except ConfigError as error:
        raise EpisodeSelectionError(str(error)) from None
