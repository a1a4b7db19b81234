"""Which episodes an env may draw, and in what order."""

import itertools
import operator
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from satnav_gym.config.schema import Environment
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError, EpisodeError, NotNavigableError
from satnav_gym.sim.backend import Backend, require_scenes, swap_hint

_NAMES_SHOWN = 10
_DRAWS_WITHIN_GROUP = 100


class EpisodeSampler:
    """Draws episodes for all the envs of a batch. One env's draws never depend on another's."""

    def __init__(self, episodes: Sequence[VLNEpisode], settings: Environment, backend: Backend) -> None:
        self._episodes, self._settings, self._backend = episodes, settings, backend
        shard = range(settings.rank, len(episodes), settings.world_size)
        if not shard:
            raise ConfigError(
                f"ENVIRONMENT.RANK {settings.rank} of {settings.world_size} gets none of the {len(episodes)} episodes"
            )
        by_scene, refused = _split_by_bounds(episodes, shard, backend)
        self._by_scene = [indices for indices in by_scene if indices]
        self.in_file_order = sorted(itertools.chain(*self._by_scene))
        self._refused_later: set[int] = set()
        self._group: tuple[tuple[int, ...], list[int]] = ((), [])
        self._report(refused, none_left=not self.in_file_order)

    def index_of(self, key_or_index: Any) -> int:
        if isinstance(key_or_index, VLNEpisode):
            key_or_index = key_or_index.episode_key
        if isinstance(key_or_index, str):
            if key_or_index in self._index_by_key:
                return self._index_by_key[key_or_index]
        elif isinstance(key_or_index, int | np.integer) and 0 <= key_or_index < len(self._episodes):
            return operator.index(key_or_index)
        raise EpisodeError(
            f"there is no episode {key_or_index!r}: give an index below {len(self._episodes)}, "
            f"or a key such as {self._episodes[0].episode_key!r}"
        )

    def draws(self, generator: np.random.Generator, drawn: int, steps: int) -> Iterator[int]:
        """Candidates without end, for an env that has made `drawn` draws and `steps` steps since it was seeded."""
        everything, order = self.in_file_order, self._settings.episode_order
        for attempt in itertools.count():
            if order == "file":
                yield everything[(drawn + attempt) % len(everything)]
            else:
                is_grouped = order == "scenes" and attempt < _DRAWS_WITHIN_GROUP
                choices = self._scene_group(steps) if is_grouped else everything
                yield choices[generator.integers(len(choices))]

    def refuse(self, index: int) -> None:
        """Record, and warn of, a start that lies inside its scene's bounds but in a gap of the imagery."""
        is_news = index not in self._refused_later
        self._refused_later.add(index)
        if len(self._refused_later) == len(self.in_file_order):
            self._report(sorted(self._refused_later), none_left=True)
        self._report([index] if is_news else [], none_left=False)

    @cached_property
    def _index_by_key(self) -> dict[str, int]:
        return {episode.episode_key: index for index, episode in enumerate(self._episodes)}

    def _scene_group(self, steps: int) -> list[int]:
        """The episodes of the group of scenes that is in use after this many steps.

        Envs step together, so a schedule that goes by steps keeps them on the same scenes without any
        communication. A group's time is proportional to its number of episodes, which keeps the draw uniform.
        """
        size, count = self._settings.scenes_at_once, len(self._by_scene)
        round_number, elapsed = divmod(steps / (self._settings.steps_per_scene_group * -(-count // size)), 1)
        shuffled = np.random.default_rng([self._settings.scene_order_seed, int(round_number)]).permutation(count)
        ends = np.cumsum([len(self._by_scene[scene]) for scene in shuffled])
        first = int(np.searchsorted(ends, elapsed * ends[-1], side="right")) // size * size
        scenes = tuple(shuffled[first : first + size].tolist())
        if scenes != self._group[0]:
            self._group = (scenes, [index for scene in scenes for index in self._by_scene[scene]])
        return self._group[1]

    def _report(self, refused: list[int], none_left: bool) -> None:
        if not refused:
            return
        names = ", ".join(self._episodes[index].episode_key for index in refused[:_NAMES_SHOWN])
        names += f" and {len(refused) - _NAMES_SHOWN} more" if len(refused) > _NAMES_SHOWN else ""
        first = self._episodes[refused[0]]
        names += swap_hint(self._backend, first.scene_id, first.start_position)
        reason = "not navigable, as the camera's footprint would leave the imagery"
        if none_left:
            raise NotNavigableError(f"every episode's start is {reason}; do they match the scenes? {names}")
        warnings.warn(f"{len(refused)} episode(s) left out; the start is {reason}: {names}", stacklevel=1)


def _split_by_bounds(
    episodes: Sequence[VLNEpisode], shard: range, backend: Backend
) -> tuple[list[list[int]], list[int]]:
    """Each scene's episodes whose start lies well inside its bounds, and then all the others."""
    by_scene = defaultdict(list)
    for index in shard:
        by_scene[episodes[index].scene_id].append(index)
    require_scenes(backend, by_scene)
    positions = itertools.chain.from_iterable([episode.start_position for episode in episodes])
    starts = np.fromiter(positions, np.float64).reshape(len(episodes), 3)
    passed, refused = [], []
    for scene_id, members in by_scene.items():
        indices = np.array(members)
        is_inside = backend.in_bounds(scene_id, starts[indices])
        passed.append(indices[is_inside].tolist())
        refused += indices[~is_inside].tolist()
    return passed, sorted(refused)
