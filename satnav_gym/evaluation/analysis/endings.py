"""How an episode ended: in success, or in which kind of failure."""

from enum import Enum

from satnav_gym.evaluation.results import Outcome
from satnav_gym.evaluation.summary import recorded_value


class Ending(Enum):
    """The ways in which an episode can end.

    Attributes:
        label: The name that people read.
        meaning: One sentence that explains it.
    """

    SUCCESS = "Success", "It stopped within the success radius."
    NEVER_ARRIVED = "Never arrived", "It stopped without ever reaching the goal."
    DID_NOT_STOP = "Arrived and did not stop there", "It reached the goal, flew on, and stopped elsewhere."
    NEVER_LEFT = "Never left the start", "It did not move or, on a loop, never got two success radii from the start."
    OUT_OF_STEPS = "Ran out of steps", "It reached the step limit without stopping."
    UNPARSED_REPLY = "Unparsed reply", "The model's reply could not be read as actions, and no retries were left."
    GAVE_UP = "Gave up", "The policy ended the episode without STOP."
    ERROR = "Error", "The policy or the environment raised an error."
    UNKNOWN = "Not measured", "The run's measures do not say whether it arrived."

    def __init__(self, label: str, meaning: str) -> None:
        self.label, self.meaning = label, meaning


_WITHOUT_STOP = {"max_steps": Ending.OUT_OF_STEPS, "unparsed_reply": Ending.UNPARSED_REPLY}


def ending_of(outcome: Outcome, radius_m: float) -> Ending:
    """Classify an episode from its measures alone, so that a live flight and a stored record get the same answer."""
    if outcome.status != "ok":
        return Ending.ERROR
    success, has_arrived = recorded_value(outcome, "success"), recorded_value(outcome, "oracle_success")
    if success:
        return Ending.SUCCESS
    if outcome.terminated_by not in (None, "stop"):
        return _WITHOUT_STOP.get(str(outcome.terminated_by), Ending.GAVE_UP)
    if success is None:
        return Ending.UNKNOWN
    if has_arrived:
        return Ending.DID_NOT_STOP
    if _never_left(outcome, radius_m):
        return Ending.NEVER_LEFT
    return Ending.UNKNOWN if has_arrived is None else Ending.NEVER_ARRIVED


def _never_left(outcome: Outcome, radius_m: float) -> bool:
    path_m, to_goal_m = recorded_value(outcome, "path_length"), recorded_value(outcome, "distance_to_goal")
    if path_m == 0:
        return True
    first_to_goal_m = (outcome.initial_metrics or {}).get("distance_to_goal")
    if first_to_goal_m is None or not first_to_goal_m < radius_m:
        return False
    # On a loop, a stop at the goal fails for no other reason, and a short flight cannot have left.
    return (to_goal_m is not None and to_goal_m < radius_m) or (path_m is not None and path_m <= 2 * radius_m)
