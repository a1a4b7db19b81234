"""The benchmark's scores. They take the simulator's distances as numbers, so they work with any simulator."""

import numpy as np

from satnav_gym.jit import Record, compiled, compiled_in_place
from satnav_gym.task.state import GOAL, ORIGIN, PREVIOUS


@compiled
def start_measures(
    flight: Record, origin_to_goal_m: float, to_goal_m: float, route_m: float, farthest_m: float
) -> None:
    """An episode that begins at its goal must leave and return. A skipped part of it may have left already."""
    flight.must_leave = origin_to_goal_m < flight.success_radius_m and not _is_away(flight, farthest_m)
    flight.reference_length_m = route_m if route_m > 0 else to_goal_m


@compiled
def _is_away(flight: Record, from_origin_m: float) -> bool:
    return from_origin_m > 2 * flight.success_radius_m


@compiled_in_place
def update_measures(flight: Record, distances_m: np.ndarray) -> None:
    flight.distance_to_goal = distances_m[GOAL]
    flight.path_length += distances_m[PREVIOUS]
    if _is_away(flight, distances_m[ORIGIN]):
        flight.must_leave = False
    has_arrived = flight.distance_to_goal < flight.success_radius_m and not flight.must_leave
    flight.oracle_success = max(flight.oracle_success, 1.0 * has_arrived)
    flight.is_success = has_arrived and flight.stop_called
    flight.success = 1.0 * flight.is_success
    if flight.reference_length_m > 0:
        flight.spl = flight.success * flight.reference_length_m / max(flight.reference_length_m, flight.path_length)
    flight.sdtw = flight.success * flight.ndtw
