"""Scoring a model during training, just as `satnav-gym evaluate` will."""

import random
import tempfile
import warnings
from contextlib import closing

from msgspec.structs import replace

from satnav_gym.baselines.classic.agent import Agent
from satnav_gym.baselines.classic.curves import SCORE_COLUMNS, Point
from satnav_gym.baselines.classic.policy import AgentPolicy
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.classic.sampler import names_episodes
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.compat import Env, SatNavDataset
from satnav_gym.config import Config, read_config
from satnav_gym.episodes.dataset import locate, require_episodes
from satnav_gym.episodes.splits import find_splits, other_split
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation import EvaluationConfig, Evaluator
from satnav_gym.sim.backend import require_scenes

_BATCH_SIZE = 32
_AS_WRITTEN: dict[str, object] = {"ENVIRONMENT.START": {}}  # jitter is for training, and would change the scores


class Validation:
    """A fixed sample of a split, shared among the ranks."""

    def __init__(self, config: Config, dataset: SatNavDataset, count: int, ranks: Ranks) -> None:
        measures = [name.upper() for name in SCORE_COLUMNS]
        self._config, self._dataset = read_config(config, {"TASK.MEASUREMENTS": measures, **_AS_WRITTEN}), dataset
        sample = random.Random(0).sample(dataset.episodes, min(count, len(dataset)))
        self._episodes, self._count, self._ranks = sample[ranks.rank :: ranks.size], len(sample), ranks
        with closing(Env(self._config, dataset)) as env:
            require_scenes(env.task.backend, (episode.scene_id for episode in sample))

    @classmethod
    def of(cls, settings: TrainingSettings, config: Config, ranks: Ranks) -> "Validation | None":
        """The validation that the settings ask for. `auto` means `val_seen`, if there is one beside a `train` split."""
        split, section = settings.validation_split, config.dataset
        if not (split and settings.validation_episodes):
            return None
        is_auto, has_dataset = split == "auto", names_episodes(config) or not settings.export
        if is_auto:
            trained_on = locate(section)[1] if section.data_path else section.split or "train"
            other = other_split(section, "val_seen") if has_dataset and trained_on == "train" else None
        elif not (other := other_split(section, split) if has_dataset else None):
            known = ", ".join(find_splits(section) if has_dataset else ())
            reason = (
                f"the splits are {known}"
                if known
                else "it needs a DATASET.DATA_PATH that holds {split}, or a dataset's folder"
            )
            raise ConfigError(f"cannot validate on {split}: {reason}; set another validation_split, or null")
        if other is None:
            return None
        dataset = SatNavDataset(other)
        if is_auto and not dataset.episodes:  # the filters were meant for the training split
            return None
        require_episodes(dataset)
        return cls(replace(config, dataset=other), dataset, settings.validation_episodes, ranks)

    def score(self, agent: Agent) -> Point:
        totals = dict.fromkeys(SCORE_COLUMNS, 0.0)
        if self._episodes:
            with tempfile.TemporaryDirectory() as folder:
                run = EvaluationConfig(folder, self._dataset.split, "training", batch_size=_BATCH_SIZE)
                summary = Evaluator(Env(self._config, self._dataset), AgentPolicy(agent), run).run(self._episodes)
            if errors := summary["errors_by_code"]:
                warnings.warn(f"validation had errors, which score 0: {errors}; `evaluate` shows them", stacklevel=1)
            totals = {name: summary["metrics"][name] * len(self._episodes) for name in SCORE_COLUMNS}
        parts = self._ranks.gather(totals)
        return {name: sum(part[name] for part in parts) / self._count for name in SCORE_COLUMNS}
