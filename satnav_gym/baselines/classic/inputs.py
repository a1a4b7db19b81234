"""What a training run was made from, and whether a resume has the same inputs."""

from pathlib import Path
from typing import Any

import msgspec

from satnav_gym.baselines.classic.sampler import DaggerSampler
from satnav_gym.baselines.classic.saving import TrainingLog
from satnav_gym.baselines.classic.settings import ModelSettings, TrainingSettings
from satnav_gym.config import Config
from satnav_gym.episodes.dataset import scenes_dir_of
from satnav_gym.provenance import Difference, Provenance, refusal
from satnav_gym.provenance.digests import digest_of, digest_of_parts, digest_of_rules
from satnav_gym.trajectories.layout import ANNOTATIONS

_MAY_CHANGE_ON_RESUMING = (
    "updates",
    "minutes",
    "device",
    "resume",
    "save_every_s",
    "validation_split",
    "validation_episodes",
    "validations",
)


class TrainingInputs:
    """The settings, episodes, imagery and exports of a run.

    Args:
        settings: The command's settings.
        model: The model's settings as its checkpoint has them, with no local path.
        config: The task's settings.
        sampler: The source of its batches.
    """

    def __init__(
        self, settings: TrainingSettings, model: ModelSettings, config: Config, sampler: DaggerSampler
    ) -> None:
        self._config, self._sampler = config, sampler
        values: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(settings, model=model))
        self._values = {
            name: value for name, value in values.items() if name not in (*_MAY_CHANGE_ON_RESUMING, "export")
        }
        del self._values["dagger"]["exports"]
        # An export may move, so it counts by its content.
        exports = {
            "export": " ".join(each.digest() for each in sampler.export.exports) or None,
            "dagger_exports": " ".join(each.digest() for each in sampler.dagger_exports.exports) or None,
        }
        self.provenance = Provenance.of(config, sampler.episodes, scenes_dir_of(config.dataset), self._values | exports)

    def require_same(self, folder: Path, log: TrainingLog) -> None:
        """Raise an `OutputError` that says what differs, if the run in this log was made from other inputs."""
        if log.provenance:
            differences = log.provenance.differences(self.provenance)
        else:
            names = (
                name for name, digest in self._first_release_digests().items() if log.fingerprint.get(name) != digest
            )
            differences = [Difference("settings or data", f"the digest of its {name} differs") for name in names]
        if differences:
            raise refusal(folder, differences)

    def _first_release_digests(self) -> dict[str, str]:
        """What the first release stored in place of a provenance."""
        config, sampler = self._config, self._sampler
        exports = [*sampler.export.exports, *sampler.dagger_exports.exports]
        annotations = [(export.folder / ANNOTATIONS).read_bytes() for export in exports]
        return {name: digest_of(value) for name, value in self._values.items()} | {
            "data": digest_of_parts([*annotations, *(episode.fingerprint_bytes() for episode in sampler.episodes)]),
            "task settings": digest_of([digest_of_rules(config), msgspec.to_builtins(config.environment.start)]),
        }
