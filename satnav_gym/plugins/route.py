"""A measure and a sensor of how much of the reference path the agent has followed."""

import numpy as np
from gymnasium.spaces import Box

from satnav_gym.actions import MOVE_FORWARD
from satnav_gym.task.batch_state import BatchState
from satnav_gym.task.plugin import Measure, Sensor

_SAMPLES = 256


class RouteCoverage(Measure):
    """The share of the reference path's length that the agent has passed close to, from 0 to 1.

    On a loop, a short flight out and back counts as a success, but covers little of the route. The share is taken
    over 256 evenly spaced points of the path.

    Args:
        radius_m: How close the flight must come to a point. The default is the episode's success radius.
        name: The measure's key.
    """

    low, high, error_value = 0.0, 1.0, 0.0

    def __init__(self, radius_m: float | None = None, name: str = "route_coverage") -> None:
        if radius_m is not None and not radius_m > 0:
            raise ValueError(f"radius_m must be above zero, not {radius_m}")
        self.radius_m, self.name = radius_m, name

    def setup(self, state: BatchState) -> None:
        # A position is the complex number ahead + 1j * right, in metres from the start.
        self.points = np.zeros((state.num_envs, _SAMPLES), complex)
        self.position = np.zeros(state.num_envs, complex)
        self.is_covered = np.zeros((state.num_envs, _SAMPLES), bool)

    def reset(self, state: BatchState, env_ids: np.ndarray) -> None:
        for env in env_ids:
            route = _as_complex(state.route_m(env))
            arc_m = np.append(0, np.abs(np.diff(route)).cumsum())
            self.points[env] = np.interp((np.arange(_SAMPLES) + 0.5) / _SAMPLES * arc_m[-1], arc_m, route)
        self.position[env_ids], self.is_covered[env_ids] = 0, False
        self._cover(state, env_ids)

    def update(self, state: BatchState, active: np.ndarray) -> np.ndarray:
        self._cover(state, np.flatnonzero(active & (state.action == MOVE_FORWARD)))
        return np.count_nonzero(self.is_covered, axis=1) / _SAMPLES

    def _cover(self, state: BatchState, env_ids: np.ndarray) -> None:
        """Mark the points near the straight line from each agent's last position to its current one."""
        before, now = self.position[env_ids, None], _as_complex(state.agent_pose[env_ids])[:, None]
        move, offsets = now - before, self.points[env_ids] - before
        along = (offsets.real * move.real + offsets.imag * move.imag) / np.maximum(np.abs(move) ** 2, 1e-12)
        radius_m = self.radius_m or state.success_radius_m[env_ids, None]
        self.is_covered[env_ids] |= np.abs(offsets - along.clip(0, 1) * move) < radius_m
        self.position[env_ids] = now[:, 0]


class RouteProgress(Sensor):
    """How far along the reference path the agent is, as float32 (1,), from 0 at the start to 1 at the end.

    This is privileged information, for a critic or as the target of a progress monitor. A policy that is scored on
    the benchmark must not read it.

    Args:
        name: The observation's key.
    """

    def __init__(self, name: str = "route_progress") -> None:
        self.name, self.space = name, Box(0, 1, (1,), np.float32)

    def observe(self, state: BatchState) -> np.ndarray:
        length_m = state.route_length_m
        return np.divide(state.route_progress_m, length_m, out=np.ones(state.num_envs), where=length_m > 0)[:, None]


def _as_complex(rows: np.ndarray) -> np.ndarray:
    return rows[:, 0] + 1j * rows[:, 1].astype(np.float64)
