"""One episode's JSON to a `VLNEpisode`, with errors that name the field."""

import contextlib
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from satnav_gym.episodes.episode import Goal, Instruction, VLNEpisode, bare_scene_id, is_blank
from satnav_gym.errors import EpisodeError
from satnav_gym.geo import MAX_LATITUDE_DEG

MAX_ALTITUDE_M = 1e6

Longitude = Annotated[float, Meta(ge=-180, le=180)]
Latitude = Annotated[float, Meta(ge=-MAX_LATITUDE_DEG, le=MAX_LATITUDE_DEG)]
Position = tuple[Longitude, Latitude, Annotated[float, Meta(ge=-MAX_ALTITUDE_M, le=MAX_ALTITUDE_M)]]

FIELD_TYPES: dict[str, Any] = {
    "episode_id": str | int,
    "scene_id": str | int,
    "start_position": Position,
    "start_rotation": Annotated[float, Meta(ge=-1e6, le=1e6)],
    "goals": Annotated[list[Any], Meta(min_length=1)],
    "instruction": str | dict[str, Any],
    "reference_path": list[Position] | None,
    "waypoints": list[Position] | None,
    "trajectory_id": str | int | None,
    "trajectory_type": str | None,
    "trajectory_subtype": str | None,
    "aux_info": dict[str, Any] | None,
}
REQUIRED = ("episode_id", "scene_id", "start_position", "start_rotation", "goals", "instruction")
# Lax, so that a number in quotes is still a number.
_DECODERS = {name: msgspec.json.Decoder(kind, strict=False) for name, kind in FIELD_TYPES.items()}
_ANY_VALUE = msgspec.json.Decoder()
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


def parse_episode(json: Raw, index: int) -> VLNEpisode:
    """Check and build the episode at position `index` of its file."""
    try:
        fields = _FIELDS.decode(json)
    except msgspec.ValidationError as error:
        raise EpisodeError(f"episode at index {index}: {error}") from None
    try:
        return _episode(fields, index)
    except EpisodeError as error:
        episode_id = bytes(fields.get("episode_id", b"without an id")).decode(errors="replace").strip('"')
        raise EpisodeError(f"episode {episode_id[:80]} (index {index}): {error}") from None


def _episode(fields: dict[str, Raw], index: int) -> VLNEpisode:
    values: dict[str, Any] = {}
    extras, blanks = {}, {}
    for name, json in fields.items():
        if name not in _DECODERS and (tidied := name.strip().lower()) in _DECODERS and tidied not in fields:
            name = tidied  # kept as an extra, "Trajectory_Type" would silently give the wrong success radius
        try:
            value = _DECODERS.get(name, _ANY_VALUE).decode(json)
        except msgspec.ValidationError as error:
            raise EpisodeError(_explain(name, bytes(json), error)) from None
        if name not in _DECODERS:
            extras[name] = value
        elif is_blank(value):
            blanks[name] = value
        else:
            values[name] = json if name in ("reference_path", "waypoints") else value
    for name in REQUIRED:
        if name not in values:
            raise EpisodeError(f"{name} is missing")

    values["episode_id"] = _name("episode_id", str(values["episode_id"]).strip())
    values["scene_id"] = _name("scene_id", bare_scene_id(str(values["scene_id"])))
    if "trajectory_id" in values:
        values["trajectory_id"] = str(values["trajectory_id"])
    values["start_position"] = list(values["start_position"])
    if (altitude_m := values["start_position"][2]) <= 0:
        raise EpisodeError(f"start_position has altitude {altitude_m}; the camera must be above the ground")
    values["goals"] = [_goal(goal) for goal in values["goals"]]
    values["instruction"] = _instruction(values["instruction"])
    return VLNEpisode(**values, extras=extras, index_in_file=index, _blanks=blanks or None)


def _name(field: str, name: str) -> str:
    if not name:
        raise EpisodeError(f"{field} is empty")
    return name


def _goal(goal: Any) -> Goal:
    extras = goal if isinstance(goal, dict) else {"position": goal}
    position = extras.pop("position", None)
    try:
        return Goal(list(msgspec.convert(position, Position, strict=False)), extras)
    except msgspec.ValidationError as error:
        raise EpisodeError(_explain("goals[].position", msgspec.json.encode(position), error)) from None


def _instruction(instruction: str | dict[str, Any]) -> Instruction:
    extras = instruction if isinstance(instruction, dict) else {"instruction_text": instruction}
    text = extras.pop("instruction_text", None)
    if not isinstance(text, str):
        raise EpisodeError("instruction.instruction_text is missing, or is not a string")
    if "\0" in text:  # the numeric observation is padded with zeros
        raise EpisodeError("instruction.instruction_text holds a NUL character")
    level = extras.pop("difficulty_level", None)
    with contextlib.suppress(msgspec.ValidationError):  # it may also be a word
        level = msgspec.convert(level, int, strict=False)
    return Instruction(text, extras.pop("instruction_type", None), level, extras)


def _explain(field: str, json: bytes, error: msgspec.ValidationError) -> str:
    if "out of range" in str(error):
        return f"{field} holds a number that is not finite"
    if field not in ("start_position", "goals[].position", "reference_path", "waypoints"):
        return f"{field}: {error}"
    try:
        value = msgspec.json.decode(json, type=list[float | list[float]], strict=False)
    except msgspec.ValidationError:
        value = []
    for position in (value, *value):
        match position:
            case [float(), float(lat), _] if abs(lat) > MAX_LATITUDE_DEG:
                return f"{field} has latitude {lat}; the order is [lon, lat, alt]"
            case [float(lon), float(), _] if abs(lon) > 180:
                return f"{field} has longitude {lon}; positions are WGS84 degrees, [lon, lat, alt]"
    return f"{field}: {error}; a position is [lon, lat, alt]"
