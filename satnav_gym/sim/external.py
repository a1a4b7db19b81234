"""A `Backend` made of one external `Simulator` for each agent."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from satnav_gym.actions import ACTION_NAMES, IDLE, MOVE_FORWARD
from satnav_gym.errors import ConfigError, NotNavigableError, SceneError
from satnav_gym.sim.backend import Backend
from satnav_gym.sim.simulator import Simulator

_TASK_SENSORS = ("rgb", "instruction", "agent_pose")


def import_simulator_class(path: str) -> type[Simulator]:
    module, _, name = path.rpartition(".")
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        reason = error if module else "give it with its module, as in my_package.MySimulator"
        raise ConfigError(f"SIMULATOR.CLASS: cannot import {path}: {reason}") from error
    if not (isinstance(kind, type) and issubclass(kind, Simulator)):
        raise ConfigError(f"SIMULATOR.CLASS: {path} must be a subclass of satnav_gym.compat.Simulator")
    if kind.__abstractmethods__:
        raise ConfigError(f"SIMULATOR.CLASS: {path} must implement {', '.join(sorted(kind.__abstractmethods__))}")
    return kind


class ExternalBackend(Backend):
    """Steps its simulators one after another."""

    def __init__(self, simulators: list[Simulator], frame_shape: tuple[int, ...]) -> None:
        self.simulators = simulators
        self.poses = np.zeros((len(simulators), 4))
        self.blocked = np.zeros(len(simulators), bool)
        self.frame_shape = frame_shape
        self._has_seen_a_frame = False
        self._readings: list[Mapping[str, Any]] = [{} for _ in simulators]

    def check_scene(self, scene_id: str) -> None:
        try:
            self.simulators[0].reset(scene_id)
        except OSError as error:
            raise SceneError(f"scene {scene_id}: {error}") from error

    def are_navigable(self, agent: int, positions: np.ndarray) -> bool:
        return all(map(self.simulators[agent].is_navigable, positions.tolist()))

    def place(self, agent: int, scene_id: str, pose: np.ndarray) -> None:
        simulator, (*position, heading_deg) = self.simulators[agent], pose.tolist()
        simulator.reset(scene_id)
        if not simulator.is_navigable(position):
            raise NotNavigableError(f"scene {scene_id}: position {position} is not navigable")
        simulator.set_agent_state(position, heading_deg)
        self._read_pose(agent)
        self.blocked[agent] = False
        if not self._has_seen_a_frame:
            self.frame_shape, self._has_seen_a_frame = (*self._picture(agent).shape[:2], 3), True

    def move(self, actions: np.ndarray) -> None:
        for agent, action in enumerate(actions.tolist()):
            if action != IDLE:
                before = self._read_pose(agent)  # its owner may have moved the simulator directly
                self.simulators[agent].step(ACTION_NAMES[action])
                self.blocked[agent] = self._read_pose(agent) == before and action == MOVE_FORWARD

    def distances(self, agents: np.ndarray, origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows = zip(agents.tolist(), origins[:, :3].tolist(), targets.tolist(), strict=True)
        return np.array(
            [[self.simulators[agent].geodesic_distance(start, end) for end in ends] for agent, start, ends in rows],
            np.float64,
        )

    def render(self, agents: np.ndarray, frames: np.ndarray) -> None:
        for agent in agents.tolist():
            picture = self._picture(agent)
            if picture.shape != frames.shape[1:] or picture.dtype != np.uint8:
                raise ConfigError(
                    f"{type(self.simulators[agent]).__name__} gave rgb as {picture.dtype} {picture.shape}, "
                    f"not uint8 {frames.shape[1:]}; SIMULATOR.RGB_SENSOR must match its camera"
                )
            frames[agent] = picture

    def read_sensors(self, agent: int) -> dict[str, Any]:
        """What came with the agent's last frame. The task supplies the instruction and the pose itself."""
        return {name: value for name, value in self._readings[agent].items() if name not in _TASK_SENSORS}

    @property
    def sensor_spaces(self) -> dict[str, Space]:
        """The entries of `sensor_suite` that are Gymnasium spaces. It may hold anything else too."""
        suite = self.simulators[0].sensor_suite
        entries = suite.items() if isinstance(suite, Mapping) else ()
        return {name: entry for name, entry in entries if isinstance(entry, Space)}

    def close(self) -> None:
        while self.simulators:
            self.simulators.pop().close()

    def _read_pose(self, agent: int) -> list[float]:
        state = self.simulators[agent].get_agent_state()
        self.poses[agent] = (*state.position, state.rotation)
        return self.poses[agent, :3].tolist()

    def _picture(self, agent: int) -> np.ndarray:
        observations = self._readings[agent] = self.simulators[agent].get_observations()
        if "rgb" not in observations:
            raise ConfigError(f'{type(self.simulators[agent]).__name__}.get_observations() must hold "rgb"')
        return np.asarray(observations["rgb"])
