"""The expert, for code that holds only a simulator."""

from collections.abc import Sequence

import numpy as np

from satnav_gym import geo
from satnav_gym.actions import IDLE, MOVE_FORWARD, TURN_LEFT, TURN_RIGHT, Action
from satnav_gym.config import schema
from satnav_gym.errors import EpisodeError, LifecycleError
from satnav_gym.sim.simulator import Position, Simulator
from satnav_gym.task.expert import update_expert_action
from satnav_gym.task.route import lay_out, track_progress
from satnav_gym.task.state import EPISODE_STATE

_ACTIONS = tuple(Action)


class _Follower:
    """A follower is not told which action was taken, so it reads that from the change of pose."""

    def __init__(self, goal_radius: float = 3, turn_angle: float = 15) -> None:
        self.goal_radius, self.turn_angle = goal_radius, turn_angle
        self._state, self._route = np.zeros(1, EPISODE_STATE)[0], np.zeros((0, 3))
        self._forget_flight()

    def _forget_flight(self) -> None:
        self._pose = np.zeros(0)
        self._last_action, self._step_m = IDLE, schema.Simulator().forward_step_size

    def _follow(self, positions: np.ndarray) -> None:
        self._state, self._route = np.zeros(1, EPISODE_STATE)[0], np.zeros((len(positions) + 1, 3))
        lay_out(self._state, positions, positions[-1], self._route)
        self._state["next_target"] = min(1, len(positions) - 1)

    def _look(self, simulator: Simulator) -> bool:
        """Take the agent's pose, and say whether it is new."""
        state = simulator.get_agent_state()
        before, now = self._pose, np.array((*state.position, state.rotation), np.float64)
        self._pose = now
        if not len(before):
            return True
        if moved_m := geo.distance_m(before, now):
            self._last_action, self._step_m = MOVE_FORWARD, moved_m
        elif turn_deg := geo.wrap_turn(now[3] - before[3]):
            self._last_action = TURN_RIGHT if turn_deg > 0 else TURN_LEFT
        return bool(moved_m or turn_deg)

    def _advise(self) -> None:
        self._state["arrival_radius_m"], self._state["success_radius_m"] = self.goal_radius, np.inf
        update_expert_action(
            self._state, self._pose, self._route, self._last_action, self._step_m, float(self.turn_angle)
        )


class ReferencePathFollower(_Follower):
    """Follows a reference path to its end, and stops."""

    def reset(self, reference_path: Sequence[Position]) -> None:
        self._forget_flight()
        self._follow(_positions(reference_path))

    def get_next_action(self, simulator: Simulator) -> str:
        if not len(self._route):
            raise LifecycleError("the follower has no path; call reset(reference_path) first")
        if self._look(simulator):
            self._state["left_expert_path"] |= self._last_action not in (IDLE, self._state["expert_action"])
            window_m = schema.Reward().progress_window_steps * self._step_m
            track_progress(self._state, self._pose, self._route, window_m)
            self._advise()
        return _ACTIONS[self._state["expert_action"]].value


class SatNavPathFollower(_Follower):
    """Flies straight to whichever goal it is given, and says STOP on arrival."""

    def reset(self) -> None:
        self._forget_flight()

    def get_next_action(self, goal_position: Position, simulator: Simulator) -> str:
        self._follow(_positions([goal_position]))
        self._look(simulator)
        self._advise()
        return _ACTIONS[self._state["expert_action"]].value


def _positions(path: Sequence[Position]) -> np.ndarray:
    positions = np.array(path, np.float64)
    if positions.shape[1:] != (3,) or not len(positions) or not np.isfinite(positions).all():
        raise EpisodeError(f"a follower needs one or more [lon, lat, alt] positions, not {path!r}")
    return positions
