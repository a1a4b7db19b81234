"""A batch of episodes as one task of N agents."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from satnav_gym.actions import ACTION_NAMES, IDLE, action_id
from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ActionError
from satnav_gym.evaluation.environments.base import (
    Environments,
    Transition,
    transition_of,
)
from satnav_gym.sim.simulator import AgentState, Simulator
from satnav_gym.task import VLNTask, make_task
from satnav_gym.task.starts import start_episode


class AgentEnvironment:
    """What a policy may read of one agent of a batch. The names are those of the documented `Env`."""

    def __init__(self, task: VLNTask, agent: int) -> None:
        self._task, self._agent = task, agent
        self.settings, self.max_episode_steps = task.config, task.config.environment.max_episode_steps
        self.action_space = {"actions": list(task.config.task.possible_actions)}

    @property
    def current_episode(self) -> VLNEpisode:
        return self._task.setup(self._agent).episode

    @property
    def episode_over(self) -> bool:
        return not self._task.status(self._agent).is_active

    @property
    def observation_space(self) -> dict[str, Any]:
        return {"rgb": {"shape": self._task.backend.frame_shape, "dtype": "uint8"}, "instruction": {"text": "str"}}

    @property
    def last_step_info(self) -> dict[str, Any] | None:
        if not (status := self._task.status(self._agent)).elapsed_steps:
            return None
        episode = self.current_episode
        return {
            "metrics": self.get_metrics(),
            "episode_id": episode.episode_id,
            "episode_key": episode.episode_key,
            "scene_id": episode.scene_id,
            "elapsed_steps": status.elapsed_steps,
            "episode_over": status.stop_called or status.max_steps_reached,
            "stop_called": status.stop_called,
            "max_steps_reached": status.max_steps_reached,
            "termination_reason": "stop" if status.stop_called else "max_steps" if status.max_steps_reached else None,
        }

    @property
    def agent_state(self) -> AgentState:
        return self._task.agent_state(self._agent)

    @property
    def simulator(self) -> Simulator:
        return self._task.simulator(self._agent)

    def get_metrics(self) -> dict[str, Any]:
        return self._task.metrics(self._agent)

    def expert_action(self) -> str:
        """The name of what the expert would do now."""
        return ACTION_NAMES[self._task.expert_action(self._agent)]


class TaskEnvironments(Environments):
    """One task of N agents."""

    settings: Config

    def __init__(
        self, settings: Config, scenes_dir: str | os.PathLike[str] | None, episodes: list[VLNEpisode] | None = None
    ) -> None:
        self.settings, self.scenes_dir, self._episodes = settings, scenes_dir, episodes or []
        self.max_steps = settings.environment.max_episode_steps
        self._views: list[AgentEnvironment] = []
        self._closing = ExitStack()

    @property
    def episodes(self) -> list[VLNEpisode]:
        return self._episodes

    def also_close(self, other: Any) -> "TaskEnvironments":
        self._closing.callback(other.close)
        return self

    def open(self, slots: int) -> None:
        self._task = make_task(self.settings, self.scenes_dir, slots)
        self._views = [AgentEnvironment(self._task, slot) for slot in range(slots)]
        self.also_close(self._task)

    def view(self, slot: int) -> AgentEnvironment:
        return self._views[slot]

    def reset(self, slot: int, episode: VLNEpisode, seed: int) -> None:
        start_episode(self._task, slot, episode, seed)

    def step(self, actions: Mapping[int, Any]) -> dict[int, Transition | Exception]:
        task, batch, allowed = self._task, np.full(len(self._views), IDLE), self.settings.task.possible_actions
        errors: dict[int, Exception] = {}
        for slot, action in actions.items():
            try:
                if (name := ACTION_NAMES[action_id(action)]) not in allowed:
                    raise ActionError(f"{name} is not in TASK.POSSIBLE_ACTIONS ({', '.join(allowed)})")
                batch[slot] = ACTION_NAMES.index(name)
            except Exception as error:
                errors[slot] = error
        if len(errors) < len(actions):
            try:
                task.step(batch)
            except Exception:
                if not task.step_errors:
                    raise
                errors |= task.step_errors
        return {slot: errors.get(slot) or transition_of(batch.item(slot), task.status(slot)) for slot in actions}

    def observe(self, slots: list[int]) -> list[Any]:
        return self._task.observations(slots)

    def close(self) -> None:
        self._closing.close()
