"""The rules of the benchmark: sensors, measures, reward and the expert, each written once for a batch."""

from satnav_gym.task.episode_setup import EpisodeSetup
from satnav_gym.task.task import VLNTask

__all__ = ["EpisodeSetup", "VLNTask"]
