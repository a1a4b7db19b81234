"""Plug-ins as a researcher would write them. Each keeps state, and none has code for snapshots."""

import numpy as np
from gymnasium.spaces import Box

from satnav_gym.plugins import Measure, Reward, Sensor


class TurnCount(Measure):
    name, low, error_value, unit, higher_is_better = "turn_count", 0, 99, "turns", False

    def __init__(self):
        self.is_turn = np.array([False, False, True, True, False])  # a setting, even in a batch of five

    def setup(self, state):
        self.turns = np.zeros(state.num_envs)

    def reset(self, state, env_ids):
        self.turns[env_ids] = 0

    def update(self, state, active):
        self.turns += active & self.is_turn[state.action]
        return self.turns


class LastActions(Sensor):
    name = "last_actions"

    def __init__(self, count):
        self.count, self.space, self.history = count, Box(-1, 3, (count,), np.int64), {}

    def reset(self, state, env_ids):
        for env in env_ids:
            self.history[env] = [-1] * self.count

    def update(self, state, active):
        for env in np.flatnonzero(active):
            self.history[env].append(state.action[env])

    def observe(self, state):
        return [self.history.get(env, [-1] * self.count)[-self.count :] for env in range(state.num_envs)]


class TurnCost(Reward):
    def __init__(self, cost):
        self.cost = cost

    def __call__(self, state, default):
        return default - self.cost * state.measures["turn_count"]


OUTSIDE = {
    "cost": {"_target_": "tests.support.plugins.TurnCost", "cost": 0.5},
    "turns": {"_target_": "tests.support.plugins.TurnCount"},
    "actions": {"_target_": "tests.support.plugins.LastActions", "count": 3},
}
SHIPPED = {
    "coverage": "satnav_gym.plugins.RouteCoverage",
    "progress": "satnav_gym.plugins.RouteProgress",
    "seen": {"_target_": "satnav_gym.plugins.SeenMap", "size": 24},
    "stop": "satnav_gym.plugins.WrongStopPenalty",
}
