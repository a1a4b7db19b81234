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
def ahead_and_right_m(start: np.ndarray, lon: float, lat: float) -> tuple[float, float]:
    """How far a position lies ahead of and to the right of a starting pose."""
    east_m, north_m = geo.offset_m(start[0], start[1], lon, lat)
    sin, cos = math.sin(math.radians(start[3])), math.cos(math.radians(start[3]))
    return east_m * sin + north_m * cos + 0.0, east_m * cos - north_m * sin + 0.0  # adding 0.0 turns -0.0 into 0.0


@compiled_no_alloc
def update_agent_pose(state: Record, pose: np.ndarray) -> None:
    """Metres ahead of and to the right of the start, then the sine and cosine of the turn since the start."""
    sensed, turn = state.agent_pose, math.radians(pose[3] - state.start[3])
    sensed[0], sensed[1] = ahead_and_right_m(state.start, pose[0], pose[1])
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
    """Turn an `instruction` observation back into text.

    Args:
        array: UTF-8 bytes padded with zeros, of shape (L,), or (N, L) for a batch.

    Returns:
        A string, or a list of strings for a batch.

    >>> decode_instruction([[71, 111, 0, 0], [195, 160, 33, 0]])
    ['Go', 'à!']
    """
    array = np.asarray(array).astype(np.uint8, copy=False)
    if array.ndim > 1:
        return [decode_instruction(row) for row in array]
    return array.tobytes().rstrip(b"\0").decode()
