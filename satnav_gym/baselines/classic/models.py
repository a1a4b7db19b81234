"""Seq2Seq and CMA, after Krantz et al. 2020, "Beyond the Nav-Graph".

One `forward` serves training, on whole flights, and flying, a step at a time. B counts flights, T steps and L tokens.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.baselines.classic import odometry
from satnav_gym.baselines.classic.encoders import GRID_CELLS, FrozenImageEncoder, SmallImageEncoder, TextEncoder
from satnav_gym.baselines.classic.settings import ATTENTION_HEADS, ModelSettings
from satnav_gym.baselines.classic.vocabulary import PADDING

NEARNESS_CLASSES = 12
"""Distances to the goal in half steps. The last class is all that lies further off."""
_MOTION_WIDTH = 32
_CELL_HEADS = 2


class Reading(NamedTuple):
    """What a model keeps of its instructions."""

    features: Tensor  # (B, L, width)
    is_word: Tensor  # (B, L)


class Decision(NamedTuple):
    logits: Tensor  # (B, T, actions)
    nearness: Tensor  # (B, T, NEARNESS_CLASSES)
    memory: Tensor  # (B, width), to go on from


class Navigator(nn.Module):
    """What the two models share: the image and motion encoders, and the outputs."""

    gru_count: int

    def __init__(self, settings: ModelSettings, turn_deg: float, resnet: Any) -> None:
        super().__init__()
        self.turn_deg, width = turn_deg, settings.state_width
        self.memory_widths = [odometry.STATE_WIDTH, *[width] * self.gru_count]
        self.image_encoder = (
            FrozenImageEncoder(resnet, settings.image_width) if resnet else SmallImageEncoder(settings.image_width)
        )
        self.view = nn.Sequential(
            nn.Flatten(-2), nn.Linear(GRID_CELLS * settings.image_width, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.motion_encoder = odometry.MotionEncoder(_MOTION_WIDTH)
        self.outputs = nn.Linear(width, len(ACTION_NAMES) + NEARNESS_CLASSES)

    def read(self, tokens: Tensor) -> Reading:
        raise NotImplementedError

    def think(
        self, reading: Reading, grid: Tensor, view: Tensor, motion: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """The features (B, T, width) to act on, and each GRU's last state."""
        raise NotImplementedError

    def forward(
        self, text: Tensor | Reading, frames: Tensor, previous: Tensor, is_step: Tensor, memory: Tensor | None = None
    ) -> Decision:
        """`frames` holds only the steps that `is_step` (B, T) marks. `previous` (B, T) is the action before each."""
        reading = text if isinstance(text, Reading) else self.read(text)
        if memory is None:
            memory = torch.zeros(len(previous), sum(self.memory_widths), device=previous.device)
        reckoned, *states = memory.split(self.memory_widths, -1)
        reckoned = odometry.reckon(previous, self.turn_deg, reckoned)
        # Padding takes the last real step's picture, which is a cheap gather. Nothing after it counts.
        grid = self.image_encoder(frames)
        grid = grid.index_select(0, is_step.flatten().cumsum(0) - 1).unflatten(0, is_step.shape)

        states = [state[None].contiguous() for state in states]
        features, states = self.think(reading, grid, self.view(grid), self.motion_encoder(reckoned), states)
        logits, nearness = self.outputs(features).split([len(ACTION_NAMES), NEARNESS_CLASSES], -1)
        return Decision(logits, nearness, torch.cat([reckoned[:, -1], *(state[0] for state in states)], -1))


class Seq2Seq(Navigator):
    """The whole instruction as one vector, with the picture and the previous action, into a GRU."""

    gru_count = 1

    def __init__(self, settings: ModelSettings, vocabulary_size: int, turn_deg: float, resnet: Any = None) -> None:
        super().__init__(settings, turn_deg, resnet)
        text, state = settings.text_width, settings.state_width
        self.text_encoder = TextEncoder(vocabulary_size, settings.word_width, text, is_bidirectional=False)
        self.text_norm = nn.LayerNorm(text)
        self.gru = _gru(text + state + _MOTION_WIDTH, state)

    def read(self, tokens: Tensor) -> Reading:
        is_word = tokens != PADDING
        last = self.text_encoder(tokens).take_along_dim(is_word.sum(1)[:, None, None] - 1, 1)
        return Reading(self.text_norm(last), is_word[:, :1])

    def think(
        self, reading: Reading, grid: Tensor, view: Tensor, motion: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        text = reading.features.expand(-1, view.shape[1], -1)
        features, state = self.gru(torch.cat([text, view, motion], -1), states[0])
        return features, [state]


class CMA(Navigator):
    """Cross-modal attention. One GRU follows the flight and attends to the text, the text attends to the picture's
    grid, and a second GRU decides.
    """

    gru_count = 2

    def __init__(self, settings: ModelSettings, vocabulary_size: int, turn_deg: float, resnet: Any = None) -> None:
        super().__init__(settings, turn_deg, resnet)
        text, image, state = settings.text_width, settings.image_width, settings.state_width
        self.text_encoder = TextEncoder(vocabulary_size, settings.word_width, text, is_bidirectional=True)
        self.word_keys_and_values = nn.Sequential(nn.LayerNorm(text), nn.Linear(text, 2 * text))
        self.flight_gru = _gru(state + _MOTION_WIDTH, state)
        self.word_query = nn.Linear(state, text)
        self.cell_norm = nn.LayerNorm(image)
        self.cell_places = nn.Parameter(0.5 * torch.randn(GRID_CELLS, image))
        self.cell_query = nn.Linear(text, _CELL_HEADS * image)
        width = 2 * state + text + _CELL_HEADS * (image + 1) + _MOTION_WIDTH
        self.mixer = nn.Sequential(nn.Linear(width, state), nn.LayerNorm(state), nn.ReLU())
        self.decision_gru = _gru(state, state)

    def read(self, tokens: Tensor) -> Reading:
        return Reading(self.word_keys_and_values(self.text_encoder(tokens)), tokens != PADDING)

    def think(
        self, reading: Reading, grid: Tensor, view: Tensor, motion: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        flight, flight_state = self.flight_gru(torch.cat([view, motion], -1), states[0])
        text = self._attend_to_words(flight, reading)
        sight = self._attend_to_cells(text, grid)
        mixed = self.mixer(torch.cat([flight, text, sight, view, motion], -1))
        features, decision_state = self.decision_gru(mixed, states[1])
        return features + mixed, [flight_state, decision_state]

    def _attend_to_words(self, flight: Tensor, reading: Reading) -> Tensor:
        """Several heads, since the next turn and the goal's name are far apart in the text."""
        queries, keys, values = (
            part.unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)
            for part in (self.word_query(flight), *reading.features.chunk(2, -1))
        )
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, reading.is_word[:, None, None])
        return attended.transpose(1, 2).flatten(2)

    def _attend_to_cells(self, text: Tensor, grid: Tensor) -> Tensor:
        """What the text picks out of the picture and, as the thing named may be out of view, how well it fits."""
        cells = self.cell_norm(grid) + self.cell_places
        fits = self.cell_query(text).unflatten(-1, (_CELL_HEADS, -1)) @ cells.mT / cells.shape[-1] ** 0.5
        return torch.cat([fits.softmax(-1) @ cells, fits.logsumexp(-1, keepdim=True)], -1).flatten(2)


ARCHITECTURES = {"seq2seq": Seq2Seq, "cma": CMA}


def _gru(input_width: int, width: int) -> nn.GRU:
    gru = nn.GRU(input_width, width, batch_first=True)
    # Update gates that remember for anything from one step to a whole flight.
    gru.bias_hh_l0.data[width : 2 * width].uniform_(-1, 3)
    return gru
