"""Instructions and pictures as features."""

from typing import Any

import torch
from torch import Tensor, nn

from satnav_gym._runtime.extras import import_extra
from satnav_gym.baselines.classic.vocabulary import PADDING, UNKNOWN
from satnav_gym.errors import ConfigError

GRID_SIDE = 4
GRID_CELLS = GRID_SIDE**2
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PIXELS_PER_CPU_PASS = 2**19
_PIXELS_PER_GPU_PASS = 2**23


class TextEncoder(nn.Module):
    """Tokens (B, L) to features (B, L, width). Padding changes no real token's features."""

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
    """Frames, uint8 (N, H, W, 3), to a grid of features (N, cells, width)."""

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
    """The same from a pretrained ResNet, of which only a last projection learns."""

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
    transformers = import_extra("transformers", extra="train")
    transformers.logging.set_verbosity_error()  # it would list the classifier's weights, which we leave
    transformers.logging.disable_progress_bar()
    try:
        # Given another kind of model, transformers would go on with random weights.
        if (kind := transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type) != "resnet":
            raise ValueError(f"it is a {kind} model")
        return transformers.ResNetModel.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ConfigError(f"model.backbone: cannot load a ResNet from {name!r}: {error}") from None


def blank_resnet(config: dict[str, Any]) -> Any:
    """For a checkpoint to fill, which needs no download."""
    transformers = import_extra("transformers", extra="train")
    return transformers.ResNetModel(transformers.ResNetConfig(**config))


def _in_parts(frames: Tensor) -> tuple[Tensor, ...]:
    """Parts bound a ResNet's memory. On a CPU they also stay in the cache, which is nearly twice as quick."""
    pixels = _PIXELS_PER_CPU_PASS if frames.is_cpu else _PIXELS_PER_GPU_PASS
    return frames.split(max(1, pixels // (frames.shape[1] * frames.shape[2])))


def _as_grid(features: Tensor) -> Tensor:
    if features.shape[2:] != (GRID_SIDE, GRID_SIDE):
        features = nn.functional.adaptive_avg_pool2d(features, GRID_SIDE)
    return features.permute(0, 2, 3, 1).flatten(1, 2)
