"""What a step earns."""

import numpy as np

from satnav_gym.jit import Record, compiled_in_place
from satnav_gym.task.route import length_m

REWARD_TYPES = ("route", "sparse", "goal_distance")
ROUTE, SPARSE, GOAL_DISTANCE = range(3)
DEFAULT_SUCCESS_BONUS = {"route": 2.5, "sparse": 1.0, "goal_distance": 2.5}


@compiled_in_place
def update_reward(flight: Record, route: np.ndarray, rules: Record) -> None:
    """The default follows the route, because on a loop the goal is nearest before the flight begins."""
    bonus = flight.success * rules.success_bonus
    if rules.reward_type == ROUTE:
        potential_m = flight.progress_m - flight.off_route_m
        if length_m(flight, route) > 0:
            bonus *= flight.progress_m / length_m(flight, route)
    else:
        potential_m = -flight.distance_to_goal
    shaping = rules.progress_scale * (potential_m - flight.potential_m) / rules.step_m - rules.step_penalty
    flight.reward = bonus if rules.reward_type == SPARSE else bonus + shaping
    flight.potential_m = potential_m
