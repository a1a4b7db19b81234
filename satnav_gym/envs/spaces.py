"""The observation spaces."""

import contextlib
import copy
import itertools
import multiprocessing
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import NotNavigableError
from satnav_gym.task import EpisodeSetup, VLNTask
from satnav_gym.task.sensors import decode_instruction, encode_instruction, instruction_length


def observation_space(
    task: VLNTask, episodes: Sequence[VLNEpisode], text: bool, probes: Iterable[VLNEpisode]
) -> spaces.Dict:
    """Make the space of one env's observation, and tell the task to give observations that fit it.

    Args:
        task: A task in which no episode has begun.
        episodes: Every episode whose instruction must fit.
        text: Whether the instruction is a string, and not an array of bytes.
        probes: Episodes at whose start an external simulator may be placed, to see which sensors it has.
    """
    config = task.config
    sensor, length = config.simulator.rgb_sensor, instruction_length(episodes, config.task.instruction_length)
    # With a tenth to spare, for the error of measuring a long flight at one latitude.
    range_m = 1.1 * config.environment.max_episode_steps * config.simulator.forward_step_size
    pose_limit = np.array([range_m, range_m, 1, 1], np.float32)
    instruction: spaces.Space = spaces.Box(0, 255, (length,), np.uint8)
    if text:
        instruction = spaces.Dict(text=InstructionText(length, map(VLNEpisode.non_ascii_characters, episodes)))
    built_in = {
        "agent_pose": spaces.Box(-pose_limit, pose_limit, dtype=np.float32),
        "instruction": instruction,
        "rgb": spaces.Box(0, 255, (sensor.height, sensor.width, 3), np.uint8),
    }
    others = task.sensors.fix_form(None if text else length, _simulator_spaces(task.backend, probes))
    return spaces.Dict(built_in | copy.deepcopy(others))  # a space has a generator, which envs must not share


def _simulator_spaces(backend: Any, probes: Iterable[VLNEpisode]) -> dict[str, spaces.Space]:
    """The spaces of a simulator's other sensors: as it declares them, or else from one real observation."""
    if not hasattr(backend, "read_sensors"):
        return {}
    for episode in probes:
        with contextlib.suppress(NotNavigableError):
            backend.place(0, episode.scene_id, EpisodeSetup.of(episode).pose)
            break
    else:
        return {}  # the first reset will report that no episode can start
    backend.render(np.array([0]), np.empty((len(backend.poses), *backend.frame_shape), np.uint8))
    declared, found = getattr(backend, "sensor_spaces", {}), {}
    for name, value in backend.read_sensors(0).items():
        array = np.asarray(value)
        if name in declared:
            found[name] = declared[name]
        elif array.dtype.kind in "biuf":
            found[name] = _widest_box(array)
        else:
            warnings.warn(f"the simulator's sensor {name!r} is not numeric, so SatNav-v0 leaves it out", stacklevel=1)
    return found


def _widest_box(example: np.ndarray) -> spaces.Box:
    dtype: Any = example.dtype
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, example.shape, dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return spaces.Box(low, high, example.shape, dtype)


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
