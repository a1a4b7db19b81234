"""The records that the task and its compiled rules share. Code outside this package reads `BatchState`."""

from typing import NamedTuple

import numpy as np


class StepStatus(NamedTuple):
    """How one agent's episode stands after its last step."""

    elapsed_steps: int
    reward: float
    blocked: bool
    stop_called: bool
    max_steps_reached: bool
    is_success: bool
    is_active: bool
    blocked_moves: int  # in this episode so far


SCALAR_MEASURES = ("distance_to_goal", "success", "oracle_success", "spl", "path_length", "ndtw", "sdtw")
INFO_FLAGS = ("is_success", "episode_index", "elapsed_steps", "blocked", "stop_called", "max_steps_reached")

EPISODE_STATE = np.dtype(
    [
        *((name, "f8") for name in SCALAR_MEASURES),
        ("reward", "f8"),
        ("agent_pose", "f4", 4),
        # Fixed for an episode.
        ("episode_index", "i8"),
        ("start", "f8", 4),
        ("success_radius_m", "f8"),
        ("arrival_radius_m", "f8"),
        ("reference_length_m", "f8"),
        ("route_length_m", "f8"),
        ("route_points", "i8"),
        ("last_target", "i8"),  # the goal's row in the route's array
        ("route_samples", "i8"),  # zero while nDTW and SDTW are off
        # Changed by each step.
        ("elapsed_steps", "i8"),
        ("action", "i8"),
        ("blocked_moves", "i8"),
        ("progress_m", "f8"),
        ("off_route_m", "f8"),
        ("potential_m", "f8"),
        ("next_target", "i8"),
        ("expert_action", "i8"),
        ("left_expert_path", "?"),
        ("must_leave", "?"),
        ("blocked", "?"),
        ("is_success", "?"),
        ("stop_called", "?"),
        ("max_steps_reached", "?"),
        ("is_active", "?"),
    ],
    align=True,
)

RULES = np.dtype(
    [
        ("step_m", "f8"),
        ("turn_deg", "f8"),
        ("max_steps", "i8"),
        ("reward_type", "i8"),
        ("progress_scale", "f8"),
        ("step_penalty", "f8"),
        ("success_bonus", "f8"),
        ("progress_window_m", "f8"),
        ("is_allowed", "u1", 4),
    ],
    align=True,
)

PREVIOUS, GOAL, ORIGIN = range(3)
"""The three anchors: the positions from which the simulator measures each agent's distance after a step."""
