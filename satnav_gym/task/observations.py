"""The one place where observations are put together, for every interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from satnav_gym.errors import ConfigError
from satnav_gym.sim.backend import Backend
from satnav_gym.task.plugin_set import PluginSet
from satnav_gym.task.sensors import encode_instruction

Observation = dict[str, Any]


class ObservationBuilder:
    """Joins rendered frames with the pose, the instruction, the sensor plug-ins and the simulator's other sensors.

    Every array in an observation, other than the frames that the caller passes in, is a new copy.
    """

    def __init__(self, backend: Backend, agent_poses: np.ndarray, plugins: PluginSet | None) -> None:
        self._agent_poses = agent_poses
        self._plugins = plugins if plugins and plugins.sensor_spaces else None
        self._read_simulator = getattr(backend, "read_sensors", None)
        self._simulator_spaces: dict[str, Space] | None = None
        self._texts = [""] * len(agent_poses)
        self._encoded: np.ndarray | None = None

    def fix_form(self, instruction_bytes: int | None, simulator_spaces: dict[str, Space]) -> dict[str, Space]:
        """Make observations fit a Gymnasium space. Call it before any episode that will be observed begins.

        Args:
            instruction_bytes: Give the instruction as this many UTF-8 bytes. None keeps `{"text": str}`.
            simulator_spaces: The simulator's other sensors to give, as arrays of these spaces.

        Returns:
            The space of each sensor beyond the three built-in ones.
        """
        if instruction_bytes is not None:
            self._encoded = np.zeros((len(self._texts), instruction_bytes), np.uint8)
        self._simulator_spaces = simulator_spaces
        if not simulator_spaces:
            self._read_simulator = None
        plugin_spaces = self._plugins.sensor_spaces if self._plugins else {}
        if shared := sorted(plugin_spaces.keys() & simulator_spaces.keys()):
            raise ConfigError(f"the simulator and a plug-in both have a sensor {shared[0]!r}; rename the plug-in's")
        return simulator_spaces | plugin_spaces

    def set_instruction(self, agent: int, text: str) -> None:
        self._texts[agent] = text
        if self._encoded is not None:
            encode_instruction(text, self._encoded[agent])

    def one(self, agent: int, frame: np.ndarray) -> Observation:
        """One agent's observation, given its uint8 (H, W, 3) frame."""
        observation = self._built_in(agent, self._texts[agent], frame)
        if self._read_simulator or self._plugins:
            self._add_sensors([agent], [observation])
        return observation

    def each(self, agents: Sequence[int], frames: Sequence[np.ndarray]) -> list[Observation]:
        """An observation for each of some agents, given a frame for each of them."""
        pairs = zip(agents, frames, strict=True)
        observations = [self._built_in(agent, self._texts[agent], frame) for agent, frame in pairs]
        self._add_sensors(agents, observations)
        return observations

    def batch(self, frames: np.ndarray) -> Observation:
        """One observation whose arrays have a row for every agent, given uint8 (N, H, W, 3) frames."""
        observation = self._built_in(slice(None), tuple(self._texts), frames)
        if self._read_simulator:
            readings = [self._simulator_sensors(agent) for agent in range(len(frames))]
            observation |= {name: np.stack([each[name] for each in readings]) for name in readings[0]}
        if self._plugins:
            observation |= {name: values.copy() for name, values in self._plugins.observe().items()}
        return observation

    def _built_in(self, rows: int | slice, text: str | tuple[str, ...], rgb: np.ndarray) -> Observation:
        instruction = {"text": text} if self._encoded is None else self._encoded[rows].copy()
        return {"rgb": rgb, "instruction": instruction, "agent_pose": self._agent_poses[rows].copy()}

    def _add_sensors(self, agents: Sequence[int], observations: list[Observation]) -> None:
        observed = self._plugins.observe() if self._plugins and agents else {}
        for agent, observation in zip(agents, observations, strict=True):
            if self._read_simulator:
                observation |= self._simulator_sensors(agent)
            observation |= {name: values[agent].copy() for name, values in observed.items()}

    def _simulator_sensors(self, agent: int) -> Observation:
        assert self._read_simulator
        readings = self._read_simulator(agent)
        if self._simulator_spaces is None:
            return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in readings.items()}
        arrays = {}
        for name, space in self._simulator_spaces.items():
            if name not in readings or np.shape(readings[name]) != space.shape:
                given = f"shape {np.shape(readings[name])}" if name in readings else "nothing"
                raise ConfigError(f"the simulator gave {given} for its sensor {name!r}, whose shape is {space.shape}")
            arrays[name] = np.array(readings[name], space.dtype)
        return arrays
