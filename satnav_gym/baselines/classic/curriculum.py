"""Where each draw of lessons comes from: the expert, flying or exported, and the rounds of DAgger so far."""

import itertools
import warnings
from collections.abc import Sequence

import numpy as np

from satnav_gym.baselines.classic.agent import Agent
from satnav_gym.baselines.classic.airfield import Airfield, Flight
from satnav_gym.baselines.classic.exported import ExportedLessons
from satnav_gym.baselines.classic.lessons import Lesson
from satnav_gym.baselines.classic.policy import Cockpits
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.baselines.classic.vocabulary import Vocabulary, split
from satnav_gym.config import Config
from satnav_gym.errors import ConfigError
from satnav_gym.provenance.digests import digest_of_parts

_DRAWING, _EXPLORING = range(2)


class Curriculum:
    """Each draw depends only on its number and on the flights given, so a resumed run goes on as it would have."""

    def __init__(self, settings: TrainingSettings, config: Config, ranks: Ranks) -> None:
        self._settings, self._ranks = settings, ranks
        if settings.export and settings.dagger.rounds and not names_episodes(config):
            raise ConfigError(
                "DAgger flies the episodes, so beside export= it needs task_config= or DATASET.DATA_PATH="
            )
        self._export = (
            ExportedLessons(settings.export, config, settings.seed, ranks.threads) if settings.export else None
        )
        needs_env = settings.dagger.rounds or not settings.export
        self._airfield = Airfield(config, settings.episodes_per_draw, ranks.threads) if needs_env else None
        episodes = self._airfield.episodes if self._airfield else []
        self.instructions = (
            self._export.instructions if self._export else [each.instruction.instruction_text for each in episodes]
        )
        exported = [self._export.annotations.read_bytes()] if self._export else []
        self.digest = digest_of_parts(itertools.chain(exported, (episode.fingerprint_bytes() for episode in episodes)))

    @property
    def env_seconds(self) -> float:
        return self._airfield.env_seconds if self._airfield else 0.0

    def vocabulary(self) -> Vocabulary:
        limit = self._settings.model.max_tokens
        if count := sum(len(text) > limit and len(split(text)) > limit for text in self.instructions):
            warnings.warn(f"{count:,} instruction(s) are read only as far as model.max_tokens, {limit}", stacklevel=1)
        return Vocabulary.of(self.instructions)

    def draw(self, number: int, flights: Sequence[Flight]) -> list[list[Lesson]]:
        """`batches_per_draw` batches. Each has flights of like length, which saves padding."""
        settings, ranks = self._settings, self._ranks
        rng, size = np.random.default_rng([settings.seed, _DRAWING, number, ranks.rank]), settings.episodes_per_draw
        count = round(settings.dagger.share * size) if flights else 0
        replayed = [flights[index] for index in rng.integers(len(flights), size=count)] if count else []
        lessons = self._airfield.lessons(rng, replayed) if self._airfield and (replayed or not self._export) else []
        if self._export:
            lessons[count:] = self._export.lessons((number * ranks.size + ranks.rank) * size, size - count)
        # Repeats make up for flights that the expert failed, since every rank must take the same number of steps.
        lessons = sorted((lessons * size)[:size], key=lambda lesson: len(lesson.taken))
        # The same order on every rank, so that none waits long for another.
        order = np.random.default_rng([settings.seed, number]).permutation(settings.batches_per_draw)
        return [lessons[first : first + settings.batch_size] for first in order * settings.batch_size]

    def explore(self, round_number: int, agent: Agent) -> list[Flight]:
        """A round of DAgger, counted from 1. Gives every rank's flights."""
        assert self._airfield
        dagger, ranks, flights = self._settings.dagger, self._ranks, list[Flight]()
        rng = np.random.default_rng([self._settings.seed, _EXPLORING, round_number, ranks.rank])
        wanted = len(range(ranks.rank, dagger.episodes, ranks.size))
        while len(flights) < wanted:
            flights += self._airfield.explore(rng, Cockpits(agent), dagger.expert_decay**round_number)
        return [flight for part in ranks.gather(flights[:wanted]) for flight in part]

    def close(self) -> None:
        if self._airfield:
            self._airfield.close()


def names_episodes(config: Config) -> bool:
    """Beside an export, the bundled episodes are not assumed: they may have nothing to do with it."""
    return bool(config.dataset.data_path or config.dataset.split)
