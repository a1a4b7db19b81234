"""Demonstrations read from an export."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from satnav_gym.baselines.classic import odometry
from satnav_gym.baselines.classic.batches import Demonstration
from satnav_gym.config import Config
from satnav_gym.errors import OutputError
from satnav_gym.trajectories import ExportedTrajectories
from satnav_gym.trajectories.layout import ANNOTATIONS


class ExportedDemonstrations:
    """An export's trajectories as an endless shuffled sequence, in which each epoch has every trajectory once."""

    def __init__(self, folder: str, config: Config, seed: int, num_threads: int) -> None:
        camera = config.simulator.rgb_sensor
        self._trajectories = ExportedTrajectories(folder, image_size=(camera.height, camera.width))
        if not self._trajectories:
            raise OutputError(f"{folder} holds no trajectories")
        self.instructions = self._trajectories.instructions
        self.annotations = Path(folder, ANNOTATIONS).expanduser()
        self._turn_deg, self._seed, self._num_threads = config.simulator.turn_angle, seed, num_threads

    def demonstrations(self, first: int, count: int) -> list[Demonstration]:
        size = len(self._trajectories)
        indices = [_order(self._seed, place // size, size)[place % size] for place in range(first, first + count)]
        with ThreadPoolExecutor(self._num_threads) as threads:
            return list(threads.map(self._demonstration, indices))

    def _demonstration(self, index: int) -> Demonstration:
        _, instruction, frames, actions = self._trajectories[index]
        previous = torch.as_tensor(odometry.previous_actions(actions))[None]
        places = odometry.integrate(previous, self._turn_deg, torch.zeros(1, odometry.STATE_WIDTH))[0, :, :2]
        # An export does not say where the goal is, so the place where the expert stopped is used instead.
        return Demonstration(instruction, frames, actions, actions, (places - places[-1]).norm(dim=-1).numpy())


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
