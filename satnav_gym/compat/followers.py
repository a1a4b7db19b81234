"""The original SatNav's two path followers. Both are the expert, for code that holds only a simulator."""

from collections.abc import Sequence

import numpy as np

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.errors import EpisodeError, LifecycleError
from satnav_gym.sim.simulator import Position, Simulator
from satnav_gym.task.follower import RouteFollower


class ReferencePathFollower:
    """Chooses the actions that follow a reference path to its end, and then STOP.

    Args:
        goal_radius: How near, in metres, the agent must come to a point before it heads for the next.
        turn_angle: The simulator's turn, in degrees.
    """

    def __init__(self, goal_radius: float = 3, turn_angle: float = 15) -> None:
        self.goal_radius, self.turn_angle = goal_radius, turn_angle
        self._follower, self._point_count = RouteFollower(), 0

    def reset(self, reference_path: Sequence[Position]) -> None:
        """Begin a path.

        Args:
            reference_path: `[lon, lat, alt]` positions. The first is the start.

        Raises:
            EpisodeError: The path is empty, or holds something that is not a position.
        """
        positions = _positions(reference_path)
        self._follower, self._point_count = RouteFollower(), len(positions)
        self._follower.set_route(positions)

    def get_next_action(self, simulator: Simulator) -> str:
        """Choose an action. The caller takes it.

        Args:
            simulator: Gives the agent's pose.

        Returns:
            The action's name.

        Raises:
            LifecycleError: `reset` has not been called. This is a `RuntimeError`.
        """
        if not self._point_count:
            raise LifecycleError("the follower has no path; call reset(reference_path) first")
        return ACTION_NAMES[self._follower.action(_pose(simulator), self.goal_radius, self.turn_angle)]

    def get_current_waypoint_index(self) -> int:
        """The index in the path of the point that the agent is heading for; the path's length once it has arrived."""
        return self._follower.target_index

    def get_progress(self) -> float:
        """The current waypoint's index as a share of the last point's index, from 0 to 1."""
        return min(self._follower.target_index / (self._point_count - 1), 1.0) if self._point_count > 1 else 0.0


class SatNavPathFollower:
    """Chooses the actions that lead straight to a goal, and STOP on arrival.

    Args:
        goal_radius: How near, in metres, the agent must come to the goal.
        turn_angle: The simulator's turn, in degrees.
        return_action_string: Whether actions are returned as names, or else as ids.
    """

    def __init__(self, goal_radius: float = 3, turn_angle: float = 15, return_action_string: bool = True) -> None:
        self.goal_radius, self.turn_angle, self.return_action_string = goal_radius, turn_angle, return_action_string
        self._follower = RouteFollower()

    def reset(self) -> None:
        """Forget the agent's last action. Call this at the start of each episode."""
        self._follower = RouteFollower()

    def get_next_action(self, goal_position: Position, simulator: Simulator) -> str | int:
        """Choose an action. The caller takes it.

        Args:
            goal_position: `[lon, lat, alt]`. It may change from one call to the next.
            simulator: Gives the agent's pose.

        Returns:
            The action's name, or its id.

        Raises:
            EpisodeError: `goal_position` is not a position.
        """
        self._follower.set_route(_positions([goal_position]))
        action = self._follower.action(_pose(simulator), self.goal_radius, self.turn_angle)
        return ACTION_NAMES[action] if self.return_action_string else action


def _pose(simulator: Simulator) -> np.ndarray:
    state = simulator.get_agent_state()
    return np.array((*state.position, state.rotation), np.float64)


def _positions(path: Sequence[Position]) -> np.ndarray:
    positions = np.array(path, np.float64)
    if positions.shape[1:] != (3,) or not len(positions) or not np.isfinite(positions).all():
        raise EpisodeError(f"a follower needs one or more [lon, lat, alt] positions, not {path!r}")
    return positions
