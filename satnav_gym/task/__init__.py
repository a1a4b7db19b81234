"""The rules of the benchmark: sensors, measures, reward and the expert, each written once for a batch."""

from satnav_gym.task.episode_setup import EpisodeSetup
from satnav_gym.task.factory import make_task
from satnav_gym.task.specs import BUILT_IN_MEASURES, MeasureSpec, measure_specs
from satnav_gym.task.state import StepStatus
from satnav_gym.task.task import VLNTask

__all__ = ["BUILT_IN_MEASURES", "EpisodeSetup", "MeasureSpec", "StepStatus", "VLNTask", "make_task", "measure_specs"]
