"""The pose and instruction sensors. The third sensor, the camera, is the simulator's."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled_no_alloc
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError

DEFAULT_INSTRUCTION_BYTES = 2048


@compiled_no_alloc
def update_agent_pose(state: Record, pose: np.ndarray) -> None:
    """Metres ahead of and to the right of the start, then the sine and cosine of the turn since."""
    start, sensed = state.start, state.agent_pose
    east_m, north_m = geo.offset_m(start[0], start[1], pose[0], pose[1])
    sin, cos = math.sin(math.radians(start[3])), math.cos(math.radians(start[3]))
    turn = math.radians(pose[3] - start[3])
    sensed[0], sensed[1] = (east_m * sin + north_m * cos + 0.0, east_m * cos - north_m * sin + 0.0)  # never -0.0
    sensed[2], sensed[3] = math.sin(turn), math.cos(turn)


def instruction_length(episodes: Iterable[VLNEpisode], fixed: int | None) -> int:
    """How many bytes the instruction's array has. Text is never cut."""
    longest = max(episodes, key=VLNEpisode.instruction_bytes)
    needed = longest.instruction_bytes()
    if fixed is not None and fixed < needed:
        raise ConfigError(
            f"TASK.INSTRUCTION_LENGTH is {fixed}, but the instruction of {longest.episode_key} has {needed} bytes"
        )
    return fixed or max(needed, DEFAULT_INSTRUCTION_BYTES)


def encode_instruction(text: str, out: np.ndarray) -> None:
    out.data[:] = text.encode().ljust(len(out), b"\0")


def decode_instruction(array: Any) -> Any:
    """The string in an `instruction` observation, or a list of them for a batch.

    >>> decode_instruction([[71, 111, 0, 0], [195, 160, 33, 0]])
    ['Go', 'à!']
    """
    array = np.asarray(array).astype(np.uint8, copy=False)
    if array.ndim > 1:
        return [decode_instruction(row) for row in array]
    return array.tobytes().rstrip(b"\0").decode()
