"""Checking an episode in one call to the decoder, and leaving most of it as JSON until it is wanted.

This fast check accepts only episodes that `parse_episode` accepts. Any other episode goes to `parse_episode`, which
tidies it or raises an error that names the field.
"""

import functools
import re
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from satnav_gym.episodes.episode import VLNEpisode, bare_scene_id
from satnav_gym.episodes.parsing import FIELD_TYPES, REQUIRED, Position, parse_episode

_MAX_EXTRAS = 64  # each new one costs a new decoder


class LazyEpisodeReader:
    """Reads the episodes of one file. It adds the unknown fields that it meets to the fast check."""

    def __init__(self) -> None:
        self._extras: tuple[set[str], ...] = (set(), set(), set())  # of an episode, a goal and an instruction
        self._decode = _decoder(*self._extras).decode
        self._scene_id = functools.cache(lambda written: bare_scene_id(str(written)))

    def read(self, json: Raw, index: int) -> VLNEpisode:
        try:
            fields = self._decode(json)
        except (msgspec.DecodeError, ValueError):
            return self._learn_from(parse_episode(json, index))
        episode_id, scene_id = str(fields.episode_id).strip(), self._scene_id(fields.scene_id)
        start, text = fields.start_position, _text_of(fields)
        if not episode_id or not scene_id or start[2] <= 0 or "\0" in text:
            return parse_episode(json, index)
        unread = _CheckedJson(json, len(text.encode()), text.isascii())
        return VLNEpisode.deferred(episode_id, scene_id, [*start], index, unread)

    def _learn_from(self, episode: VLNEpisode) -> VLNEpisode:
        found = (episode.extras, {name for goal in episode.goals for name in goal.extras}, episode.instruction.extras)
        extras = tuple(known | set(filter(_is_plain, names)) for known, names in zip(self._extras, found, strict=True))
        if extras != self._extras and sum(map(len, extras)) <= _MAX_EXTRAS:
            self._extras, self._decode = extras, _decoder(*extras).decode
        return episode


class _CheckedJson(msgspec.Struct, gc=False):
    json: Raw
    text_bytes: int
    is_ascii: bool

    def parse(self, index: int) -> VLNEpisode:
        return parse_episode(self.json, index)

    def text(self) -> str:
        return _text_of(_INSTRUCTION_ALONE.decode(self.json))


def _text_of(fields: Any) -> str:
    instruction = fields.instruction
    return instruction if isinstance(instruction, str) else instruction.instruction_text


def _is_plain(name: str) -> bool:
    """Whether the fast check can know this field: msgspec limits names, and `parse_episode` tidies near misses."""
    return bool(re.fullmatch(r"[\w .:/()-]+", name)) and name.strip().lower() not in FIELD_TYPES


def _decoder(episode_extras: set[str], goal_extras: set[str], instruction_extras: set[str]) -> msgspec.json.Decoder:
    goal = _struct({"position": Position}, {}, goal_extras)
    instruction = _struct(
        {"instruction_text": str}, {"instruction_type": Any, "difficulty_level": Any}, instruction_extras
    )
    required = {name: FIELD_TYPES[name] for name in REQUIRED} | {
        "goals": Annotated[list[goal | Position], Meta(min_length=1)],  # type: ignore[valid-type]
        "instruction": instruction | str,
    }
    optional = {name: kind for name, kind in FIELD_TYPES.items() if name not in REQUIRED}
    return msgspec.json.Decoder(_struct(required, optional, episode_extras), strict=False)


def _struct(required: dict[str, Any], optional: dict[str, Any], extras: Iterable[str]) -> Any:
    """Extras are decoded and not skipped, which is what finds a number that is not finite."""
    renamed = {f"extra_{number}": name for number, name in enumerate(extras)}
    optional = optional | dict.fromkeys(renamed, Any)
    fields: list[Any] = [*required.items(), *((name, kind, None) for name, kind in optional.items())]
    return msgspec.defstruct("CheckedFields", fields, rename=renamed, forbid_unknown_fields=True, gc=False)


class _Text(msgspec.Struct):
    instruction_text: str


class _InstructionAlone(msgspec.Struct):
    instruction: _Text | str


_INSTRUCTION_ALONE = msgspec.json.Decoder(_InstructionAlone)
