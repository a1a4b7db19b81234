"""One navigation task: an instruction, a start, a goal and a route."""

import copy
import json
import re
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec
import numpy as np

Position = list[float]

_RUNTIME_FIELDS = ("split", "scene_path")


def bare_scene_id(scene_id: str) -> str:
    """A scene's logical name, without folders or a TIFF suffix.

    >>> bare_scene_id("/data/scenes/St.Paul-1.TIF")
    'St.Paul-1'
    """
    name = scene_id.strip().replace("\\", "/").rpartition("/")[2]
    return re.sub(r"(?i)\.tiff?$", "", name)


def decode_positions(raw: msgspec.Raw) -> list[Position]:
    return msgspec.json.decode(raw, type=list[Position], strict=False)


@dataclass(slots=True)
class Instruction:
    instruction_text: str
    instruction_type: str | None = None
    difficulty_level: int | str | None = None
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Goal:
    position: Position
    extras: dict[str, Any] = field(default_factory=dict)


class _Positions:
    """A list of positions that stays as JSON until it is read. As Python floats it is four times larger."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._stored = f"_{name}"

    def __get__(self, episode: Any, owner: type) -> list[Position]:
        if episode is None:
            return ()  # type: ignore[return-value]  # a dataclass asks the class for the default
        stored = getattr(episode, self._stored)
        if isinstance(stored, msgspec.Raw):
            stored = decode_positions(stored)
            setattr(episode, self._stored, stored)
        return stored

    def __set__(self, episode: Any, positions: list[Position] | msgspec.Raw | None) -> None:
        is_absent = positions is None or (isinstance(positions, tuple) and not positions)
        setattr(episode, self._stored, [] if is_absent else positions)


@dataclass
class VLNEpisode:
    """Attributes bear the names that they have in an episode file. Unknown fields are in `extras`."""

    episode_id: str
    scene_id: str
    start_position: Position
    start_rotation: float
    goals: list[Goal]
    instruction: Instruction
    reference_path: _Positions = _Positions()
    waypoints: _Positions = _Positions()
    trajectory_id: str | None = None
    trajectory_type: str | None = None
    trajectory_subtype: str | None = None
    aux_info: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)
    split: str | None = None
    scene_path: str | None = field(default=None, repr=False)
    index_in_file: int = field(default=-1, compare=False)
    # Optional fields that the file spelled out as empty or null, so that they are written back.
    _blanks: dict[str, Any] | None = field(default=None, repr=False, compare=False)

    @property
    def episode_key(self) -> str:
        """The identity that is stable across scenes and splits."""
        return f"{self.split}::{self.scene_id}::{self.episode_id}"

    def route(self) -> list[Position]:
        """The reference path or, if that has under two points, the straight line from start to goal."""
        stored = self._reference_path  # type: ignore[attr-defined]  # flying must not grow the episode
        path = decode_positions(stored) if isinstance(stored, msgspec.Raw) else stored
        return path if len(path) >= 2 else [self.start_position, self.goals[0].position]

    def essence(self) -> bytes:
        """All that a flight depends on, for fingerprints."""
        start = (*map(float, self.start_position), float(self.start_rotation))
        identity = (self.episode_key, self.trajectory_id, self.trajectory_type, self.instruction.instruction_text)
        return (
            json.dumps(identity).encode()
            + np.array([*start, *self.goals[0].position]).tobytes()
            + np.array(self.route(), float).tobytes()
        )

    def to_dict(self, include_runtime: bool = False) -> dict[str, Any]:
        """The episode as a file holds it. Only `include_runtime` adds the split, key and local path."""
        data = (self._blanks or {}) | _as_dict(self)
        data["goals"] = [_as_dict(goal) for goal in self.goals]
        data["instruction"] = _as_dict(self.instruction)
        if include_runtime:
            data |= {name: getattr(self, name) for name in (*_RUNTIME_FIELDS, "episode_key")}
        return copy.deepcopy(data)


def _as_dict(part: VLNEpisode | Goal | Instruction) -> dict[str, Any]:
    names = (f.name for f in fields(part) if f.name not in (*_RUNTIME_FIELDS, "index_in_file", "extras", "_blanks"))
    values = {name: getattr(part, name) for name in names}
    return {name: value for name, value in values.items() if not is_blank(value)} | part.extras


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, list | dict) and not value)
