"""Muon (Jordan et al. 2024) for the weight matrices, and AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor, nn

from satnav_gym.errors import ConfigError

_WEIGHT_DECAY = 0.01
_MOMENTUM = 0.9
_WARM_UP_UPDATES = 30
_COOL_DOWN_SHARE = 0.5
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimiser:
    def __init__(self, model: nn.Module, learning_rate: float) -> None:
        self._learning_rate = learning_rate
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        tables = [each.weight for each in model.modules() if isinstance(each, nn.Embedding)]
        # Orthogonal steps suit a map between two wide layers, and not a look-up table or a narrow layer.
        matrices = {each for each in self._parameters if each.ndim > 1 and min(each.flatten(1).shape) > 16} - {*tables}
        self._parts = [
            _Muon([each for each in self._parameters if each in matrices], {"lr": learning_rate}),
            torch.optim.AdamW(
                [each for each in self._parameters if each not in matrices],
                betas=(0.9, 0.98),
                weight_decay=_WEIGHT_DECAY,
                fused=True,
            ),
        ]

    def step(self, loss: Tensor, update: int, progress: float) -> None:
        """Make one update. `progress` goes from 0 to 1 over the run, and sets the learning rate."""
        loss.backward()
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0).isfinite():
            raise ConfigError(f"training diverged at update {update + 1}; lower learning_rate")
        scale = min(1, (update + 1) / _WARM_UP_UPDATES) * min(1, (1 - progress) / _COOL_DOWN_SHARE)
        for part in self._parts:
            part.param_groups[0]["lr"] = scale * self._learning_rate
            part.step()
            part.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


class _Muon(torch.optim.Optimizer):
    """Muon in float32. Torch's own takes no convolution, and works in bfloat16, which most processors lack."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            direction = weights.grad.lerp(momentum.lerp_(weights.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            size = 0.2 * max(direction.shape) ** 0.5  # that of AdamW's steps, so that one learning rate serves both
            weights.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            weights.sub_(orthogonalised(direction).reshape(weights.shape), alpha=group["lr"] * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
