"""One navigation task: an instruction, a start, a goal and a route."""

import copy
import json
import re
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, cast

import msgspec
import numpy as np

Position = list[float]

_RUNTIME_FIELDS = ("split", "scene_path")
_ASCII = bytes(range(128))


def bare_scene_id(scene_id: str) -> str:
    """A scene's logical name, without folders or a TIFF suffix.

    >>> bare_scene_id("/data/scenes/St.Paul-1.TIF")
    'St.Paul-1'
    """
    name = scene_id.strip().replace("\\", "/").rpartition("/")[2]
    return re.sub(r"(?i)\.tiff?$", "", name)


def episode_key(split: str | None, scene_id: str, episode_id: str) -> str:
    """The name that identifies an episode among all splits and scenes.

    >>> episode_key("val_seen", "Amsterdam-1", "90")
    'val_seen::Amsterdam-1::90'
    """
    return f"{split}::{scene_id}::{episode_id}"


def parse_episode_key(key: str) -> tuple[str, str, str]:
    """The split, the scene's name and the episode's id in a key.

    >>> parse_episode_key("val_seen::Amsterdam-1::90")
    ('val_seen', 'Amsterdam-1', '90')
    """
    split, _, rest = key.partition("::")
    scene_id, _, episode_id = rest.partition("::")
    return split, scene_id, episode_id


def decode_positions(raw: msgspec.Raw) -> list[Position]:
    return msgspec.json.decode(raw, type=list[Position], strict=False)


@dataclass(slots=True)
class Instruction:
    """What the agent is told to do.

    Attributes:
        instruction_text: The text.
        instruction_type: The style of wording, if the file gives one.
        difficulty_level: A number or a word, if the file gives one.
        extras: The instruction's other fields in the file.
    """

    instruction_text: str
    instruction_type: str | None = None
    difficulty_level: int | str | None = None
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Goal:
    """Where the agent should stop.

    Attributes:
        position: `[lon, lat, alt]`, in WGS84 degrees and metres.
        extras: The goal's other fields in the file.
    """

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


class CheckedJson(Protocol):
    """An episode's JSON, which has passed every check."""

    text_bytes: int
    is_ascii: bool

    def parse(self, index: int) -> "VLNEpisode": ...

    def text(self) -> str: ...


class _Deferred:
    """A field that an episode from a file parses, with all the others, when it is first read or written."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, episode: Any, owner: type) -> Any:
        return self if episode is None else self._fields(episode)[self._name]

    def __set__(self, episode: Any, value: Any) -> None:
        self._fields(episode)[self._name] = value

    @staticmethod
    def _fields(episode: Any) -> dict[str, Any]:
        if unread := episode._unread:
            for name, value in vars(unread.parse(episode.index_in_file)).items():
                vars(episode).setdefault(name, value)
            episode._unread = None
        return vars(episode)


@dataclass
class VLNEpisode:
    """One navigation task. Its attributes have the names that they have in an episode file.

    A position is `[lon, lat, alt]`, in WGS84 degrees and metres above the ground.

    Attributes:
        episode_id: Unique within a scene and a split.
        scene_id: The scene's name, without folders or a TIFF suffix.
        start_position: Where the agent starts.
        start_rotation: Its first heading, in degrees clockwise from north.
        goals: Where it should stop. Only the first counts.
        instruction: What it is told.
        reference_path: The positions along the intended route. It may be empty.
        waypoints: Further positions that the file gives. The task does not use them.
        trajectory_id: Shared by episodes that are different wordings of one route.
        trajectory_type: `Boundary`, `LandmarkSet`, `Road` or a name of your own. It picks the success radius.
        trajectory_subtype: A finer label, such as `loop`.
        aux_info: Free-form notes from the file.
        extras: The episode's other fields in the file.
        split: The split that it was loaded as.
        scene_path: The scene's file or folder on this machine, or None if no place is known.
        index_in_file: Its position in the file, or -1 if it came from none.
    """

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
    _unread = cast(CheckedJson | None, None)

    @classmethod
    def deferred(
        cls, episode_id: str, scene_id: str, start_position: Position, index_in_file: int, unread: CheckedJson
    ) -> "VLNEpisode":
        """The other fields are parsed on first use: building them all would double a large file's time and memory."""
        episode = object.__new__(cls)
        episode.episode_id = episode_id
        episode.scene_id = scene_id
        episode.start_position = start_position
        episode.index_in_file = index_in_file
        episode._unread = unread
        return episode

    @property
    def episode_key(self) -> str:
        """The identity that is stable across scenes and splits."""
        return episode_key(self.split, self.scene_id, self.episode_id)

    def route(self) -> list[Position]:
        """The reference path or, if that has under two points, the straight line from start to goal."""
        stored = self._reference_path  # type: ignore[attr-defined]  # decoded afresh, to save memory
        path = decode_positions(stored) if isinstance(stored, msgspec.Raw) else stored
        return path if len(path) >= 2 else [self.start_position, self.goals[0].position]

    def instruction_bytes(self) -> int:
        """The length of the instruction in UTF-8, found without parsing the episode."""
        unread = self._unread
        return unread.text_bytes if unread else len(self.instruction.instruction_text.encode())

    def non_ascii_characters(self) -> str:
        """The instruction's characters that are not ASCII, with repeats, found without parsing the episode."""
        unread = self._unread
        if unread and unread.is_ascii:
            return ""
        text = unread.text() if unread else self.instruction.instruction_text
        return text.encode().translate(None, _ASCII).decode()

    def fingerprint_bytes(self) -> bytes:
        """Everything in the episode that a result can depend on, as bytes to hash."""
        start = (*map(float, self.start_position), float(self.start_rotation))
        identity = (self.episode_key, self.trajectory_id, self.trajectory_type, self.instruction.instruction_text)
        return (
            json.dumps(identity).encode()
            + np.array([*start, *self.goals[0].position]).tobytes()
            + np.array(self.route(), float).tobytes()
        )

    def to_dict(self, include_runtime: bool = False) -> dict[str, Any]:
        """The episode as a file holds it, unknown fields included.

        Args:
            include_runtime: Also give `split`, `episode_key`, and `scene_path`, which is a path on this machine.

        Returns:
            A new dict of JSON values.
        """
        data = (self._blanks or {}) | _as_dict(self)
        data["goals"] = [_as_dict(goal) for goal in self.goals]
        data["instruction"] = _as_dict(self.instruction)
        if include_runtime:
            data |= {name: getattr(self, name) for name in (*_RUNTIME_FIELDS, "episode_key")}
        return copy.deepcopy(data)


for _name in vars(VLNEpisode("", "", [], 0, [], Instruction(""))):
    if _name not in ("episode_id", "scene_id", "start_position", "index_in_file", *_RUNTIME_FIELDS):
        setattr(VLNEpisode, _name, _Deferred(_name))


def _as_dict(part: VLNEpisode | Goal | Instruction) -> dict[str, Any]:
    names = (f.name for f in fields(part) if f.name not in (*_RUNTIME_FIELDS, "index_in_file", "extras", "_blanks"))
    values = {name: getattr(part, name) for name in names}
    return {name: value for name, value in values.items() if not is_blank(value)} | part.extras


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, list | dict) and not value)
