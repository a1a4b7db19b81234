"""Demonstrations read from exports: the expert's own episodes, and a model's that the expert labelled."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch

from satnav_gym.baselines.classic import odometry
from satnav_gym.baselines.classic.batches import Demonstration
from satnav_gym.baselines.classic.rollouts import MAX_DISAGREEMENTS
from satnav_gym.config import Config
from satnav_gym.trajectories.reading import open_export


class ExportedDemonstrations:
    """The episodes of one or more exports, with their frames at the config's size."""

    def __init__(self, folders: Sequence[str], config: Config, seed: int, num_threads: int) -> None:
        self.exports = [open_export(folder, config) for folder in folders]
        self.instructions = [text for export in self.exports for text in export.instructions]
        self._places = [(export, index) for export in self.exports for index in range(len(export))]
        self._simulator, self._seed, self._num_threads = config.simulator, seed, num_threads

    def __len__(self) -> int:
        return len(self._places)

    def demonstrations(self, first: int, count: int) -> list[Demonstration]:
        """Part of an endless shuffled sequence, in which each epoch has every episode once."""
        size = len(self)
        return self.read(_order(self._seed, place // size, size)[place % size] for place in range(first, first + count))

    def read(self, indices: Iterable[int]) -> list[Demonstration]:
        with ThreadPoolExecutor(self._num_threads) as threads:
            return list(threads.map(self._demonstration, indices))

    def _demonstration(self, place: int) -> Demonstration:
        export, index = self._places[place]
        labels = export.labels(index)
        taken, expert_actions = np.array(labels.taken), np.array(labels.expert_actions())
        if labels.distances_to_goal:
            steps_to_goal = np.array(labels.distances_to_goal) / self._simulator.forward_step_size
        else:  # The expert's export does not say where the goal is, so the place where it stopped is used instead.
            previous = torch.as_tensor(odometry.previous_actions(taken))[None]
            start = torch.zeros(1, odometry.STATE_WIDTH)
            places = odometry.integrate(previous, self._simulator.turn_angle, start)[0, :, :2]
            steps_to_goal = (places - places[-1]).norm(dim=-1).numpy()
        # As in a round of DAgger, an episode ends where the model is lost.
        lost_at = (taken != expert_actions).tobytes().find(b"\1" * MAX_DISAGREEMENTS)
        end = len(taken) if lost_at < 0 else lost_at + MAX_DISAGREEMENTS
        frames = np.stack(export.frames(index, labels, range(end)))
        return Demonstration(export.instructions[index], frames, taken[:end], expert_actions[:end], steps_to_goal[:end])


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
