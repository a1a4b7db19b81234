"""A model with its vocabulary and task settings, and the checkpoint file that holds all three."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from satnav_gym._runtime.files import replacing
from satnav_gym.baselines.classic.encoders import blank_resnet, pretrained_resnet
from satnav_gym.baselines.classic.models import ARCHITECTURES
from satnav_gym.baselines.classic.settings import ModelSettings
from satnav_gym.baselines.classic.vocabulary import PADDING, Vocabulary
from satnav_gym.config import Config
from satnav_gym.errors import ConfigError, MissingFileError, OutputError
from satnav_gym.trajectories.settings import settings_of

CHECKPOINT = "checkpoint.safetensors"
FORMAT_VERSION = 1
_METADATA_KEY = "satnav_gym"
_RESNET_KEYS = (
    "num_channels",
    "embedding_size",
    "hidden_sizes",
    "depths",
    "layer_type",
    "hidden_act",
    "downsample_in_first_stage",
    "downsample_in_bottleneck",
)


class CheckpointMetadata(msgspec.Struct, frozen=True):
    """Everything in a checkpoint except its weights. The field names are part of the file format."""

    format_version: Literal[1]
    model: ModelSettings
    words: list[str]
    task_settings: dict[str, int | float]
    resnet: dict[str, Any] | None


class Agent:
    """A model on its device, with the vocabulary that turns instructions into its tokens."""

    def __init__(self, metadata: CheckpointMetadata, resnet: Any, device: torch.device) -> None:
        self.metadata, self.vocabulary, self.device = metadata, Vocabulary(metadata.words), device
        turn_deg = metadata.task_settings["SIMULATOR.TURN_ANGLE"]
        self.model = ARCHITECTURES[metadata.model.architecture](metadata.model, len(self.vocabulary), turn_deg, resnet)
        self.model.to(device)

    @classmethod
    def untrained(cls, model: ModelSettings, vocabulary: Vocabulary, config: Config, device: torch.device) -> "Agent":
        resnet = pretrained_resnet(model.backbone) if model.backbone else None
        if model.backbone and Path(model.backbone).exists():  # checkpoints get shared, and paths should not
            model = msgspec.structs.replace(model, backbone=Path(model.backbone).name)
        shape = resnet and {key: getattr(resnet.config, key) for key in _RESNET_KEYS}
        return cls(CheckpointMetadata(1, model, vocabulary.words, settings_of(config), shape), resnet, device)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: torch.device) -> "Agent":
        metadata = read_metadata(path)
        agent = cls(metadata, metadata.resnet and blank_resnet(metadata.resnet), device)
        weights = safetensors.torch.load_file(_checkpoint_file(path))
        try:
            agent.model.load_state_dict(weights)
        except RuntimeError as error:
            raise OutputError(f"{path}: the weights do not fit the model that the file describes: {error}") from None
        return agent

    def save(self, path: Path) -> None:
        weights = {name: tensor.contiguous().cpu() for name, tensor in self.model.state_dict().items()}
        with replacing(path) as partial:
            partial.write_bytes(
                safetensors.torch.save(weights, {_METADATA_KEY: msgspec.json.encode(self.metadata).decode()})
            )

    def tokens(self, instructions: Sequence[str]) -> Tensor:
        """The instructions as padded tokens, (B, L)."""
        rows = [torch.tensor(self.vocabulary.encode(text, self.metadata.model.max_tokens)) for text in instructions]
        return pad_sequence(rows, batch_first=True, padding_value=PADDING).to(self.device)


def require_task_settings(metadata: CheckpointMetadata, config: Config) -> None:
    given = settings_of(config)
    if conflicts := [(key, value) for key, value in metadata.task_settings.items() if given[key] != value]:
        raise ConfigError(
            f"the checkpoint was trained with {' '.join(f'{key}={value:g}' for key, value in conflicts)}, "
            f"but the task has {', '.join(f'{given[key]:g}' for key, _ in conflicts)}; "
            "set the checkpoint's values in the config, or add them to the command line"
        )


def read_metadata(path: str | os.PathLike[str]) -> CheckpointMetadata:
    file = _checkpoint_file(path)
    try:
        with safetensors.safe_open(file, "pt") as contents:
            metadata = msgspec.json.decode((contents.metadata() or {})[_METADATA_KEY])
        if metadata["format_version"] > FORMAT_VERSION:
            raise OutputError(f"{file} is from a later release of satnav_gym; upgrade to read it")
        return msgspec.convert(metadata, CheckpointMetadata)
    except (safetensors.SafetensorError, KeyError, msgspec.DecodeError) as error:
        raise OutputError(f"{file} is damaged, or is not a checkpoint from `satnav-gym train`: {error!r}") from None


def choose_device(name: str | None) -> torch.device:
    """By default, CUDA where there is any. Under torchrun, plain `cuda` is the rank's own GPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
        raise ConfigError(f"device cannot be {name!r}: {error}") from None


def _checkpoint_file(path: str | os.PathLike[str]) -> Path:
    """The checkpoint's file, given that file or the folder of its training run."""
    file = Path(path).expanduser()
    file = file / CHECKPOINT if file.is_dir() else file
    if not file.is_file():
        raise MissingFileError(f"{file}: no such checkpoint")
    return file
