"""Seq2Seq and CMA, after Krantz et al. 2020, "Beyond the Nav-Graph".

The same `forward` runs whole episodes in training, and one step at a time in evaluation. In the shapes, B counts
episodes, T steps and L tokens. The layers' attribute names are the keys of stored checkpoints, so they cannot change.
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
"""Classes of the distance to the goal, each half a step wide. The last one holds all greater distances."""
_MOTION_WIDTH = 32
_CELL_HEADS = 2


class EncodedInstruction(NamedTuple):
    """The features of B instructions, which are computed once for each episode."""

    features: Tensor  # (B, L, width)
    is_word: Tensor  # (B, L)


class ModelOutput(NamedTuple):
    logits: Tensor  # (B, T, actions)
    nearness: Tensor  # (B, T, NEARNESS_CLASSES)
    hidden: Tensor  # (B, width), the recurrent state after the last step


class Navigator(nn.Module):
    """The base of both models: the image and motion encoders, and the outputs."""

    gru_count: int

    def __init__(self, settings: ModelSettings, turn_deg: float, resnet: Any) -> None:
        super().__init__()
        self.turn_deg, width = turn_deg, settings.state_width
        self.hidden_widths = [odometry.STATE_WIDTH, *[width] * self.gru_count]
        self.image_encoder = (
            FrozenImageEncoder(resnet, settings.image_width) if resnet else SmallImageEncoder(settings.image_width)
        )
        self.view = nn.Sequential(
            nn.Flatten(-2), nn.Linear(GRID_CELLS * settings.image_width, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.motion_encoder = odometry.MotionEncoder(_MOTION_WIDTH)
        self.outputs = nn.Linear(width, len(ACTION_NAMES) + NEARNESS_CLASSES)

    def encode_instruction(self, tokens: Tensor) -> EncodedInstruction:
        raise NotImplementedError

    def decode(
        self, instruction: EncodedInstruction, grid: Tensor, view: Tensor, motion: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Run the GRUs. Returns the features (B, T, width) to act on, and each GRU's last state."""
        raise NotImplementedError

    def forward(
        self,
        text: Tensor | EncodedInstruction,
        frames: Tensor,
        previous: Tensor,
        is_step: Tensor,
        hidden: Tensor | None = None,
    ) -> ModelOutput:
        """Predict each step's action.

        `frames` (N, H, W, 3) holds only the steps that `is_step` (B, T) marks. `previous` (B, T) is the action
        before each step.
        """
        instruction = text if isinstance(text, EncodedInstruction) else self.encode_instruction(text)
        if hidden is None:
            hidden = torch.zeros(len(previous), sum(self.hidden_widths), device=previous.device)
        motion_state, *states = hidden.split(self.hidden_widths, -1)
        motion_state = odometry.integrate(previous, self.turn_deg, motion_state)
        # Padding takes the last real step's picture, which is a cheap gather. The loss ignores padding.
        grid = self.image_encoder(frames)
        grid = grid.index_select(0, is_step.flatten().cumsum(0) - 1).unflatten(0, is_step.shape)

        states = [state[None].contiguous() for state in states]
        features, states = self.decode(instruction, grid, self.view(grid), self.motion_encoder(motion_state), states)
        logits, nearness = self.outputs(features).split([len(ACTION_NAMES), NEARNESS_CLASSES], -1)
        return ModelOutput(logits, nearness, torch.cat([motion_state[:, -1], *(state[0] for state in states)], -1))


class Seq2Seq(Navigator):
    """A GRU whose inputs are the whole instruction as one vector, the picture and the previous action."""

    gru_count = 1

    def __init__(self, settings: ModelSettings, vocabulary_size: int, turn_deg: float, resnet: Any = None) -> None:
        super().__init__(settings, turn_deg, resnet)
        text, state = settings.text_width, settings.state_width
        self.text_encoder = TextEncoder(vocabulary_size, settings.word_width, text, is_bidirectional=False)
        self.text_norm = nn.LayerNorm(text)
        self.gru = _gru(text + state + _MOTION_WIDTH, state)

    def encode_instruction(self, tokens: Tensor) -> EncodedInstruction:
        is_word = tokens != PADDING
        last = self.text_encoder(tokens).take_along_dim(is_word.sum(1)[:, None, None] - 1, 1)
        return EncodedInstruction(self.text_norm(last), is_word[:, :1])

    def decode(
        self, instruction: EncodedInstruction, grid: Tensor, view: Tensor, motion: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        text = instruction.features.expand(-1, view.shape[1], -1)
        features, state = self.gru(torch.cat([text, view, motion], -1), states[0])
        return features, [state]


class CMA(Navigator):
    """Cross-modal attention. One GRU tracks the episode and attends to the text, the text attends to the picture's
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

    def encode_instruction(self, tokens: Tensor) -> EncodedInstruction:
        return EncodedInstruction(self.word_keys_and_values(self.text_encoder(tokens)), tokens != PADDING)

    def decode(
        self, instruction: EncodedInstruction, grid: Tensor, view: Tensor, motion: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        history, history_state = self.flight_gru(torch.cat([view, motion], -1), states[0])
        text = self._attend_to_words(history, instruction)
        sight = self._attend_to_cells(text, grid)
        mixed = self.mixer(torch.cat([history, text, sight, view, motion], -1))
        features, decision_state = self.decision_gru(mixed, states[1])
        return features + mixed, [history_state, decision_state]

    def _attend_to_words(self, history: Tensor, instruction: EncodedInstruction) -> Tensor:
        """Attention over the words. It has several heads, since the next turn and the goal are far apart in them."""
        queries, keys, values = (
            part.unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)
            for part in (self.word_query(history), *instruction.features.chunk(2, -1))
        )
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, instruction.is_word[:, None, None])
        return attended.transpose(1, 2).flatten(2)

    def _attend_to_cells(self, text: Tensor, grid: Tensor) -> Tensor:
        """Attention over the picture, and how well it matches, since what the text names may be out of view."""
        cells = self.cell_norm(grid) + self.cell_places
        fits = self.cell_query(text).unflatten(-1, (_CELL_HEADS, -1)) @ cells.mT / cells.shape[-1] ** 0.5
        return torch.cat([fits.softmax(-1) @ cells, fits.logsumexp(-1, keepdim=True)], -1).flatten(2)


ARCHITECTURES = {"seq2seq": Seq2Seq, "cma": CMA}


def _gru(input_width: int, width: int) -> nn.GRU:
    gru = nn.GRU(input_width, width, batch_first=True)
    # Update gates that remember for anything from one step to a whole episode.
    gru.bias_hh_l0.data[width : 2 * width].uniform_(-1, 3)
    return gru
