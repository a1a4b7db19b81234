"""The parts of `satnav.evaluation` whose arguments or results differ from those of `satnav_gym.evaluation`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from satnav_gym import evaluation
from satnav_gym.episodes import VLNEpisode, episode_key
from satnav_gym.errors import EpisodeSelectionError, ResultError

__all__ = [
    "EpisodePlan",
    "EpisodeSelectionError",
    "PlannedEpisode",
    "ResultError",
    "aggregate_run",
    "build_episode_plan",
    "episode_seed",
    "stable_episode_key",
]


@dataclass(frozen=True)
class PlannedEpisode:
    """An episode, its key, and its position among the selected episodes of all ranks."""

    episode: VLNEpisode
    key: str
    episode_index: int


@dataclass(frozen=True)
class EpisodePlan:
    """Which episodes a run covers.

    Attributes:
        selected: The episodes of all ranks, in the order of their keys.
        shard: The episodes of this rank.
    """

    selected: tuple[PlannedEpisode, ...]
    shard: tuple[PlannedEpisode, ...]

    @property
    def selected_keys(self) -> tuple[str, ...]:
        """The keys of `selected`."""
        return tuple(item.key for item in self.selected)

    @property
    def shard_keys(self) -> tuple[str, ...]:
        """The keys of `shard`."""
        return tuple(item.key for item in self.shard)


def build_episode_plan(episodes: Iterable[VLNEpisode], split: str | None = None, **selection: Any) -> EpisodePlan:
    """Select episodes as `satnav_gym.evaluation.build_episode_plan` does, and give each its key and index.

    Args:
        episodes: In any order.
        split: The first part of each key. By default, each episode's own split.
        **selection: `offset`, `limit`, `rank` and `world_size`.

    Raises:
        EpisodeSelectionError: Two episodes have the same key, or a number is out of range.
    """
    plan = evaluation.build_episode_plan(episodes, split, **selection)
    selected = tuple(
        PlannedEpisode(episode, stable_episode_key(split or episode.split, episode), index)
        for index, episode in enumerate(plan.selected)
    )
    return EpisodePlan(selected, tuple(selected[each.episode_index] for each in plan.assignments))


def stable_episode_key(split: str | None, episode: Any) -> str:
    """`split::scene_id::episode_id`, which identifies the episode in result files."""
    return episode_key(split, episode.scene_id, episode.episode_id)


def episode_seed(base_seed: int, episode_key: str) -> int:
    """The episode's 64-bit seed. `satnav_gym.evaluation.episode_seed` takes the key first.

    >>> episode_seed(0, "val_seen::Amsterdam-1::90")
    9689989779698920309
    """
    return evaluation.episode_seed(episode_key, int(base_seed))


def aggregate_run(output_dir: str | os.PathLike[str], *, fail_on_episode_error: bool = False) -> dict[str, Any]:
    """Merge the records of a run's ranks, and write `summary.json`.

    Args:
        output_dir: The run's folder.
        fail_on_episode_error: Whether to raise, after writing the summary, if any episode ended in an error.

    Returns:
        The summary.

    Raises:
        ResultError: The folder holds no results or damaged ones, or `fail_on_episode_error` applies.
    """
    summary = evaluation.aggregate(Path(output_dir))
    if fail_on_episode_error and (count := summary["error_episode_count"]):
        raise ResultError(f"{count} episode(s) in {output_dir} ended in errors; their records say why")
    return summary
