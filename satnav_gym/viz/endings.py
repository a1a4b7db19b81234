"""How an episode ended: in success, or in which kind of failure."""

from enum import Enum

from satnav_gym.evaluation.results import Outcome
from satnav_gym.evaluation.summary import recorded_value


class Ending(Enum):
    """Each member has a label and a meaning."""

    SUCCESS = "Success", "It stopped within the success radius."
    NEVER_ARRIVED = "Never arrived", "It stopped without ever reaching the goal."
    DID_NOT_STOP = "Arrived and did not stop there", "It reached the goal, flew on, and stopped elsewhere."
    NEVER_LEFT = "Never left the start", "It did not move or, on a loop, never got two success radii from the start."
    OUT_OF_STEPS = "Ran out of steps", "It reached the step limit without stopping."
    ERROR = "Error", "The policy or the environment raised an error."
    UNKNOWN = "Not measured", "The run's measures do not say whether it arrived."

    def __init__(self, label: str, meaning: str) -> None:
        self.label, self.meaning = label, meaning


def ending_of(outcome: Outcome, radius_m: float) -> Ending:
    """Reads the task's measures, so that a live flight and a stored record are judged alike."""
    if outcome.status != "ok":
        return Ending.ERROR
    success, has_arrived = recorded_value(outcome, "success"), recorded_value(outcome, "oracle_success")
    if success:
        return Ending.SUCCESS
    if outcome.terminated_by == "max_steps":
        return Ending.OUT_OF_STEPS
    if success is None:
        return Ending.UNKNOWN
    if has_arrived:
        return Ending.DID_NOT_STOP
    if _never_left(outcome, radius_m):
        return Ending.NEVER_LEFT
    return Ending.UNKNOWN if has_arrived is None else Ending.NEVER_ARRIVED


def _never_left(outcome: Outcome, radius_m: float) -> bool:
    flown_m, to_goal_m = recorded_value(outcome, "path_length"), recorded_value(outcome, "distance_to_goal")
    if flown_m == 0:
        return True
    first_to_goal_m = (outcome.initial_metrics or {}).get("distance_to_goal")
    if first_to_goal_m is None or not first_to_goal_m < radius_m:
        return False
    # On a loop, a stop at the goal fails for no other reason, and a short flight cannot have left.
    return (to_goal_m is not None and to_goal_m < radius_m) or (flown_m is not None and flown_m <= 2 * radius_m)
