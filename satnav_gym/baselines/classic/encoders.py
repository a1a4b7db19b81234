"""The networks that turn instructions and pictures into features."""

from typing import Any

import torch
from torch import Tensor, nn

from satnav_gym._runtime.extras import import_extra
from satnav_gym.baselines.classic.memory import explaining_out_of_memory
from satnav_gym.baselines.classic.vocabulary import PADDING, UNKNOWN
from satnav_gym.errors import ConfigError

GRID_SIDE = 4
GRID_CELLS = GRID_SIDE**2
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PIXELS_PER_CPU_PASS = 2**19
_PIXELS_PER_GPU_PASS = 2**23


class TextEncoder(nn.Module):
    """An LSTM from tokens (B, L) to features (B, L, width). Padding changes no real token's features."""

    def __init__(self, vocabulary_size: int, word_width: int, width: int, is_bidirectional: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary_size, word_width, padding_idx=PADDING)
        self.words.weight.data[UNKNOWN] = 0  # training may never meet one, and a random vector would mislead
        width //= 1 + is_bidirectional
        # Two plain LSTMs, because a bidirectional one needs packing, which is several times slower on a CPU.
        self.onward = nn.LSTM(word_width, width, batch_first=True)
        self.backward = nn.LSTM(word_width, width, batch_first=True) if is_bidirectional else None
        for lstm in filter(None, (self.onward, self.backward)):
            # Forget gates that remember for anything from one token to a whole instruction.
            memory = torch.empty(width).uniform_(0, 4)
            lstm.bias_hh_l0.data[: 2 * width] = torch.cat([-memory / 2, memory])

    def forward(self, tokens: Tensor) -> Tensor:
        words = self.words(tokens)
        features, _ = self.onward(words)
        if self.backward is None:
            return features
        lengths = (tokens != PADDING).sum(1, keepdim=True)
        mirrored = ((lengths - 1 - torch.arange(tokens.shape[1], device=tokens.device)) % tokens.shape[1])[..., None]
        backward, _ = self.backward(words.take_along_dim(mirrored, 1))
        return torch.cat([features, backward.take_along_dim(mirrored, 1)], -1)


class SmallImageEncoder(nn.Module):
    """Three convolutions, from frames, uint8 (N, H, W, 3), to a grid of features (N, cells, width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, width // 4, kernel_size=4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(width // 4, width // 2, kernel_size=3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width // 2, width, kernel_size=3, stride=2, padding=1),
            nn.ReLU(inplace=True),
        ).to(memory_format=torch.channels_last)
        for layer in self.layers[::2]:
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, frames: Tensor) -> Tensor:
        pictures = (part.permute(0, 3, 1, 2).float().sub_(110).mul_(1 / 64) for part in _in_parts(frames))
        return torch.cat([_as_grid(self.layers(part)) for part in pictures])


class FrozenImageEncoder(nn.Module):
    """A frozen pretrained ResNet and a learned projection, with the shapes of `SmallImageEncoder`."""

    def __init__(self, resnet: Any, width: int) -> None:
        super().__init__()
        self.resnet = resnet.requires_grad_(False).eval()
        channels = resnet.config.hidden_sizes[-1]
        self.projection = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, width), nn.ReLU())
        self.register_buffer("mean", 255 * torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(_IMAGENET_STD), persistent=False)

    def train(self, mode: bool = True) -> "FrozenImageEncoder":
        super().train(mode)
        self.resnet.eval()  # or its batch statistics would drift
        return self

    def forward(self, frames: Tensor) -> Tensor:
        pictures = (((part - self.mean) / self.std).permute(0, 3, 1, 2) for part in _in_parts(frames))
        return self.projection(torch.cat([_as_grid(self.resnet(part).last_hidden_state) for part in pictures]))


def pretrained_resnet(name: str) -> Any:
    """Load a ResNet by its Hugging Face name or folder, or raise `ConfigError` unless all of its weights load."""
    transformers = import_extra("transformers", extra="train")
    transformers.logging.set_verbosity_error()  # it would list the classifier's weights, which are not used
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type != "resnet":
            raise ValueError(f"it is a {config.model_type} model")
        if config.num_channels != 3:
            raise ValueError(f"it takes pictures with {config.num_channels} channel(s), and the camera's have 3")
        with explaining_out_of_memory("choose a smaller model.backbone"):
            resnet, report = transformers.ResNetModel.from_pretrained(
                name, output_loading_info=True, ignore_mismatched_sizes=True
            )
        _require_all_weights(resnet, report)
    except MemoryError:
        raise
    except Exception as error:  # transformers, the hub, safetensors and pickle each raise their own kinds
        raise ConfigError(f"model.backbone: cannot load a ResNet from {name!r}: {error}") from None
    return resnet.float()  # it may be stored in half precision


def _require_all_weights(resnet: Any, report: dict[str, Any]) -> None:
    """Transformers gives random values to the weights that it cannot load, and a frozen ResNet would keep them."""
    faults = {
        "are missing": [key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")],
        "have other shapes than config.json describes": [key for key, *_ in report["mismatched_keys"]],
        "belong to layers that config.json lacks": [key for key in report["unexpected_keys"] if "encoder." in key],
        "hold NaN or infinity": [key for key, weights in resnet.state_dict().items() if not weights.isfinite().all()],
    }
    for fault, keys in faults.items():
        if keys:
            raise ValueError(f"{len(keys)} of its weights {fault}, such as {min(keys)}")


def blank_resnet(config: dict[str, Any]) -> Any:
    """A ResNet with random weights, for a checkpoint to fill. It needs no download."""
    transformers = import_extra("transformers", extra="train")
    return transformers.ResNetModel(transformers.ResNetConfig(**config))


def _in_parts(frames: Tensor) -> tuple[Tensor, ...]:
    """Split a batch to limit a ResNet's memory. On a CPU the parts also fit the cache, and run twice as fast."""
    pixels = _PIXELS_PER_CPU_PASS if frames.is_cpu else _PIXELS_PER_GPU_PASS
    return frames.split(max(1, pixels // (frames.shape[1] * frames.shape[2])))


def _as_grid(features: Tensor) -> Tensor:
    if features.shape[2:] != (GRID_SIDE, GRID_SIDE):
        features = nn.functional.adaptive_avg_pool2d(features, GRID_SIDE)
    return features.permute(0, 2, 3, 1).flatten(1, 2)
