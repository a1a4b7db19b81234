"""The agent's motion, computed from its own actions. An export has no poses, so the models use no pose sensor."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from satnav_gym.actions import ACTION_NAMES, MOVE_FORWARD, STOP, TURN_LEFT, TURN_RIGHT

NO_ACTION = STOP
"""The previous action of the first step. STOP is free for this, since no step follows a real STOP."""
STATE_WIDTH = 6
_MAX_REPEATS = 40


def previous_actions(taken: np.ndarray) -> np.ndarray:
    return np.append(NO_ACTION, taken[:-1])


def integrate(actions: Tensor, turn_deg: float, state: Tensor) -> Tensor:
    """The state (B, T, 6) after each of `actions` (B, T), continuing from `state` (B, 6), which starts at zero.

    It holds steps ahead of and to the right of the start, radians turned, steps flown, the last action, and how
    often that has been repeated.
    """
    ahead, right, heading, flown, last_action, repeats = state[:, None].unbind(-1)
    is_forward = (actions == MOVE_FORWARD).float()
    heading = heading + math.radians(turn_deg) * (
        (actions == TURN_RIGHT).float() - (actions == TURN_LEFT).float()
    ).cumsum(1)
    ahead, right = ahead + (is_forward * heading.cos()).cumsum(1), right + (is_forward * heading.sin()).cumsum(1)

    steps = torch.arange(actions.shape[1], device=actions.device)
    is_change = actions != torch.cat([last_action, actions[:, :-1]], 1)
    repeats = steps - torch.where(is_change, steps, -1 - repeats).cummax(1).values
    return torch.stack([ahead, right, heading, flown + is_forward.cumsum(1), actions, repeats], -1)


class MotionEncoder(nn.Module):
    """Features of the previous action, of its repeats (to time a turn) and of the start's position (to end a loop)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.actions = nn.Embedding(len(ACTION_NAMES), width)
        self.runs = nn.Embedding(len(ACTION_NAMES) * _MAX_REPEATS, width)
        self.bearings = nn.Linear(8, width)
        nn.init.normal_(self.runs.weight, std=0.3)

    def forward(self, states: Tensor) -> Tensor:
        ahead, right, heading, flown, action, repeats = states.unbind(-1)
        cos, sin = heading.cos(), heading.sin()
        back = -torch.stack([ahead * cos + right * sin, right * cos - ahead * sin], -1)
        # The start is seen at two scales, since a loop must close to within a step.
        near = back * torch.exp(-back.norm(dim=-1, keepdim=True) / 3)
        turning = torch.stack([cos, sin, heading / math.pi, flown / 30], -1)
        run = action * _MAX_REPEATS + repeats.clamp(max=_MAX_REPEATS - 1)
        bearings = self.bearings(3 * torch.cat([(back / 15).tanh(), near, turning], -1))
        return self.actions(action.long()) + self.runs(run.long()) + bearings
