"""The settings of a chat format, read from a name, a dict, a YAML file or a template file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import yaml
from msgspec import Meta

from satnav_gym.chat.replies import REPLY_STYLES
from satnav_gym.chat.templates import DEFAULT_FOLLOWUP, DEFAULT_REMINDER, DEFAULT_TEMPLATE, check_templates
from satnav_gym.config import plain
from satnav_gym.config.files import MAX_FILE_BYTES, read_yaml
from satnav_gym.errors import ConfigError, MissingFileError

_TEMPLATE_KEYS = ("template", "system", "followup", "reminder")
_TEMPLATE_SUFFIXES = (".jinja", ".j2", ".txt", ".md")
_Count = Annotated[int, Meta(ge=1, le=1024)]


class ChatSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a model is shown and how it replies. These are the keys of the `chat` group.

    Attributes:
        reply: How a reply spells actions: `words`, `arrows`, `numbered` or `sentence`.
        max_actions: The most actions in one reply.
        history: Which frames are shown. `current`: that frame alone. `last`: the last `frames`. `spaced`: `frames`
            evenly spaced over the episode. `conversation`: a running conversation that starts as `spaced` does,
            adds the reply and a frame at each turn, and starts again after `window` turns.
        frames: How many frames are shown, the current one included.
        window: The turns in one running conversation.
        past_actions: How many of the latest actions the template is given.
        retries: How often an unparsed reply is asked for again before the episode ends.
        template: The Jinja template of the user's message.
        system: The template of a system message. Empty for none.
        followup: The template of a running conversation's later messages.
        reminder: The template of the message that answers an unparsed reply.
    """

    reply: Literal["words", "arrows", "numbered", "sentence"] = "words"
    max_actions: _Count = 4
    history: Literal["current", "last", "spaced", "conversation"] = "spaced"
    frames: _Count = 8
    window: _Count = 8
    past_actions: Annotated[int, Meta(ge=0)] = 16
    retries: Annotated[int, Meta(ge=0, le=100)] = 2
    template: str = DEFAULT_TEMPLATE
    system: str = ""
    followup: str = DEFAULT_FOLLOWUP
    reminder: str = DEFAULT_REMINDER

    def as_dict(self) -> dict[str, Any]:
        """Every key, with each template as text. Store this: `read_chat` gives the same settings back from it."""
        return msgspec.structs.asdict(self)


ChatSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | ChatSettings | None


def read_chat(source: ChatSource = None) -> ChatSettings:
    """Read and check the settings of a chat format.

    Args:
        source: One of `words`, `arrows`, `numbered` and `sentence`; a dict of `ChatSettings`' keys; the path of a
            YAML file with those keys; or the path of a template (`.jinja`, `.j2`, `.txt` or `.md`). A key that is
            None or left out has its default. A template may be given as its text or as its file's path.

    Raises:
        ConfigError: A key, a value or a template is wrong.
        MissingFileError: A file does not exist.

    >>> read_chat("arrows").reply, read_chat({"history": "last", "frames": 3}).frames
    ('arrows', 3)
    """
    if isinstance(source, ChatSettings):
        return _checked(source.as_dict(), Path())
    if source is None or isinstance(source, Mapping):
        return _checked(plain(source or {}), Path())
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"chat must be a name, a dict or a path, not {type(source).__name__}")
    if source in REPLY_STYLES:
        return _checked({"reply": source}, Path())
    path = Path(source).expanduser()
    if path.suffix.lower() in _TEMPLATE_SUFFIXES:
        return _checked({"template": str(path)}, Path())
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(
            f"chat cannot be {str(source)!r}: give one of {', '.join(REPLY_STYLES)}, a .yaml file or a .jinja file"
        )
    try:
        if not (keys := read_yaml(path)):
            raise ConfigError("a chat format holds keys such as reply and history")
        return _checked(keys, path.parent)
    except (ConfigError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _checked(keys: Mapping[str, Any], folder: Path) -> ChatSettings:
    given = {key: value for key, value in keys.items() if value is not None}
    for key in _TEMPLATE_KEYS:
        if _is_file_name(value := given.get(key)):
            given[key] = _read_text(folder / Path(str(value)).expanduser()).strip()
    given |= {key: str(given[key]).strip().lower() for key in ("reply", "history") if key in given}
    for field in msgspec.structs.fields(ChatSettings):
        try:
            if field.name in given:
                given[field.name] = msgspec.convert(given[field.name], field.type, strict=False)
        except msgspec.ValidationError as error:
            choices = getattr(msgspec.inspect.type_info(field.type), "values", None)
            reason = f"the choices are {', '.join(choices)}" if choices else error
            raise ConfigError(f"chat.{field.name} cannot be {given[field.name]!r}: {reason}") from None
    if unknown := [key for key in given if key not in ChatSettings.__struct_fields__]:
        raise ConfigError(f"chat.{unknown[0]} is not a key; the keys are {', '.join(ChatSettings.__struct_fields__)}")
    settings = ChatSettings(**given)
    check_templates(settings)
    return settings


def _is_file_name(value: object) -> bool:
    return isinstance(value, str) and value.lower().endswith(_TEMPLATE_SUFFIXES) and not {"\n", "{"} & set(value)


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise MissingFileError(f"{path}: no such chat file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a chat file")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
