"""The benchmark's scores. They take the simulator's distances as numbers, so they work with any simulator."""

import numpy as np

from satnav_gym.jit import Record, compiled
from satnav_gym.task.state import GOAL, ORIGIN, PREVIOUS


@compiled
def update_measures(flight: Record, distances_m: np.ndarray) -> None:
    flight.distance_to_goal = distances_m[GOAL]
    flight.path_length += distances_m[PREVIOUS]
    if distances_m[ORIGIN] > 2 * flight.success_radius_m:
        flight.must_leave = False
    has_arrived = flight.distance_to_goal < flight.success_radius_m and not flight.must_leave
    flight.oracle_success = max(flight.oracle_success, 1.0 * has_arrived)
    flight.is_success = has_arrived and flight.stop_called
    flight.success = 1.0 * flight.is_success
    if flight.reference_length_m > 0:
        flight.spl = (
            flight.success * flight.reference_length_m / max(flight.reference_length_m, flight.path_length)
        )
    flight.sdtw = flight.success * flight.ndtw
