"""The rules of the benchmark: sensors, measures, reward and the expert, each written once for a batch."""

from satnav_gym.task.mission import Mission
from satnav_gym.task.task import VLNTask

__all__ = ["Mission", "VLNTask"]
