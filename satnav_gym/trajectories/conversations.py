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
from satnav_gym.provenance.files import file_digest
from satnav_gym.trajectories.examples import EpisodeExamples, require_plan_length
from satnav_gym.trajectories.layout import ANNOTATIONS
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
    digests: dict[str, str] = {}
    """Of the annotations that it was made from, and of the file as it was written."""


def write_conversations(
    folder: str | os.PathLike[str], row_format: RowFormat, chat: ChatSource = None, config: ConfigSource = None
) -> int:
    """Write an export's `conversations.jsonl`, in place of an earlier one. It needs no episodes and no scenes.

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
        OutputError: The annotations are damaged, a frame is missing, or the earlier file has been edited.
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
    if _is_users_own(folder):
        raise OutputError(f"{folder / CONVERSATIONS} is not as `satnav-gym export` wrote it; move it first")
    info = _read_dataset_info(folder / DATASET_INFO)

    with replacing(folder / CONVERSATIONS) as partial:
        with partial.open("wb") as file:
            for row in _rows(export, row_format, chat_format):
                file.write(msgspec.json.encode(row) + b"\n")
                count += 1
        digests = {ANNOTATIONS: file_digest(folder / ANNOTATIONS), CONVERSATIONS: file_digest(partial)}
        stored = _StoredFormat(row_format, chat_format.settings.as_dict(), digests)
        write_json(folder / CONVERSATION_FORMAT, stored)
    if row_format == "sharegpt":
        write_json(folder / DATASET_INFO, info | {DATASET_NAME: _SHAREGPT_INFO})
    elif info == {DATASET_NAME: _SHAREGPT_INFO}:
        (folder / DATASET_INFO).unlink()
    elif info.get(DATASET_NAME) == _SHAREGPT_INFO:
        write_json(folder / DATASET_INFO, {name: entry for name, entry in info.items() if name != DATASET_NAME})
    return count


def refresh_conversations(folder: Path) -> None:
    """Write `conversations.jsonl` again in the format that it had, if it is missing or the annotations have changed."""
    stored, exists = _stored_format(folder), (folder / CONVERSATIONS).exists()
    if stored is None or (exists and stored.digests.get(ANNOTATIONS) == file_digest(folder / ANNOTATIONS)):
        return
    if _is_users_own(folder):
        warnings.warn(f"{folder / CONVERSATIONS} has been edited, so it stays, without the new episodes", stacklevel=1)
    else:
        write_conversations(folder, stored.format, stored.chat)


def _stored_format(folder: Path) -> _StoredFormat | None:
    try:
        return read_json(path, _StoredFormat) if (path := folder / CONVERSATION_FORMAT).exists() else None
    except OutputError as error:
        warnings.warn(f"{error}; {CONVERSATIONS} is left as it is", stacklevel=1)
        return None


def _is_users_own(folder: Path) -> bool:
    """Whether `conversations.jsonl` is there, and was written or edited by something else."""
    if not (folder / CONVERSATIONS).exists():
        return False
    stored, digest = _stored_format(folder), file_digest(folder / CONVERSATIONS)
    return stored is None or stored.digests.get(CONVERSATIONS, digest) != digest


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
