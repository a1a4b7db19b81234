"""Reading finished runs: why episodes failed, how runs compare, and replays of their flights. Nothing here draws."""

from satnav_gym.evaluation.analysis.endings import Ending
from satnav_gym.evaluation.analysis.geojson import write_flights
from satnav_gym.evaluation.analysis.opening import open_runs
from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, EvaluatedRun

__all__ = ["Ending", "EvaluatedEpisode", "EvaluatedRun", "open_runs", "write_flights"]
