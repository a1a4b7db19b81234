"""The built-in rewards."""

import numpy as np

from satnav_gym._runtime.compiling import Record, compiled_no_alloc
from satnav_gym.task.route import length_m

REWARD_TYPES = ("route", "sparse", "goal_distance")
ROUTE, SPARSE, GOAL_DISTANCE = range(3)
DEFAULT_SUCCESS_BONUS = {"route": 2.5, "sparse": 1.0, "goal_distance": 2.5}


@compiled_no_alloc
def update_reward(state: Record, route: np.ndarray, rules: Record) -> None:
    """The default rewards progress along the route, because a loop starts at its goal."""
    bonus = state.success * rules.success_bonus
    if rules.reward_type == ROUTE:
        potential_m = state.progress_m - state.off_route_m
        if length_m(state, route) > 0:
            bonus *= state.progress_m / length_m(state, route)
    else:
        potential_m = -state.distance_to_goal
    shaping = rules.progress_scale * (potential_m - state.potential_m) / rules.step_m - rules.step_penalty
    state.reward = bonus if rules.reward_type == SPARSE else bonus + shaping
    state.potential_m = potential_m
