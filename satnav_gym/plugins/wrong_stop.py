"""A reward plug-in that discourages giving up."""

import numpy as np

from satnav_gym.task.batch_state import BatchState
from satnav_gym.task.plugin import Reward


class WrongStopPenalty(Reward):
    """Subtracts a penalty when the agent stops and has not succeeded.

    Without it, stopping at once earns about 0. That is more than an untrained agent earns by flying about, so
    reinforcement learning can settle on stopping at once.

    Args:
        penalty: How much to subtract.
    """

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = float(penalty)

    def __call__(self, state: BatchState, default: np.ndarray) -> np.ndarray:
        return default - self.penalty * (state.stop_called & ~state.is_success)
