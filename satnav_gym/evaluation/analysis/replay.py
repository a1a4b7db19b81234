"""Taking a record's actions through the task again, and checking that they lead where the record says."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from satnav_gym import geo
from satnav_gym.actions import ACTION_NAMES
from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, EvaluatedRun, pose_of
from satnav_gym.evaluation.results import Outcome, read_trace
from satnav_gym.evaluation.summary import describe_measure, recorded_value
from satnav_gym.task.runner import EpisodeRunner, StepRecord

_EXACT = 1e-4  # in metres, degrees or score: far above what another processor's arithmetic changes
_ORIGINAL_DRIFT_M, _ORIGINAL_DRIFT_PER_M = 3.0, 0.03  # the original SatNav's rounding adds up along a flight


class Replay(NamedTuple):
    """A flight rebuilt from its record.

    Attributes:
        steps: The start, and the result of each action.
        trace: The record's `action_trace`.
        recorded_end: The last pose that the record gives, float64 (4,), if it gives one.
        warning: Why this may not be the recorded flight, or None if it is.
        is_faithful: Whether it is near enough to the recorded flight to be drawn as that flight.
    """

    steps: list[StepRecord]
    trace: list[dict[str, Any]]
    recorded_end: np.ndarray | None
    warning: str | None
    is_faithful: bool


def runner_for(run: EvaluatedRun) -> EpisodeRunner:
    """A runner with the run's settings. Where the folder does not store a limit, it has none. Close it after use."""
    config = run.config
    if not (run.stored and run.stored.provenance):
        config = replace(config, task=replace(config.task, possible_actions=ACTION_NAMES))
    if not run.has_settings:
        config = replace(config, environment=replace(config.environment, max_episode_steps=2**31 - 1))
    return EpisodeRunner(config, run.dataset.scenes_dir if run.dataset else None, all_measures=True)


def replay(runner: EpisodeRunner, run: EvaluatedRun, evaluated: EvaluatedEpisode) -> Replay:
    """Rebuild the flight of an episode that the dataset has. Nothing is rendered."""
    assert evaluated.episode is not None
    outcome, trace, seed = evaluated.outcome, read_trace(evaluated.outcome), run.start_seed(evaluated)
    end = pose_of(outcome.final_agent_state) if outcome.final_agent_state else None
    if len(trace) < (outcome.steps_taken or 0):
        warning = "The run kept no actions (capture_action_trace=false), so only the start and the end are known."
        return Replay([runner.reset(evaluated.episode, seed)], [], end, warning, is_faithful=False)

    steps = runner.replay(evaluated.episode, (step.get("action") for step in trace), seed)
    if end is None:
        warning = "The record has no final position, so the replay could not be checked."
        return Replay(steps, trace, None, None if run.has_settings or not trace else warning, is_faithful=True)
    if not (difference := _difference(steps[-1], outcome, end)):
        return Replay(steps, trace, end, None, is_faithful=True)

    drift_m, turn_deg = _offset(steps[-1].pose, end)
    allowed_m = _ORIGINAL_DRIFT_M + _ORIGINAL_DRIFT_PER_M * steps[-1].measures["path_length"]
    if run.stored is None and drift_m < allowed_m and turn_deg < 0.1:
        warning = f"The replay {difference}. The original SatNav rounds positions, so a small difference is expected."
        return Replay(steps, trace, end, warning, is_faithful=True)
    needed = "scenes and simulator" if run.has_settings else "SIMULATOR and TASK settings"
    remedy = f"Give the {needed} that it ran with."
    if run.stored is None and any(step.blocked for step in steps):
        remedy = "The original SatNav lets a drone fly nearer to a scene's edge."
    warning = f"The actions do not give the recorded flight: the replay {difference}. {remedy}"
    return Replay(steps, trace, end, warning, is_faithful=False)


def _offset(pose: np.ndarray, end: np.ndarray) -> tuple[float, float]:
    return geo.distance_m(pose, end), abs(geo.wrap_turn(pose[3] - end[3]))


def _difference(last: StepRecord, outcome: Outcome, end: np.ndarray) -> str | None:
    drift_m, turn_deg = _offset(last.pose, end)
    if drift_m > _EXACT:
        return f"ends {max(drift_m, 0.01):,.2f} m from the recorded position"
    if turn_deg > _EXACT:
        return f"ends {turn_deg:.3g}° off the recorded heading"
    for name, value in last.measures.items():
        recorded = recorded_value(outcome, name)
        if recorded is not None and not math.isclose(value, recorded, abs_tol=_EXACT):
            return f"has {describe_measure(name).label} {value:g}, and the record {recorded:g}"
    return None
