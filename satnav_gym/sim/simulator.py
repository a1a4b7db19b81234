"""The interface of a simulator for one agent: what an external simulator implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Position: TypeAlias = Sequence[float] | np.ndarray


@dataclass(init=False, eq=False)
class AgentState:
    position: np.ndarray
    """float64 longitude, latitude and altitude."""
    rotation: float
    """Degrees clockwise from north."""

    def __init__(self, position: Position, rotation: float) -> None:
        self.position, self.rotation = np.array(position, np.float64), float(rotation)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AgentState):
            return NotImplemented
        return np.array_equal(self.position, other.position) and self.rotation == other.rotation


class Simulator(ABC):
    """Name a subclass in `SIMULATOR.CLASS`. It is built with the whole config and `DATASET.SCENES_DIR`."""

    def __init__(self, config: Any = None, scenes_dir: str | None = None) -> None:  # noqa: B027
        """There is nothing to set up, but a subclass may pass its arguments on."""

    @abstractmethod
    def reset(self, scene_id: str) -> Any:
        """Load a scene by its logical name."""

    @abstractmethod
    def step(self, action: Any) -> Any:
        """Carry out an action, given by name. A forward move that is blocked leaves the agent where it is."""

    @abstractmethod
    def get_agent_state(self) -> AgentState: ...

    @abstractmethod
    def set_agent_state(self, position: Position, rotation: float) -> None: ...

    @abstractmethod
    def get_observations(self) -> dict[str, Any]:
        """At least `rgb`: uint8 of shape (H, W, 3)."""

    @abstractmethod
    def geodesic_distance(self, position_a: Position, position_b: Position) -> float:
        """Metres. The measures are built on this."""

    @abstractmethod
    def is_navigable(self, position: Position) -> bool: ...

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
