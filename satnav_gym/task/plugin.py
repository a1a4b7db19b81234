"""The base classes of measures, sensors and rewards that are added through `TASK.PLUGINS`."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import Space

from satnav_gym.task.batch_state import BatchState


class Plugin:
    """The hooks that measures, sensors and rewards share. All are optional.

    One instance serves a whole batch of N envs, whose episodes begin and end at different times. Keep settings in
    `__init__`, and create whatever changes during an episode in `setup`, as arrays or lists with one row for each env.
    Snapshots save and restore those rows with no further code.
    """

    def setup(self, state: BatchState) -> None:
        """Create the state of each env. Called once, before any episode begins."""

    def reset(self, state: BatchState, env_ids: np.ndarray) -> None:
        """Clear the state of the envs whose episode has just begun.

        Args:
            state: The batch.
            env_ids: int64 (M,). The rows to clear. Other envs are in the middle of their episodes.
        """

    def update(self, state: BatchState, active: np.ndarray) -> Any:
        """Advance the state of the envs that have just taken a step, the last step of an episode included.

        Args:
            state: The batch, after the step.
            active: bool (N,). The envs that took the step. Leave the state of the others unchanged.
        """

    def get_state(self, env: int) -> Any:
        """For a snapshot, any state of one env that is not a row of an attribute. It must be picklable."""
        return None

    def set_state(self, env: int, saved: Any) -> None:
        """Restore what `get_state` returned, perhaps for another env. Called just after `reset`."""


class Measure(Plugin, ABC):
    """A number for each episode. It appears in `info`, `get_metrics()`, result files, summaries and reports.

    Attributes:
        name: Its key, such as "turns".
        low: The least possible value, or None.
        high: The greatest possible value, or None.
        error_value: What an episode that ends in an error scores. None leaves that episode out of the mean.
        label: Its name in tables and charts. The default is made from `name`.
        unit: Such as "m".
        is_rate: Whether every value is 0 or 1.
        higher_is_better: Whether the better policy has the higher value.
    """

    name: str
    low: float | None = None
    high: float | None = None
    error_value: float | None = None
    label: str = ""
    unit: str = ""
    is_rate: bool = False
    higher_is_better: bool = True

    @abstractmethod
    def update(self, state: BatchState, active: np.ndarray) -> np.ndarray:
        """Advance the state of the envs that have just taken a step, and return the measure.

        It is also called after `reset`, with no env active, to get the value at the start of an episode.

        Args:
            state: The batch, after the step.
            active: bool (N,). The envs that took the step. Leave the state of the others unchanged.

        Returns:
            (N,) finite numbers between `low` and `high`. Only the rows of envs that stepped or were reset are read.
        """


class Sensor(Plugin, ABC):
    """One more key of the observation.

    Attributes:
        name: The key.
        space: The Gymnasium space of one env's value. It must have a shape and a dtype, as `Box` and `Discrete` do.
    """

    name: str
    space: Space

    @abstractmethod
    def observe(self, state: BatchState) -> np.ndarray:
        """Return the value for every env, as an array (N, *space.shape), which is copied.

        It may be called any number of times between steps, so change state in `update` and not here.
        """


class Reward(Plugin, ABC):
    """A change to the reward, or a replacement for it."""

    @abstractmethod
    def __call__(self, state: BatchState, default: np.ndarray) -> np.ndarray:
        """Return the reward for the step just taken. It is called after every plug-in's `update`.

        Args:
            state: The batch, after the step.
            default: float64 (N,). The reward so far: `TASK.REWARD`, then the reward plug-ins listed before this one.

        Returns:
            (N,) finite numbers. Only the rows of envs that took the step are read.
        """
