"""The interface of a simulator for one agent: what an external simulator implements.

`policy=process` also loads this file in Python 3.9, where only NumPy is installed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np

Position = Union[Sequence[float], np.ndarray]


class PositionList(list[float]):
    """`[lon, lat, alt]`: a list that also has NumPy's `tolist`, as in the original SatNav."""

    def tolist(self) -> list[float]:
        """A copy, as a plain list."""
        return list(self)


@dataclass(init=False)
class AgentState:
    """Where an agent is, and which way it faces.

    Args:
        position: Longitude and latitude in WGS84 degrees, and altitude in metres. It is copied into a list.
        rotation: The heading, in degrees clockwise from north.
    """

    position: PositionList
    rotation: float

    def __init__(self, position: Position, rotation: float) -> None:
        self.position, self.rotation = PositionList(np.asarray(position, np.float64).tolist()), float(rotation)


class Simulator(ABC):
    """The base class of a simulator for one agent. To use your own, name its subclass in `SIMULATOR.CLASS`.

    Every position is `[lon, lat, alt]`, in WGS84 degrees and metres.

    Args:
        config: The whole config, as a `DictConfig`.
        scenes_dir: The value of `DATASET.SCENES_DIR`.
    """

    def __init__(self, config: Any = None, scenes_dir: "str | None" = None) -> None:  # noqa: B027
        pass  # there is nothing to set up, but a subclass may pass its arguments on

    @abstractmethod
    def reset(self, scene_id: str) -> Any:
        """Load a scene. `set_agent_state` is called next.

        Args:
            scene_id: The scene's name, without a folder or a suffix.
        """

    @abstractmethod
    def step(self, action: Any) -> Any:
        """Carry out an action. A forward move that is blocked leaves the agent where it is.

        Args:
            action: The action's name, such as `"MOVE_FORWARD"`.
        """

    @abstractmethod
    def get_agent_state(self) -> AgentState:
        """The agent's position and heading now."""

    @abstractmethod
    def set_agent_state(self, position: Position, rotation: float) -> None:
        """Put the agent somewhere in the loaded scene.

        Args:
            position: `[lon, lat, alt]`.
            rotation: The heading, in degrees clockwise from north.
        """

    @abstractmethod
    def get_observations(self) -> dict[str, Any]:
        """What the sensors show now.

        Returns:
            At least `rgb`, a uint8 array of shape (H, W, 3).
        """

    @abstractmethod
    def geodesic_distance(self, position_a: Position, position_b: Position) -> float:
        """The distance between two positions, in metres. Success, path length and SPL are computed from it."""

    @abstractmethod
    def is_navigable(self, position: Position) -> bool:
        """Whether the agent may be at this position in the loaded scene."""

    @property
    @abstractmethod
    def sensor_suite(self) -> Any:
        """A description of the sensors."""

    @property
    @abstractmethod
    def action_space(self) -> Any:
        """The actions that `step` takes."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the simulator holds."""
