"""Flights with the expert's advice at each step, and what a model loses by not taking it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from satnav_gym.baselines.classic.models import NEARNESS_CLASSES, Decision
from satnav_gym.baselines.classic.odometry import previous_actions


class Lesson(NamedTuple):
    instruction: str
    frames: np.ndarray  # uint8 (T, H, W, 3)
    taken: np.ndarray  # (T,), the action that followed each frame
    advised: np.ndarray  # (T,), which differs only where the model had the controls
    steps_to_goal: np.ndarray  # (T,), in a straight line


class Batch(NamedTuple):
    """`previous` and `is_step` are padded to (B, T). The rest hold the N real steps, a flight after another."""

    frames: Tensor
    previous: Tensor
    is_step: Tensor
    advised: Tensor
    is_inflection: Tensor
    nearness: Tensor

    @classmethod
    def of(cls, lessons: Sequence[Lesson], device: torch.device) -> "Batch":
        previous = [torch.as_tensor(previous_actions(each.taken)) for each in lessons]
        is_step = [torch.ones(len(each), dtype=torch.bool) for each in previous]
        half_steps = 2 * np.concatenate([each.steps_to_goal for each in lessons])
        parts = (
            np.concatenate([each.frames for each in lessons]),
            pad_sequence(previous, batch_first=True),
            pad_sequence(is_step, batch_first=True),
            np.concatenate([each.advised for each in lessons]),
            np.concatenate([np.diff(each.advised, prepend=-1) != 0 for each in lessons]),
            half_steps.clip(max=NEARNESS_CLASSES - 1).astype(np.int64),
        )
        return cls(*(torch.as_tensor(part, device=device) for part in parts))


class Losses(NamedTuple):
    action_loss: Tensor
    nearness_loss: Tensor
    accuracy: Tensor


def losses(decision: Decision, batch: Batch, inflection_weight: float) -> Losses:
    """Most steps repeat the last, so those where the advice changes weigh more.

    A flight has only one STOP to learn from. Telling how near the goal is gives a lesson on each step that sees it.
    """
    logits = decision.logits[batch.is_step]
    weights = torch.where(batch.is_inflection, inflection_weight, 1.0)
    return Losses(
        (weights * cross_entropy(logits, batch.advised, reduction="none")).sum() / weights.sum(),
        cross_entropy(decision.nearness[batch.is_step], batch.nearness),
        (logits.argmax(-1) == batch.advised).float().mean(),
    )
