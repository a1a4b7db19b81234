"""The file in a trained model's folder that says how the model must be prompted."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from omegaconf import OmegaConf

from satnav_gym._runtime.files import read_json, write_json
from satnav_gym.chat.settings import ChatSettings, ChatSource, read_chat
from satnav_gym.config import Config, load_config
from satnav_gym.errors import ConfigError, OutputError

CARD = "satnav_gym.json"
VERSION = 1

_TASK_KEYS = (
    "SIMULATOR.RGB_SENSOR.WIDTH",
    "SIMULATOR.RGB_SENSOR.HEIGHT",
    "SIMULATOR.RGB_SENSOR.HFOV",
    "SIMULATOR.FORWARD_STEP_SIZE",
    "SIMULATOR.TURN_ANGLE",
)
# Training never sees an unparsed reply.
_FREE_CHAT_KEYS = ("retries", "reminder")


class ModelCard(msgspec.Struct, frozen=True):
    """The settings that a model was trained with. With others it would score badly, so they are refused.

    Attributes:
        chat: The chat format.
        task: The camera and the moves, by dotted key.
        processor: The processor's settings that were given for training.
    """

    chat: ChatSettings
    task: dict[str, int | float]
    processor: dict[str, Any] = {}
    version: int = VERSION

    def require_chat(self, source: ChatSource) -> ChatSettings:
        """The trained chat format if `source` is None, or else `source` if it agrees with that."""
        chat = read_chat(self.chat if source is None else source)
        trained = {key: value for key, value in self.chat.as_dict().items() if key not in _FREE_CHAT_KEYS}
        _refuse_conflicts("chat.", trained, chat.as_dict(), "leave out chat=, since the model's folder has its format")
        return chat

    def require_task(self, config: Config) -> None:
        """Raise a `ConfigError` if the task has another camera or other moves."""
        _refuse_conflicts("", self.task, _task_values(config), "give the task the model's values")

    def require_processor(self, settings: Mapping[str, Any]) -> None:
        """Raise a `ConfigError` if these settings of the processor undo those of the training."""
        _refuse_conflicts("processor.", self.processor, self.processor | dict(settings), "leave that setting out")


def read_card(folder: str | os.PathLike[str]) -> ModelCard | None:
    """The card in a model's folder, or None if there is no such folder or it was not trained by satnav_gym.

    Raises:
        OutputError: The file is damaged, or is from a later release.
    """
    if not os.path.isfile(path := Path(os.path.expanduser(folder), CARD)):  # noqa: PTH111, PTH113  # may be any name
        return None
    if read_json(path, dict).get("version") not in range(VERSION + 1):
        raise OutputError(f"{path} is from a later release of satnav_gym; upgrade to read it")
    return read_json(path, ModelCard)


def write_card(
    folder: str | os.PathLike[str], chat: ChatSource, config: Config, processor: Mapping[str, Any] | None = None
) -> None:
    """Store a model's chat format and task settings beside its weights, for `evaluate` to read.

    Args:
        folder: The model's folder.
        chat: The chat format that it was trained with.
        config: The task that it was trained on.
        processor: The processor's settings that were given for training.
    """
    write_json(Path(folder, CARD), ModelCard(read_chat(chat), _task_values(config), dict(processor or {})))


def _task_values(config: Config) -> dict[str, int | float]:
    tree = load_config(config)
    return {key: OmegaConf.select(tree, key) for key in _TASK_KEYS}


def _refuse_conflicts(prefix: str, trained: Mapping[str, Any], given: Mapping[str, Any], remedy: str) -> None:
    conflicts = [
        f"{prefix}{key}={value!r:.60}, not {given.get(key)!r:.60}"
        for key, value in trained.items()
        if given.get(key) != value
    ]
    if conflicts:
        raise ConfigError(f"the model was trained with {'; '.join(conflicts)}: {remedy}")
