"""Flying a record's actions again, and checking that they lead where the record says."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from satnav_gym import geo
from satnav_gym.actions import ACTION_NAMES
from satnav_gym.evaluation.results import Outcome, read_trace
from satnav_gym.evaluation.summary import recorded_value
from satnav_gym.viz.labels import measure_label
from satnav_gym.viz.pilot import Moment, Pilot
from satnav_gym.viz.runs import EvaluatedRun, Flown, pose_of

_EXACT = 1e-4  # in metres, degrees or score: far above what another processor's arithmetic changes
_REFERENCE_DRIFT_M, _REFERENCE_DRIFT_PER_M = 3.0, 0.03  # its rounding can add up along a flight


class Replay(NamedTuple):
    moments: list[Moment]
    trace: list[dict[str, Any]]
    recorded_end: np.ndarray | None
    caution: str | None
    """Absent only if the replay is known to be the recorded flight."""
    is_fit_to_draw: bool


def pilot_for(run: EvaluatedRun) -> Pilot:
    """Whatever actions the run took were allowed, and it took no more than its own limit."""
    config = replace(run.config, task=replace(run.config.task, possible_actions=ACTION_NAMES))
    if not run.has_settings:
        config = replace(config, environment=replace(config.environment, max_episode_steps=2**31 - 1))
    return Pilot(config, run.dataset.scenes_dir if run.dataset else None)


def replay(pilot: Pilot, run: EvaluatedRun, flown: Flown) -> Replay:
    assert flown.episode is not None
    outcome, trace = flown.outcome, read_trace(flown.outcome)
    end = pose_of(outcome.final_agent_state) if outcome.final_agent_state else None
    if len(trace) < (outcome.steps_taken or 0):
        caution = "The run kept no actions (capture_action_trace=false), so only the start and the end are known."
        return Replay([pilot.begin(flown.episode)], [], end, caution, is_fit_to_draw=False)

    moments = pilot.fly(flown.episode, (step.get("action") for step in trace))
    if end is None:
        caution = "The record has no final position, so the replay could not be checked."
        return Replay(moments, trace, None, None if run.has_settings or not trace else caution, is_fit_to_draw=True)
    if not (difference := _difference(moments[-1], outcome, end)):
        return Replay(moments, trace, end, None, is_fit_to_draw=True)

    drift_m, turn_deg = _offset(moments[-1].pose, end)
    allowed_m = _REFERENCE_DRIFT_M + _REFERENCE_DRIFT_PER_M * moments[-1].measures["path_length"]
    if run.is_the_references and drift_m < allowed_m and turn_deg < 0.1:
        caution = f"The replay {difference}. The reference rounds positions, so small differences are to be expected."
        return Replay(moments, trace, end, caution, is_fit_to_draw=True)
    advice = (
        f"Give the {'scenes and simulator' if run.has_settings else 'SIMULATOR and TASK settings'} that it ran with."
    )
    if run.is_the_references and any(moment.blocked for moment in moments):
        advice = "The reference lets a drone fly nearer to a scene's edge."
    caution = f"The actions do not give the recorded flight: the replay {difference}. {advice}"
    return Replay(moments, trace, end, caution, is_fit_to_draw=False)


def _offset(pose: np.ndarray, end: np.ndarray) -> tuple[float, float]:
    return geo.distance_m(pose, end), abs(geo.wrap_turn(pose[3] - end[3]))


def _difference(last: Moment, outcome: Outcome, end: np.ndarray) -> str | None:
    drift_m, turn_deg = _offset(last.pose, end)
    if drift_m > _EXACT:
        return f"ends {max(drift_m, 0.01):,.2f} m from the recorded position"
    if turn_deg > _EXACT:
        return f"ends {turn_deg:.3g}° off the recorded heading"
    for name, value in last.measures.items():
        recorded = recorded_value(outcome, name) if outcome.status == "ok" else None
        if recorded is not None and not math.isclose(value, recorded, abs_tol=_EXACT):
            return f"has {measure_label(name)} {value:g}, and the record {recorded:g}"
    return None
