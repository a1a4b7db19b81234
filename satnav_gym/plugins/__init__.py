"""Measures, sensors and rewards for `TASK.PLUGINS`: the base classes for your own, and four that are ready to use."""

from satnav_gym.plugins.route import RouteCoverage, RouteProgress
from satnav_gym.plugins.seen_map import SeenMap
from satnav_gym.plugins.wrong_stop import WrongStopPenalty
from satnav_gym.task.batch_state import BatchState
from satnav_gym.task.plugin import Measure, Plugin, Reward, Sensor

__all__ = [
    "BatchState",
    "Measure",
    "Plugin",
    "Reward",
    "RouteCoverage",
    "RouteProgress",
    "SeenMap",
    "Sensor",
    "WrongStopPenalty",
]
