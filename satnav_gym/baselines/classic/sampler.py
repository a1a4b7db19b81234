"""Sampling training batches from the expert's episodes (live or exported) and from DAgger's rounds and exports."""

import warnings
from collections.abc import Sequence

import numpy as np

from satnav_gym.baselines.classic.agent import Agent
from satnav_gym.baselines.classic.batches import Demonstration
from satnav_gym.baselines.classic.exported import ExportedDemonstrations
from satnav_gym.baselines.classic.policy import RecurrentState
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.classic.rollouts import Rollout, RolloutCollector
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.baselines.classic.vocabulary import Vocabulary, split
from satnav_gym.config import Config
from satnav_gym.errors import ConfigError

_DRAWING, _COLLECTING = range(2)


class DaggerSampler:
    """Samples `batches_per_draw` batches at a time, which is called a draw.

    A draw depends only on its number and on the rollouts given, so a resumed run gets the same batches.
    """

    def __init__(self, settings: TrainingSettings, config: Config, ranks: Ranks) -> None:
        self._settings, self._ranks = settings, ranks
        if settings.export and settings.dagger.rounds and not names_episodes(config):
            raise ConfigError(
                "DAgger runs the model on the episodes, so beside export= it needs task_config= or DATASET.DATA_PATH="
            )
        self.export, self.dagger_exports = (
            ExportedDemonstrations(folders, config, settings.seed, ranks.threads)
            for folders in ([settings.export] if settings.export else [], settings.dagger.exports)
        )
        needs_env = settings.dagger.rounds or not settings.export
        self._collector = RolloutCollector(config, settings.episodes_per_draw, ranks.threads) if needs_env else None
        self.episodes = self._collector.episodes if self._collector else []
        self.instructions = self.export.instructions or [each.instruction.instruction_text for each in self.episodes]

    @property
    def env_seconds(self) -> float:
        return self._collector.env_seconds if self._collector else 0.0

    def vocabulary(self) -> Vocabulary:
        limit = self._settings.model.max_tokens
        if count := sum(len(text) > limit and len(split(text)) > limit for text in self.instructions):
            warnings.warn(f"{count:,} instruction(s) are read only as far as model.max_tokens, {limit}", stacklevel=1)
        return Vocabulary.of([*self.instructions, *self.dagger_exports.instructions])

    def draw(self, number: int, rollouts: Sequence[Rollout]) -> list[list[Demonstration]]:
        """Sample the batches of one draw. Each batch has episodes of similar length, which saves padding."""
        settings, ranks = self._settings, self._ranks
        rng, size = np.random.default_rng([settings.seed, _DRAWING, number, ranks.rank]), settings.episodes_per_draw
        pool = len(rollouts) + len(self.dagger_exports)
        count = round(settings.dagger.share * size) if pool else 0
        chosen = rng.integers(pool, size=count).tolist() if count else []
        replayed = [rollouts[index] for index in chosen if index < len(rollouts)]
        demonstrations = (
            self._collector.demonstrations(rng, replayed) if self._collector and (replayed or not self.export) else []
        )
        if self.export:
            first = (number * ranks.size + ranks.rank) * size
            demonstrations[len(replayed) :] = self.export.demonstrations(first, size - count)
        stored = self.dagger_exports.read(index - len(rollouts) for index in chosen if index >= len(rollouts))
        demonstrations[size - len(stored) :] = stored
        # Repeats make up for episodes that the expert failed, since every rank must take the same number of steps.
        demonstrations = sorted((demonstrations * size)[:size], key=lambda demonstration: len(demonstration.taken))
        # The same order on every rank, so that none waits long for another.
        order = np.random.default_rng([settings.seed, number]).permutation(settings.batches_per_draw)
        return [demonstrations[first : first + settings.batch_size] for first in order * settings.batch_size]

    def collect_dagger(self, round_number: int, agent: Agent) -> list[Rollout]:
        """Run one round of DAgger, counted from 1, and return the rollouts of all ranks."""
        assert self._collector
        dagger, ranks, rollouts = self._settings.dagger, self._ranks, list[Rollout]()
        rng = np.random.default_rng([self._settings.seed, _COLLECTING, round_number, ranks.rank])
        wanted = len(range(ranks.rank, dagger.episodes, ranks.size))
        while len(rollouts) < wanted:
            rollouts += self._collector.collect_dagger(rng, RecurrentState(agent), dagger.expert_decay**round_number)
        return [rollout for part in ranks.gather(rollouts[:wanted]) for rollout in part]

    def close(self) -> None:
        if self._collector:
            self._collector.close()


def names_episodes(config: Config) -> bool:
    """Whether the config names a dataset. Beside an export, the bundled one is not assumed: it may be unrelated."""
    return bool(config.dataset.data_path or config.dataset.split)
