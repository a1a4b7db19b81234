"""The benchmark's scores. They take the simulator's distances as numbers, so they work with any simulator."""

import numpy as np

from satnav_gym._runtime.compiling import Record, compiled, compiled_no_alloc
from satnav_gym.task.state import GOAL, ORIGIN, PREVIOUS


@compiled
def start_measures(state: Record, origin_to_goal_m: float, to_goal_m: float, route_m: float, farthest_m: float) -> None:
    """An episode that starts at its goal must leave and return, unless a start partway along has already left."""
    state.must_leave = origin_to_goal_m < state.success_radius_m and not _is_away(state, farthest_m)
    state.reference_length_m = route_m if route_m > 0 else to_goal_m


@compiled
def _is_away(state: Record, from_origin_m: float) -> bool:
    return from_origin_m > 2 * state.success_radius_m


@compiled_no_alloc
def update_measures(state: Record, distances_m: np.ndarray) -> None:
    state.distance_to_goal = distances_m[GOAL]
    state.path_length += distances_m[PREVIOUS]
    if _is_away(state, distances_m[ORIGIN]):
        state.must_leave = False
    has_arrived = state.distance_to_goal < state.success_radius_m and not state.must_leave
    state.oracle_success = max(state.oracle_success, 1.0 * has_arrived)
    state.is_success = has_arrived and state.stop_called
    state.success = 1.0 * state.is_success
    if state.reference_length_m > 0:
        state.spl = state.success * state.reference_length_m / max(state.reference_length_m, state.path_length)
    state.sdtw = state.success * state.ndtw
