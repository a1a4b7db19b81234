"""The expert, which flies from one point of the reference path to the next."""

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled, compiled_no_alloc
from satnav_gym.actions import MOVE_FORWARD, STOP, TURN_LEFT, TURN_RIGHT
from satnav_gym.task.route import ARC, LAT, LON


@compiled_no_alloc
def update_expert_action(
    state: Record, pose: np.ndarray, route: np.ndarray, last_action: int, step_m: float, turn_deg: float
) -> None:
    """Drop the targets that are behind the agent, and choose the action toward the next."""
    reach_m = state.arrival_radius_m
    if state.left_expert_path:
        # Skip route points that the agent has passed, but never the goal.
        state.next_target = min(state.next_target, state.last_target)
        while state.next_target < state.last_target and route[state.next_target, ARC] < state.progress_m:
            state.next_target += 1
        # Off the expert's own path, the agent could step back and forth over a target and never reach it.
        reach_m = max(reach_m, min(0.6 * step_m, 0.99 * state.success_radius_m))

    state.expert_action = STOP
    while state.next_target <= state.last_target:
        lon, lat = route[state.next_target, LON], route[state.next_target, LAT]
        distance_m = geo.ground_distance_m(pose[0], pose[1], lon, lat)
        if distance_m > reach_m:
            tolerance_deg = turn_deg if distance_m <= 2 * state.arrival_radius_m else turn_deg / 2
            if last_action == MOVE_FORWARD:  # so that a straight flight does not zigzag
                tolerance_deg *= 1.5
            state.expert_action = _steer(geo.bearing_deg(pose[0], pose[1], lon, lat) - pose[3], tolerance_deg)
            return
        state.next_target += 1


@compiled
def _steer(error_deg: float, tolerance_deg: float) -> int:
    error_deg = geo.wrap_turn(error_deg)
    if abs(error_deg) <= tolerance_deg:
        return MOVE_FORWARD
    return TURN_RIGHT if error_deg > 0 else TURN_LEFT
