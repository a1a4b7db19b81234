"""The policy that runs a Seq2Seq or CMA model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.baselines.classic.agent import Agent, choose_device, read_metadata, require_task_settings
from satnav_gym.baselines.classic.models import EncodedInstruction
from satnav_gym.baselines.classic.odometry import NO_ACTION
from satnav_gym.config import Config
from satnav_gym.evaluation.policy import BatchPolicy, EpisodeContext, Observation, PolicyStep


class RecurrentState:
    """A model's hidden state and encoded instruction for each running episode, by its slot in the batch."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._instructions: dict[int, EncodedInstruction] = {}
        self._hidden: dict[int, Tensor] = {}
        self._batch: tuple[list[int], EncodedInstruction] | None = None

    @torch.inference_mode()
    def begin(self, slot: int, instruction: str) -> None:
        agent = self._agent
        self._instructions[slot], self._batch = agent.model.encode_instruction(agent.tokens([instruction])), None
        self._hidden[slot] = torch.zeros(sum(agent.model.hidden_widths), device=agent.device)

    @torch.inference_mode()
    def choose(self, slots: list[int], frames: np.ndarray, previous: Sequence[int] | np.ndarray) -> list[int]:
        """The likeliest action for each of these slots, given its picture and the action that it took last."""
        if self._batch is None or self._batch[0] != slots:
            parts = zip(*(self._instructions[slot] for slot in slots), strict=True)
            self._batch = (
                slots,
                EncodedInstruction(*(pad_sequence([row[0] for row in rows], batch_first=True) for rows in parts)),
            )
        device = self._agent.device
        actions = torch.as_tensor(previous, device=device)[:, None]
        hidden = torch.stack([self._hidden[slot] for slot in slots])
        output = self._agent.model(
            self._batch[1],
            torch.as_tensor(frames, device=device),
            actions,
            torch.ones_like(actions, dtype=bool),
            hidden,
        )
        self._hidden.update(zip(slots, output.hidden, strict=True))
        return output.logits[:, 0].argmax(-1).tolist()


class AgentPolicy(BatchPolicy):
    """A policy that takes the likeliest action of a model that is already loaded."""

    def __init__(self, agent: Agent) -> None:
        self._metadata, self._recurrent_state = agent.metadata, RecurrentState(agent)
        self._previous: dict[int, int] = {}

    def check_settings(self, settings: Config) -> None:
        require_task_settings(self._metadata, settings)

    def reset(self, context: EpisodeContext) -> None:
        super().reset(context)
        self._previous.pop(context.slot, None)

    def act_batch(self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]) -> list[PolicyStep]:
        slots = [context.slot for context in contexts]
        for slot, observation in zip(slots, observations, strict=True):
            if slot not in self._previous:
                self._recurrent_state.begin(slot, observation["instruction"]["text"])
        frames = np.stack([observation["rgb"] for observation in observations])
        actions = self._recurrent_state.choose(slots, frames, [self._previous.get(slot, NO_ACTION) for slot in slots])
        self._previous.update(zip(slots, actions, strict=True))
        return [PolicyStep(ACTION_NAMES[action]) for action in actions]


class CheckpointPolicy(AgentPolicy):
    """A policy that runs a checkpoint from `satnav-gym train`, and takes the likeliest action at each step.

    It reads each observation's `rgb`, uint8 (H, W, 3), and its instruction. The env must have the picture size,
    field of view, step and turn that the model was trained with; `task_settings` gives them.

    Args:
        path: The `checkpoint.safetensors` file, or the folder of its training run.
        device: A torch device, such as `cpu` or `cuda:1`. By default, CUDA if there is a GPU.

    Raises:
        MissingFileError: There is no checkpoint at `path`.
        OutputError: The file is damaged, is not a checkpoint, or is from a later release.
        ConfigError: The device cannot be used.
    """

    def __init__(self, path: str | os.PathLike[str], device: str | None = None) -> None:
        agent = Agent.load(path, choose_device(device))
        agent.model.eval()
        super().__init__(agent)

    @staticmethod
    def task_settings(policy_config: Mapping[str, Any]) -> dict[str, int | float]:
        """Read the picture size, field of view, step and turn that a checkpoint was trained with.

        Args:
            policy_config: The policy's config. Only its `path` is read.

        Returns:
            The values by dotted config key, such as `{"SIMULATOR.TURN_ANGLE": 15.0, ...}`.

        Raises:
            MissingFileError: There is no checkpoint at that path.
            OutputError: The file is damaged, is not a checkpoint, or is from a later release.
        """
        return read_metadata(str(policy_config.get("path"))).task_settings
