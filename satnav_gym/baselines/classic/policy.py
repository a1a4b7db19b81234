"""A model at the controls."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.baselines.classic.agent import Agent, choose_device, read_card, require_task_settings
from satnav_gym.baselines.classic.models import Reading
from satnav_gym.baselines.classic.odometry import NO_ACTION
from satnav_gym.config import Config
from satnav_gym.evaluation.policy import BatchPolicy, EpisodeContext, Observation, PolicyStep


class Cockpits:
    """A model's memory of each flight that it is on, by slot."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._readings: dict[int, Reading] = {}
        self._memories: dict[int, Tensor] = {}
        self._batch: tuple[list[int], Reading] | None = None

    @torch.inference_mode()
    def begin(self, slot: int, instruction: str) -> None:
        agent = self._agent
        self._readings[slot], self._batch = agent.model.read(agent.tokens([instruction])), None
        self._memories[slot] = torch.zeros(sum(agent.model.memory_widths), device=agent.device)

    @torch.inference_mode()
    def choose(self, slots: list[int], frames: np.ndarray, previous: Sequence[int] | np.ndarray) -> list[int]:
        """The likeliest action for each of these slots, given its picture and the action that it took last."""
        if self._batch is None or self._batch[0] != slots:
            parts = zip(*(self._readings[slot] for slot in slots), strict=True)
            self._batch = slots, Reading(*(pad_sequence([row[0] for row in rows], batch_first=True) for rows in parts))
        device = self._agent.device
        actions = torch.as_tensor(previous, device=device)[:, None]
        memory = torch.stack([self._memories[slot] for slot in slots])
        decision = self._agent.model(
            self._batch[1],
            torch.as_tensor(frames, device=device),
            actions,
            torch.ones_like(actions, dtype=bool),
            memory,
        )
        self._memories.update(zip(slots, decision.memory, strict=True))
        return decision.logits[:, 0].argmax(-1).tolist()


class AgentPolicy(BatchPolicy):
    def __init__(self, agent: Agent) -> None:
        self._card, self._cockpits = agent.card, Cockpits(agent)
        self._previous: dict[int, int] = {}

    def check_settings(self, settings: Config) -> None:
        require_task_settings(self._card, settings)

    def reset(self, context: EpisodeContext) -> None:
        super().reset(context)
        self._previous.pop(context.slot, None)

    def act_batch(self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]) -> list[PolicyStep]:
        slots = [context.slot for context in contexts]
        for slot, observation in zip(slots, observations, strict=True):
            if slot not in self._previous:
                self._cockpits.begin(slot, observation["instruction"]["text"])
        frames = np.stack([observation["rgb"] for observation in observations])
        actions = self._cockpits.choose(slots, frames, [self._previous.get(slot, NO_ACTION) for slot in slots])
        self._previous.update(zip(slots, actions, strict=True))
        return [PolicyStep(ACTION_NAMES[action]) for action in actions]


class CheckpointPolicy(AgentPolicy):
    """Flies a checkpoint from `satnav-gym train`. `path` is the file, or the run's folder."""

    def __init__(self, path: str | os.PathLike[str], device: str | None = None) -> None:
        agent = Agent.load(path, choose_device(device))
        agent.model.eval()
        super().__init__(agent)

    @staticmethod
    def task_settings(policy_config: Mapping[str, Any]) -> dict[str, int | float]:
        """The camera and the moves that the checkpoint was trained with, by dotted config key."""
        return read_card(str(policy_config.get("path"))).task_settings
