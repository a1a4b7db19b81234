"""Observations for ordinary networks, whose first layer saturates on raw bytes and on metres."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from satnav_gym.envs.single import Info, Observation
from satnav_gym.errors import ConfigError

_POSE_LIMIT = 100.0


class _Scaling:
    """Works on one observation or on a batch."""

    def __init__(self, space: Any, instruction: bool, pose_unit_m: float) -> None:
        if instruction and not isinstance(space["instruction"], spaces.Box):
            raise ConfigError("text cannot be scaled: make the env with text=False, or pass instruction=False")
        if not pose_unit_m > 0:
            raise ConfigError(f"pose_unit_m must be above zero, not {pose_unit_m}")
        self._keeps_instruction = instruction
        self._pose_units = np.array([pose_unit_m, pose_unit_m, 1, 1], np.float32)
        # The same bounds whatever the step cap, since libraries refuse a model that was saved with others.
        self._pose_limits = limits = np.array([_POSE_LIMIT, _POSE_LIMIT, 1, 1], np.float32)
        parts = dict(space.spaces, agent_pose=spaces.Box(-limits, limits, dtype=np.float32))
        if instruction:
            parts["instruction"] = spaces.Box(0, 1, space["instruction"].shape, np.float32)
        else:
            del parts["instruction"]
        self.space = spaces.Dict(parts)

    def __call__(self, observation: Observation) -> Observation:
        pose = (observation["agent_pose"] / self._pose_units).clip(-self._pose_limits, self._pose_limits)
        scaled = observation | {"agent_pose": pose}
        if self._keeps_instruction:
            scaled["instruction"] = observation["instruction"] * np.float32(1 / 255)
        else:
            del scaled["instruction"]
        return scaled


class ScaleObservation(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """Gives the pose in units of `pose_unit_m`, and the instruction's bytes in [0, 1] or not at all.

    `rgb` stays uint8, which is how RL libraries recognise a picture. Other sensors are unchanged.

    Args:
        env: A `SatNav-v0` env.
        instruction: True gives the instruction as float32 (L,). False drops it.
        pose_unit_m: The distance in metres that becomes 1 in `agent_pose`.

    Raises:
        ConfigError: `instruction` is True, and the env was made with `text=True`.
    """

    def __init__(self, env: gymnasium.Env, instruction: bool = True, pose_unit_m: float = 100.0) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, instruction=instruction, pose_unit_m=pose_unit_m)
        super().__init__(env)
        self._scaling = _Scaling(env.observation_space, instruction, pose_unit_m)
        self.observation_space = self._scaling.space

    def observation(self, observation: Observation) -> Observation:
        return self._scaling(observation)


class VectorScaleObservation(VectorWrapper):
    """`ScaleObservation` for a vector env, with the same arguments. It works in every autoreset mode."""

    def __init__(self, env: VectorEnv, instruction: bool = True, pose_unit_m: float = 100.0) -> None:
        super().__init__(env)
        self._scaling = _Scaling(env.single_observation_space, instruction, pose_unit_m)
        self.single_observation_space = self._scaling.space
        self.observation_space = batch_space(self._scaling.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Observation, Info]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._scaling(observations), infos

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, Info]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        for env in np.flatnonzero(infos.get("_final_obs", ())):
            infos["final_obs"][env] = self._scaling(infos["final_obs"][env])
        return self._scaling(observations), rewards, terminated, truncated, infos
