"""Training batches and the imitation loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from satnav_gym.baselines.classic.models import NEARNESS_CLASSES, ModelOutput
from satnav_gym.baselines.classic.odometry import previous_actions


class Demonstration(NamedTuple):
    """One episode of T steps, with the expert's action at each step as the label."""

    instruction: str
    frames: np.ndarray  # uint8 (T, H, W, 3)
    taken: np.ndarray  # (T,), the action that followed each frame
    expert_actions: np.ndarray  # (T,), which differ from `taken` only where the model chose the action
    steps_to_goal: np.ndarray  # (T,), in a straight line


class Batch(NamedTuple):
    """B demonstrations as tensors.

    `previous` and `is_step` are padded to (B, T). The other fields hold the N real steps, episode after episode.
    """

    frames: Tensor
    previous: Tensor
    is_step: Tensor
    expert_actions: Tensor
    is_inflection: Tensor
    nearness: Tensor

    @classmethod
    def of(cls, demonstrations: Sequence[Demonstration], device: torch.device) -> "Batch":
        previous = [torch.as_tensor(previous_actions(each.taken)) for each in demonstrations]
        is_step = [torch.ones(len(each), dtype=torch.bool) for each in previous]
        half_steps = 2 * np.concatenate([each.steps_to_goal for each in demonstrations])
        parts = (
            np.concatenate([each.frames for each in demonstrations]),
            pad_sequence(previous, batch_first=True),
            pad_sequence(is_step, batch_first=True),
            np.concatenate([each.expert_actions for each in demonstrations]),
            np.concatenate([np.diff(each.expert_actions, prepend=-1) != 0 for each in demonstrations]),
            half_steps.clip(max=NEARNESS_CLASSES - 1).astype(np.int64),
        )
        return cls(*(torch.as_tensor(part, device=device) for part in parts))


class Losses(NamedTuple):
    action_loss: Tensor
    nearness_loss: Tensor
    accuracy: Tensor


def losses(output: ModelOutput, batch: Batch, inflection_weight: float) -> Losses:
    """The cross-entropy of the actions and of the distance to the goal, and the accuracy of the actions.

    Most steps repeat the action before, so steps where the expert's action changes get `inflection_weight`.
    An episode has only one STOP to learn from; predicting the distance gives a signal on every step near the goal.
    """
    logits = output.logits[batch.is_step]
    weights = torch.where(batch.is_inflection, inflection_weight, 1.0)
    return Losses(
        (weights * cross_entropy(logits, batch.expert_actions, reduction="none")).sum() / weights.sum(),
        cross_entropy(output.nearness[batch.is_step], batch.nearness),
        (logits.argmax(-1) == batch.expert_actions).float().mean(),
    )
