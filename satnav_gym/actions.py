"""The four actions, in every form that callers give them."""

import operator
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np

from satnav_gym.errors import ActionError

STOP, MOVE_FORWARD, TURN_LEFT, TURN_RIGHT = range(4)
IDLE = -1
"""In a batch, an agent that sits this step out."""


class Action(StrEnum):
    """Each member equals its name as a string."""

    STOP = "STOP"
    MOVE_FORWARD = "MOVE_FORWARD"
    TURN_LEFT = "TURN_LEFT"
    TURN_RIGHT = "TURN_RIGHT"


ACTION_NAMES = tuple(action.value for action in Action)


def action_id(action: Any) -> int:
    """The number of an action given as a number, a name, or `{"action": ...}`.

    >>> action_id({"action": "TURN_LEFT"})
    2
    """
    if type(action) is int and 0 <= action < len(ACTION_NAMES):
        return action
    if isinstance(action, str):
        if action in ACTION_NAMES:
            return ACTION_NAMES.index(action)
    elif hasattr(action, "__index__") and not isinstance(action, bool):
        try:
            if 0 <= (number := operator.index(action)) < len(ACTION_NAMES):
                return number
        except TypeError:  # an array of several actions, or of floats
            pass
    elif isinstance(action, Mapping) and "action" in action:
        return action_id(action["action"])
    raise ActionError(
        f"{action!r} is not an action: give an integer from 0 to 3, one of {', '.join(ACTION_NAMES)}, "
        'or {"action": either}'
    )


def action_ids(actions: Any, count: int) -> np.ndarray:
    """A batch of actions as a new int64 array."""
    array = np.asarray(actions, object if isinstance(actions, (list, tuple)) else None)
    if array.shape != (count,):
        raise ActionError(f"expected {count} actions, one for each env, not an array of shape {array.shape}")
    # Two bits hold an action, and a negative number has higher ones set.
    if array.dtype.kind in "iu" and not np.count_nonzero(array >> 2):
        return array.astype(np.int64)
    ids = np.empty(count, np.int64)
    for env, action in enumerate(array.tolist()):
        try:
            ids[env] = action_id(action)
        except ActionError as error:
            raise ActionError(f"env {env}: {error}") from None
    return ids
