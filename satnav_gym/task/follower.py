"""The expert for one agent outside any task, for code that knows only the agent's pose."""

import numpy as np

from satnav_gym import geo
from satnav_gym.actions import IDLE, MOVE_FORWARD, TURN_LEFT, TURN_RIGHT
from satnav_gym.config import schema
from satnav_gym.task.expert import update_expert_action
from satnav_gym.task.route import lay_out, track_progress
from satnav_gym.task.state import EPISODE_STATE


class RouteFollower:
    """Chooses the expert's actions along a route. It infers each action that was taken from the change of pose."""

    def __init__(self) -> None:
        self._pose = np.zeros(0)
        self._last_action, self._step_m = IDLE, schema.Simulator().forward_step_size
        self._state, self._route = np.zeros(1, EPISODE_STATE)[0], np.zeros((0, 3))
        self._is_route_new = True

    def set_route(self, positions: np.ndarray) -> None:
        """Follow these positions, float64 (P, 3). Of two or more, the first is the start and is not a target."""
        self._state, self._route = np.zeros(1, EPISODE_STATE)[0], np.zeros((len(positions) + 1, 3))
        lay_out(self._state, positions, positions[-1], self._route)
        self._state["next_target"], self._is_route_new = min(1, len(positions) - 1), True

    @property
    def target_index(self) -> int:
        """The index of the position that the agent is heading for; P once it has reached the last."""
        return int(self._state["next_target"])

    def action(self, pose: np.ndarray, arrival_radius_m: float, turn_deg: float) -> int:
        """The id of the expert's action at a pose, float64 `[lon, lat, alt, heading]`. Asking again changes nothing."""
        state = self._state
        if self._note_pose(pose) or self._is_route_new:
            if not self._is_route_new:
                state["left_expert_path"] |= self._last_action != state["expert_action"]
            self._is_route_new = False
            track_progress(state, pose, self._route, schema.Reward().progress_window_steps * self._step_m)
            state["arrival_radius_m"], state["success_radius_m"] = arrival_radius_m, np.inf
            update_expert_action(state, pose, self._route, self._last_action, self._step_m, float(turn_deg))
        return int(state["expert_action"])

    def _note_pose(self, pose: np.ndarray) -> bool:
        """Infer the last action, and return whether the agent has moved or turned."""
        before, self._pose = self._pose, pose
        if not len(before):
            return False
        if moved_m := geo.distance_m(before, pose):
            self._last_action, self._step_m = MOVE_FORWARD, moved_m
        elif turn_deg := geo.wrap_turn(pose[3] - before[3]):
            self._last_action = TURN_RIGHT if turn_deg > 0 else TURN_LEFT
        return bool(moved_m or turn_deg)
