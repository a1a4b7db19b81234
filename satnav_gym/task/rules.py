"""A config as the record of constants that the compiled rules read."""

import numpy as np

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.config import Config
from satnav_gym.task.reward import DEFAULT_SUCCESS_BONUS, REWARD_TYPES
from satnav_gym.task.state import RULES


def rules_of(config: Config) -> np.ndarray:
    simulator, reward = config.simulator, config.task.reward
    rules = np.zeros(1, RULES)
    rules["step_m"], rules["turn_deg"] = simulator.forward_step_size, simulator.turn_angle
    rules["max_steps"] = config.environment.max_episode_steps
    rules["is_allowed"] = [name in config.task.possible_actions for name in ACTION_NAMES]
    rules["reward_type"] = REWARD_TYPES.index(reward.type)
    rules["progress_scale"], rules["step_penalty"] = reward.progress_scale, reward.step_penalty
    bonus = reward.success_bonus
    rules["success_bonus"] = DEFAULT_SUCCESS_BONUS[reward.type] if bonus is None else bonus
    rules["progress_window_m"] = reward.progress_window_steps * simulator.forward_step_size
    return rules
