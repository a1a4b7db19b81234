"""SatSim behind the documented `Simulator` interface."""

import os
from typing import Any, Self

import numpy as np

from satnav_gym import geo
from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.config import ConfigSource, read_config
from satnav_gym.episodes.dataset import scenes_dir_of
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import LifecycleError, NotNavigableError
from satnav_gym.sim.factory import make_satsim
from satnav_gym.sim.satsim import SatSim
from satnav_gym.sim.simulator import AgentState, Position, Simulator


def geodesic_distance(position_a: Position, position_b: Position) -> float:
    """Metres between two `[lon, lat, alt]` positions.

    >>> round(geodesic_distance([0, 0, 50], [0, 1, 50]))
    111195
    """
    return geo.distance_m(_position(position_a), _position(position_b))


class SatSimWrapper(Simulator):
    """One agent of SatSim. `config` is a whole config or its `SIMULATOR` section."""

    def __init__(self, config: ConfigSource = None, scenes_dir: str | os.PathLike[str] | None = None) -> None:
        settings = read_config(config, section="SIMULATOR")
        self._satsim = make_satsim(settings, scenes_dir or scenes_dir_of(settings.dataset))

    @classmethod
    def around(cls, satsim: SatSim) -> Self:
        """The face of a SatSim that a task is driving too."""
        wrapper = cls.__new__(cls)
        wrapper._satsim = satsim
        return wrapper

    def reset(self, scene_id: str) -> None:
        """Load a scene. The agent has no place in it until `set_agent_state`."""
        self._satsim.enter(0, bare_scene_id(os.fspath(scene_id)))

    def set_agent_state(self, position: Position, rotation: float) -> None:
        self._satsim.place(0, self._scene_id(), np.append(_position(position), rotation))

    def get_agent_state(self) -> AgentState:
        self._satsim.require_placed(0)
        return AgentState(self._satsim.poses[0, :3], self._satsim.poses[0, 3])

    def step(self, action: Any) -> dict[str, Any]:
        self._satsim.require_placed(0)
        self._satsim.move(np.array([action_id(action)]))
        return self.get_observations()

    def get_observations(self) -> dict[str, Any]:
        frames = np.empty((1, *self._satsim.frame_shape), np.uint8)
        self._satsim.render(np.arange(1), frames)
        return {"rgb": frames[0]}

    def geodesic_distance(self, position_a: Position, position_b: Position) -> float:
        return geodesic_distance(position_a, position_b)

    def is_navigable(self, position: Position) -> bool:
        return self._satsim.are_navigable_in(self._scene_id(), _position(position)[None])

    @property
    def sensor_suite(self) -> dict[str, Any]:
        return {"rgb": {"shape": self._satsim.frame_shape, "dtype": "uint8"}}

    @property
    def action_space(self) -> list[str]:
        return list(ACTION_NAMES)

    def close(self) -> None:
        self._satsim.close()

    def _scene_id(self) -> str:
        if not self._satsim.scene_ids[0]:
            raise LifecycleError("no scene is loaded; call reset(scene_id) first")
        return self._satsim.scene_ids[0]


def _position(position: Position) -> np.ndarray:
    array = np.array(position, np.float64)
    if array.shape != (3,):
        raise NotNavigableError(f"a position is [lon, lat, alt], not {position!r}")
    return array
