"""Scoring a model during training, just as `satnav-gym evaluate` will."""

import random
import tempfile
import warnings
from contextlib import closing

from satnav_gym.baselines.classic.agent import Agent
from satnav_gym.baselines.classic.curves import SCORE_COLUMNS, Point
from satnav_gym.baselines.classic.policy import AgentPolicy
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.classic.sampler import names_episodes
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.compat import Env, SatNavDataset
from satnav_gym.config import Config, read_config
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.errors import ConfigError, MissingFileError
from satnav_gym.evaluation import EvaluationConfig, Evaluator
from satnav_gym.sim.backend import require_scenes

_BATCH_SIZE = 32
_AS_WRITTEN: dict[str, object] = {"ENVIRONMENT.START": {}}  # jitter is for training, and would change the scores


class Validation:
    """A fixed sample of a split, shared among the ranks."""

    def __init__(self, config: Config, split: str, count: int, ranks: Ranks) -> None:
        measures = [name.upper() for name in SCORE_COLUMNS]
        self._config = read_config(config, {"DATASET.SPLIT": split, "TASK.MEASUREMENTS": measures, **_AS_WRITTEN})
        try:
            self._dataset = dataset = SatNavDataset(self._config.dataset)
        except (ConfigError, MissingFileError) as error:
            raise ConfigError(f"cannot validate on {split}: {error}; set another validation_split, or null") from None
        require_episodes(dataset)
        sample = random.Random(0).sample(dataset.episodes, min(count, len(dataset)))
        self._episodes, self._count, self._ranks = sample[ranks.rank :: ranks.size], len(sample), ranks
        with closing(Env(self._config, dataset)) as env:
            require_scenes(env.task.backend, (episode.scene_id for episode in sample))

    @classmethod
    def of(cls, settings: TrainingSettings, config: Config, ranks: Ranks) -> "Validation | None":
        """The validation that the settings ask for. `auto` means `val_seen` when training on a `train` split."""
        split, path = settings.validation_split, config.dataset.data_path
        has_splits = "{split}" in path if path else names_episodes(config) or not settings.export
        if split == "auto":
            split = "val_seen" if has_splits and config.dataset.split in (None, "train") else None
        if not (split and settings.validation_episodes):
            return None
        if not has_splits:
            raise ConfigError(f"validation_split={split} needs a DATASET.DATA_PATH that holds {{split}}")
        return cls(config, split, settings.validation_episodes, ranks)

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
