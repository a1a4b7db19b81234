"""The observation spaces."""

import itertools
import multiprocessing
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.task.sensors import decode_instruction, encode_instruction, instruction_length


def observation_space(config: Config, episodes: Sequence[VLNEpisode], text: bool) -> spaces.Dict:
    sensor, length = config.simulator.rgb_sensor, instruction_length(episodes, config.task.instruction_length)
    # With a tenth to spare, for the error of measuring a long flight at one latitude.
    range_m = 1.1 * config.environment.max_episode_steps * config.simulator.forward_step_size
    pose_limit = np.array([range_m, range_m, 1, 1], np.float32)
    instruction: spaces.Space = spaces.Box(0, 255, (length,), np.uint8)
    if text:
        instruction = spaces.Dict(text=InstructionText(length, map(VLNEpisode.non_ascii_characters, episodes)))
    return spaces.Dict(
        {
            "agent_pose": spaces.Box(-pose_limit, pose_limit, dtype=np.float32),
            "instruction": instruction,
            "rgb": spaces.Box(0, 255, (sensor.height, sensor.width, 3), np.uint8),
        }
    )


class InstructionText(spaces.Text):
    """Text that survives `AsyncVectorEnv`, whose shared memory gives a plain `Text` the wrong strings."""

    def __init__(self, max_bytes: int, texts: Iterable[str]) -> None:
        characters = set(map(chr, range(1, 128))).union(itertools.chain.from_iterable(texts))
        super().__init__(max_bytes, min_length=0, charset="".join(sorted(characters)))

    def __repr__(self) -> str:
        return f"InstructionText({self.max_length})"


class _SharedTexts(Sequence[str]):
    """`AsyncVectorEnv` reads its memory once, expecting a live view, and hands out deep copies of that."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return decode_instruction(self._rows[index])

    def __deepcopy__(self, memo: dict[int, Any]) -> tuple[str, ...]:
        return tuple(self)


def _rows(space: InstructionText, shared_memory: Any) -> np.ndarray:
    return np.frombuffer(shared_memory.get_obj(), np.uint8).reshape(-1, space.max_length)


@create_shared_memory.register
def _create(space: InstructionText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return ctx.Array("B", n * space.max_length)


@read_from_shared_memory.register
def _read(space: InstructionText, shared_memory: Any, n: int = 1) -> Any:
    return _SharedTexts(_rows(space, shared_memory))


@write_to_shared_memory.register
def _write(space: InstructionText, index: int, value: str, shared_memory: Any) -> None:
    encode_instruction(value, _rows(space, shared_memory)[index])
