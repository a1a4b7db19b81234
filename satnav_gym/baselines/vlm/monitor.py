"""The trainer's callback that keeps time, draws the curves, and says when to save and to stop."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers

from satnav_gym._runtime.files import write_json
from satnav_gym.baselines.classic import curves
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.vlm.saving import LOG, TrainingLog
from satnav_gym.baselines.vlm.settings import FineTuningSettings
from satnav_gym.errors import ConfigError

_POINTS_PER_CURVE = 200
_MILESTONES = 10
_WARMUP_UPDATES = 10


class Monitor(transformers.TrainerCallback):
    """Measures a run's progress in updates or in minutes, whichever is further along.

    Attributes:
        updates: The number of updates at which the run ends.
        on_point: Gets each new point of the curves, and whether another tenth of the run is done.
        on_checkpoint: Gets the folder of each checkpoint, before that is marked as complete.
    """

    def __init__(
        self, settings: FineTuningSettings, folder: Path, ranks: Ranks, log: TrainingLog, updates: int
    ) -> None:
        self._settings, self._folder, self._ranks, self.log, self.updates = settings, folder, ranks, log, updates
        self.on_point: Callable[[curves.Point, bool], None] = lambda point, is_milestone: None
        self.on_checkpoint: Callable[[Path], None] = lambda folder: None
        self.new_frames, self._logged_at, self._saved_s = 0, self.progress, log.seconds

    @property
    def progress(self) -> float:
        """How much of the run is done, from 0 to 1."""
        minutes = self._settings.minutes
        return min(1, max(self.log.update / self.updates, self.log.seconds / 60 / minutes if minutes else 0))

    def rate_factor(self, update: int) -> float:
        """A short warm-up, the full rate for half of the run, and then a straight line to 0."""
        return min(1, (update + 1) / min(_WARMUP_UPDATES, self.updates / 10), 2 * (1 - self.progress))

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._started = time.monotonic() - self.log.seconds

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        # The first rank's clock decides, so that all ranks have the same rate and stop together.
        clocks, frames = zip(*self._ranks.gather((time.monotonic() - self._started, self.new_frames)), strict=True)
        self.log.update, self.log.seconds = state.global_step + 1, clocks[0]
        self.log.frames, self.new_frames = self.log.frames + sum(frames), 0

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        is_over = self.progress == 1
        control.should_training_stop |= is_over
        control.should_save = not is_over and self.log.seconds - self._saved_s >= self._settings.save_every_s
        control.should_log = control.should_save or self._has_crossed(_POINTS_PER_CURVE)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **others: Any) -> None:
        if "loss" not in logs:  # the summary at the end
            return
        if not logs["loss"] < float("inf"):
            raise ConfigError(f"the loss is {logs['loss']} at update {self.log.update}; lower learning_rate")
        log, is_milestone, self._logged_at = self.log, self._has_crossed(_MILESTONES), self.progress
        log.points.append(
            {
                "update": log.update,
                "minutes": log.seconds / 60,
                "env_minutes": log.data_seconds / 60,
                "frames": log.frames,
                "action_loss": logs["loss"],
                "accuracy": logs["mean_token_accuracy"],
            }
        )
        if self._ranks.is_first and (control.should_save or self.progress == 1):
            curves.write(self._folder, log.points)
        self.on_point(log.points[-1], is_milestone)

    def on_save(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._saved_s = self.log.seconds
        self._ranks.gather(None)  # every rank has then written its part
        if self._ranks.is_first:
            self.on_checkpoint(checkpoint := Path(args.output_dir, f"checkpoint-{state.global_step}"))
            write_json(checkpoint / LOG, self.log)

    def _has_crossed(self, parts: int) -> bool:
        return int(self.progress * parts) > int(self._logged_at * parts)
