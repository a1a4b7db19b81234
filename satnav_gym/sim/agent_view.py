"""One agent of a batched backend, behind the one-agent `Simulator` interface."""

import os
from typing import Any

import numpy as np

from satnav_gym.actions import ACTION_NAMES, IDLE, action_id
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import LifecycleError, NotNavigableError
from satnav_gym.sim.backend import Backend
from satnav_gym.sim.simulator import AgentState, Position, Simulator


class AgentView(Simulator):
    """Reads and moves one agent of a backend, and leaves the others alone."""

    def __init__(self, backend: Backend, agent: int) -> None:
        self._backend, self._agent = backend, agent
        self._scene_id, self._is_placed = "", False

    def note_placed(self, scene_id: str) -> None:
        """Record that the backend's owner has put this agent in a scene."""
        self._scene_id, self._is_placed = scene_id, True

    def reset(self, scene_id: str) -> None:
        """Load a scene. Call `set_agent_state` next, to put the agent in it."""
        scene_id = bare_scene_id(os.fspath(scene_id))
        self._backend.in_bounds(scene_id, np.empty((0, 3)))
        self._scene_id, self._is_placed = scene_id, False

    def set_agent_state(self, position: Position, rotation: float) -> None:
        self._backend.place(self._agent, self._loaded_scene_id(), np.append(as_position(position), rotation))
        self._is_placed = True

    def get_agent_state(self) -> AgentState:
        self._require_placed()
        return AgentState(self._backend.poses[self._agent, :3], self._backend.poses[self._agent, 3])

    def step(self, action: Any) -> dict[str, Any]:
        self._require_placed()
        actions = np.full(len(self._backend.poses), IDLE, np.int64)
        actions[self._agent] = action_id(action)
        self._backend.move(actions)
        return self.get_observations()

    def get_observations(self) -> dict[str, Any]:
        self._require_placed()
        frames = np.empty((len(self._backend.poses), *self._backend.frame_shape), np.uint8)
        self._backend.render(np.array([self._agent]), frames)
        return {"rgb": frames[self._agent].copy()}

    def geodesic_distance(self, position_a: Position, position_b: Position) -> float:
        origins, targets = as_position(position_a)[None], as_position(position_b)[None, None]
        return self._backend.distances(np.array([self._agent]), origins, targets).item()

    def is_navigable(self, position: Position) -> bool:
        scene_id, positions = self._loaded_scene_id(), as_position(position)[None]
        if self._is_placed:
            return self._backend.are_navigable(self._agent, positions)
        # The backend does not know this agent's scene yet. SatSim can be asked about a scene by its name.
        return bool(np.all(getattr(self._backend, "are_navigable_in", self._backend.in_bounds)(scene_id, positions)))

    @property
    def sensor_suite(self) -> dict[str, Any]:
        return {"rgb": {"shape": self._backend.frame_shape, "dtype": "uint8"}}

    @property
    def action_space(self) -> list[str]:
        return list(ACTION_NAMES)

    def close(self) -> None:
        """Close the backend, unless other agents share it."""
        if len(self._backend.poses) == 1:
            self._backend.close()

    def _loaded_scene_id(self) -> str:
        if not self._scene_id:
            raise LifecycleError("no scene is loaded; call reset(scene_id) first")
        return self._scene_id

    def _require_placed(self) -> None:
        if not self._is_placed:
            raise LifecycleError("the agent is not in a scene; call reset(scene_id) and then set_agent_state() first")


def as_position(position: Position) -> np.ndarray:
    array = np.array(position, np.float64)
    if array.shape != (3,):
        raise NotNavigableError(f"a position is [lon, lat, alt], not {position!r}")
    return array
