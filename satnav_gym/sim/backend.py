"""The interface between the task and a simulator of a batch of agents."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import compiled, compiled_no_alloc
from satnav_gym.actions import MOVE_FORWARD, TURN_LEFT, TURN_RIGHT
from satnav_gym.errors import MissingFileError
from satnav_gym.imagery.grid import Grid


class Backend(Protocol):
    """A simulator for a batch of N agents. Name a subclass in `SIMULATOR.BACKEND._target_`.

    It is built as `cls(settings, scenes_dir, num_agents, num_threads, **arguments)`, where `settings` is the
    `SIMULATOR` section with lower-case names. A subclass sets the three attributes, and implements `are_navigable`,
    `place`, `move` and `render`. The other methods have defaults. `agents` is always an int64 array of indices into
    the batch.

    For sensors beyond the camera, add `read_sensors(agent)`, which returns a dict of one agent's values and is called
    after `render`. An optional attribute `sensor_spaces` gives their Gymnasium spaces by name.

    Attributes:
        poses: float64 (N, 4). Longitude, latitude, altitude and heading. Update it in place; do not replace it.
        blocked: bool (N,). Whether the agent's last action was a forward move that was refused.
        frame_shape: (H, W, 3). An external simulator's is known only once an agent has been placed.
    """

    poses: np.ndarray
    blocked: np.ndarray
    frame_shape: tuple[int, ...]

    @abstractmethod
    def are_navigable(self, agent: int, positions: np.ndarray) -> bool:
        """Whether all of (M, 3) positions are navigable in this agent's scene."""

    @abstractmethod
    def place(self, agent: int, scene_id: str, pose: np.ndarray) -> None:
        """Put an agent in a scene at a float64 (4,) pose, or raise `NotNavigableError`."""

    @abstractmethod
    def move(self, actions: np.ndarray) -> None:
        """Carry out int64 (N,) actions, and update `poses` and `blocked`. An action of -1 leaves its agent alone."""

    @abstractmethod
    def render(self, agents: np.ndarray, frames: np.ndarray) -> None:
        """Draw these agents' rows of `frames`, which is uint8 (N, H, W, 3)."""

    def in_bounds(self, scene_id: str, positions: np.ndarray) -> np.ndarray:
        """A quick test of which (M, 3) positions may be navigable, as bool (M,). Raises if the scene is missing."""
        return np.ones(len(positions), bool)

    def check_scene(self, scene_id: str) -> None:
        """Raise an error if a scene is missing, or if a sample of it cannot be read or holds no imagery."""
        self.in_bounds(scene_id, np.empty((0, 3)))

    def distances(self, agents: np.ndarray, origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """float64 (M, K) metres from each of M poses or positions to its (M, K, 3) targets, in that agent's scene."""
        return geodesic_distances(origins, targets)

    def overview(self, agent: int, grid: Grid) -> np.ndarray | None:
        """A north-up picture of part of the agent's scene for the top-down map, or None for a plain background."""
        return None

    def close(self) -> None:
        """Release whatever the simulator holds."""
        return None


def require_scenes(backend: Backend, scene_ids: Iterable[str]) -> None:
    """Read the scenes' headers, and name all that are missing at once."""
    missing = []
    for scene_id in dict.fromkeys(scene_ids):
        try:
            backend.in_bounds(scene_id, np.empty((0, 3)))
        except MissingFileError as error:
            missing.append((scene_id, error))
    if missing:
        others = ", ".join(scene_id for scene_id, _ in missing[1:])
        raise MissingFileError(f"{missing[0][1]}; also missing: {others}" if others else str(missing[0][1]))


def swap_hint(backend: Backend, scene_id: str, position: Sequence[float] | np.ndarray) -> str:
    """A hint to add to an error message, if a position lies in its scene only with its two coordinates swapped."""
    lon, lat, altitude_m = position[:3]
    as_given, swapped = backend.in_bounds(
        scene_id, np.array([(lon, lat, altitude_m), (lat, lon, altitude_m)], np.float64)
    )
    return "; latitude and longitude look swapped, and the order is [lon, lat, alt]" if swapped and not as_given else ""


@compiled_no_alloc
def apply_action(pose: np.ndarray, action: int, step_m: float, turn_deg: float) -> None:
    """What an action does to a pose where nothing is in the way."""
    if action == MOVE_FORWARD:
        pose[0], pose[1] = geo.travel(pose[0], pose[1], pose[3], step_m)
    elif action == TURN_LEFT:
        pose[3] = geo.wrap_heading(pose[3] - turn_deg)
    elif action == TURN_RIGHT:
        pose[3] = geo.wrap_heading(pose[3] + turn_deg)


@compiled
def geodesic_distances(origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
    out = np.empty(targets.shape[:2])
    for row in range(targets.shape[0]):
        for column in range(targets.shape[1]):
            out[row, column] = geo.distance_m(origins[row], targets[row, column])
    return out
