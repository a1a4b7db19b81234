"""An export's episodes as `conversations.jsonl`, for trainers that read files. No frame is drawn or changed."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from satnav_gym._runtime.files import read_json, replacing, write_json
from satnav_gym.chat import ChatFormat, ChatSource, load_chat
from satnav_gym.config import ConfigSource, read_config
from satnav_gym.errors import ConfigError, OutputError
from satnav_gym.provenance import read_provenance
from satnav_gym.trajectories.examples import EpisodeExamples, require_plan_length
from satnav_gym.trajectories.reading import ExportedTrajectories
from satnav_gym.trajectories.settings import export_settings, require_settings

CONVERSATIONS, DATASET_INFO, CONVERSATION_FORMAT = (
    "conversations.jsonl",
    "dataset_info.json",
    "conversation_format.json",
)
DATASET_NAME = "satnav"

RowFormat = Literal["trl", "sharegpt"]

_SHAREGPT_INFO = {
    "file_name": CONVERSATIONS,
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images"},
    "tags": {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
        "system_tag": "system",
    },
}
_MEDIA_TAG = re.compile(r"<(image|video|audio)>")


class _StoredFormat(msgspec.Struct):
    """How `conversations.jsonl` was written, so that it can be written again when the export grows."""

    format: RowFormat
    chat: dict[str, Any]


def write_conversations(
    folder: str | os.PathLike[str], row_format: RowFormat, chat: ChatSource = None, config: ConfigSource = None
) -> int:
    """Write an export's `conversations.jsonl`, in place of any that it has. It needs no episodes and no scenes.

    There is a row for each turn of a model, or for each window of a running conversation, in the order of the
    annotations. A row's `images` are paths relative to the folder.

    Args:
        folder: An export from `satnav-gym export`, or from the original SatNav.
        row_format: `trl`, or `sharegpt` for LLaMA-Factory and ms-swift, which also writes `dataset_info.json`.
        chat: The chat format, as `load_chat` takes it.
        config: The step and turn for the prompts, if the export does not record them.

    Returns:
        The number of rows.

    Raises:
        MissingFileError: The folder has no `annotations.json`.
        OutputError: The annotations are damaged, or a frame is missing.
        ConfigError: The chat format is wrong, or `config` conflicts with what the export records.
    """
    if row_format not in get_args(RowFormat):
        raise ConfigError(f"format cannot be {row_format!r}; the choices are {', '.join(get_args(RowFormat))}")
    export, recorded = ExportedTrajectories(folder), export_settings(folder)
    folder, config = export.folder, read_config(config, defaults=recorded)
    require_settings(recorded, config, folder)
    if provenance := read_provenance(folder):  # a prompt lists the actions that are allowed
        config = read_config(config, {"TASK.POSSIBLE_ACTIONS": provenance.task.values["TASK"]["POSSIBLE_ACTIONS"]})
    chat_format, count = load_chat(chat, config), 0
    if (folder / CONVERSATIONS).exists() and not (folder / CONVERSATION_FORMAT).exists():
        raise OutputError(f"{folder / CONVERSATIONS} was not written by `satnav-gym export`; move it first")
    info = _read_dataset_info(folder / DATASET_INFO)

    with replacing(folder / CONVERSATIONS) as partial:
        with partial.open("wb") as file:
            for row in _rows(export, row_format, chat_format):
                file.write(msgspec.json.encode(row) + b"\n")
                count += 1
        stored = _StoredFormat(row_format, chat_format.settings.as_dict())
        write_json(folder / CONVERSATION_FORMAT, stored)
    if row_format == "sharegpt":
        write_json(folder / DATASET_INFO, info | {DATASET_NAME: _SHAREGPT_INFO})
    elif info == {DATASET_NAME: _SHAREGPT_INFO}:
        (folder / DATASET_INFO).unlink()
    elif info.get(DATASET_NAME) == _SHAREGPT_INFO:
        write_json(folder / DATASET_INFO, {name: entry for name, entry in info.items() if name != DATASET_NAME})
    return count


def refresh_conversations(folder: Path) -> None:
    """Write `conversations.jsonl` again in the format that it has, if the export has one."""
    if (folder / CONVERSATION_FORMAT).exists():
        try:
            stored = read_json(folder / CONVERSATION_FORMAT, _StoredFormat)
        except OutputError as error:
            warnings.warn(f"{error}; {CONVERSATIONS} is only updated if format= is given again", stacklevel=1)
        else:
            write_conversations(folder, stored.format, stored.chat)


def _read_dataset_info(path: Path) -> dict[str, Any]:
    """Users list their other datasets in this file too. The standard parser reads any encoding of Unicode."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), dict[str, Any]) if path.exists() else {}
    except (ValueError, msgspec.ValidationError) as error:
        raise OutputError(f"{path} is not a JSON object, so nothing can be added to it: {error}") from None


def _rows(export: ExportedTrajectories, row_format: RowFormat, chat: ChatFormat) -> Iterator[dict[str, Any]]:
    has_windows = len(chat.windows(2)) == 1 and not export.is_dagger
    for index, instruction in enumerate(export.instructions):
        labels = export.labels(index)
        require_plan_length([labels], chat, export.folder)
        _require_frames(export, index, len(labels.taken))
        examples = EpisodeExamples(chat, labels, learns_every_reply=row_format == "sharegpt")
        for window in examples.windows:
            messages, steps = examples.example(instruction, window)
            images = [export.frame_path(index, step) for step in steps]
            if row_format == "sharegpt":
                yield {"messages": [_with_tags(message) for message in messages], "images": images}
            elif has_windows:  # TRL takes no image in a completion
                yield {"messages": messages, "images": images}
            else:
                yield {"prompt": messages[:-1], "completion": messages[-1:], "images": images}


def _require_frames(export: ExportedTrajectories, index: int, count: int) -> None:
    """A trainer would only find a missing frame hours into its run."""
    paths = [export.frame_path(index, step) for step in range(count)]
    folder = (export.folder / paths[0]).parent
    names = set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208
    if missing := [path for path in paths if path.rpartition("/")[2] not in names]:
        raise OutputError(f"{export.folder / missing[0]} is missing; resume the export, without format=, to repair it")


def _with_tags(message: dict[str, Any]) -> dict[str, str]:
    """A message as one text, with `<image>` for each frame. Such a tag in an instruction must not count as a frame."""
    parts = (
        "<image>" if block["type"] == "image" else _MEDIA_TAG.sub(r"< \1>", block["text"])
        for block in message["content"]
    )
    return {"role": message["role"], "content": "".join(parts)}
