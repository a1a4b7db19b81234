"""The four actions, in every form that callers give them.

`policy=process` also loads this file in Python 3.9, where only NumPy is installed.
"""

import operator
from collections.abc import Mapping
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from satnav_gym.errors import ActionError

STOP, MOVE_FORWARD, TURN_LEFT, TURN_RIGHT = range(4)
IDLE = -1
"""In a batch, the action of an agent that does nothing in this step."""


class Action(str, Enum):
    """`STOP`, `MOVE_FORWARD`, `TURN_LEFT` or `TURN_RIGHT`. Each member equals its name as a string, and prints as it.

    >>> Action.TURN_LEFT == "TURN_LEFT", Action.get_action_index(Action.TURN_LEFT)
    (True, 2)
    """

    STOP = "STOP"
    MOVE_FORWARD = "MOVE_FORWARD"
    TURN_LEFT = "TURN_LEFT"
    TURN_RIGHT = "TURN_RIGHT"

    ALL_ACTIONS: ClassVar[list[str]]
    """The four names, in the order of their ids."""

    __str__ = str.__str__
    __format__ = str.__format__  # type: ignore[assignment]

    @classmethod
    def is_valid_action(cls, action: Any) -> bool:
        """Whether `action` is one of the four names. Letter case matters."""
        return isinstance(action, str) and action in ACTION_NAMES

    @classmethod
    def get_action_index(cls, action: str) -> int:
        """The id of an action, from 0 to 3.

        Raises:
            ActionError: `action` is not an action. This is a `ValueError`.
        """
        return action_id(action)

    @classmethod
    def get_action_from_index(cls, index: int) -> str:
        """The name of the action with this id.

        Raises:
            IndexError: `index` is not from 0 to 3.
        """
        if not 0 <= index < len(ACTION_NAMES):
            raise IndexError(f"there is no action with the id {index}; the ids are 0 to 3")
        return ACTION_NAMES[index]


ACTION_NAMES = tuple(action.value for action in Action)
Action.ALL_ACTIONS = list(ACTION_NAMES)  # set here, since in the class it would become a fifth member


def action_id(action: Any) -> int:
    """The id of an action that is given as an id, a name, or `{"action": ...}`.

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
    """The ids of a batch of `count` actions, as a new int64 array of shape (count,)."""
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
