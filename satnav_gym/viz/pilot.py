"""One agent of the task, flown an action at a time, without rendering until a picture is asked for."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.evaluation.results import Outcome
from satnav_gym.sim.factory import make_backend
from satnav_gym.task import EpisodeSetup, VLNTask
from satnav_gym.task.state import SCALAR_MEASURES
from satnav_gym.viz.endings import Ending, ending_of


class Moment(NamedTuple):
    """A flight at its start, or after an action."""

    pose: np.ndarray
    action: str | None
    blocked: bool
    measures: dict[str, float]
    advice: str | None


class Pilot:
    def __init__(self, config: Config, scenes_dir: str | os.PathLike[str] | None) -> None:
        measurements = tuple(name.upper() for name in SCALAR_MEASURES)
        config = replace(config, task=replace(config.task, measurements=measurements))
        self.task = VLNTask(config, make_backend(config, scenes_dir))
        self._flight = self.task._states[0]

    def begin(self, episode: VLNEpisode) -> Moment:
        self.task.reset(0, EpisodeSetup.of(episode))
        self._first = self._moment(None)
        return self._first

    def take(self, action: Any) -> Moment:
        number = action_id(action)
        self.task.step(np.array([number]))
        return self._moment(ACTION_NAMES[number])

    def fly(self, episode: VLNEpisode, actions: Iterable[Any]) -> list[Moment]:
        """Until the actions or the episode end."""
        moments = [self.begin(episode)]
        for action in actions:
            if not self.is_active:
                break
            moments.append(self.take(action))
        return moments

    def advice(self) -> Iterator[str]:
        """The expert's actions, each for the flight as it then stands."""
        while True:
            yield ACTION_NAMES[self._flight["expert_action"]]

    @property
    def is_active(self) -> bool:
        return bool(self._flight["is_active"])

    @property
    def radius_m(self) -> float:
        return float(self._flight["success_radius_m"])

    @property
    def ending(self) -> Ending | None:
        if self.is_active:
            return None
        why = "stop" if self._flight["stop_called"] else "max_steps"
        outcome = Outcome("", "ok", self.task.metrics(0), terminated_by=why, initial_metrics=self._first.measures)
        return ending_of(outcome, self.radius_m)

    def close(self) -> None:
        self.task.close()

    def _moment(self, action: str | None) -> Moment:
        advice = next(self.advice()) if self.is_active else None
        pose, blocked = self.task.backend.poses[0].copy(), bool(self._flight["blocked"])
        return Moment(pose, action, blocked, self.task.metrics(0), advice)
