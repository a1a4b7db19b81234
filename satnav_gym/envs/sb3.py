"""The native vector env as a Stable-Baselines3 `VecEnv`."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import AutoresetMode

from satnav_gym._runtime.extras import import_extra
from satnav_gym.envs.core import episode_option
from satnav_gym.envs.vector import SatNavVectorEnv
from satnav_gym.envs.wrappers import VectorScaleObservation

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
else:
    VecEnv = import_extra("stable_baselines3.common.vec_env", extra="train").VecEnv

_ONE_FOR_EACH_ENV = (
    "agent_state",
    "current_episode",
    "expert_action",
    "get_metrics",
    "get_state",
    "np_random",
    "np_random_seed",
)


class SatNavVecEnv(VecEnv):
    """Ready for `PPO("MultiInputPolicy", env)`: observations are scaled, and episodes are reported.

    Args:
        num_envs: How many envs step together.
        instruction: Whether observations keep the instruction, as in `ScaleObservation`.
        pose_unit_m: The unit of the pose, as in `ScaleObservation`.
        **kwargs: The arguments of `SatNavVectorEnv`.
    """

    def __init__(self, num_envs: int = 8, instruction: bool = True, pose_unit_m: float = 100.0, **kwargs: Any) -> None:
        self.native = SatNavVectorEnv(num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **kwargs)
        self._envs = VectorScaleObservation(self.native, instruction, pose_unit_m)
        self._returns, self._started = np.zeros(num_envs), time.monotonic()
        super().__init__(num_envs, self._envs.single_observation_space, self._envs.single_action_space)
        self.metadata = dict(self.native.metadata)

    def reset(self) -> Any:
        episodes = [episode_option(options) for options in self._options]
        observations, infos = self._envs.reset(seed=self._seeds, options={"episode": episodes})
        self.reset_infos = _unbatched(infos)
        self._returns[:] = 0
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, batched = self._envs.step(self._actions)
        self._returns += rewards
        last_observations, last_infos = (batched.pop("final_obs", None), _unbatched(batched.pop("final_info", {})))
        infos, dones = _unbatched(batched), terminated | truncated
        for env in np.flatnonzero(dones).tolist():
            self.reset_infos[env], infos[env] = infos[env], last_infos[env]
            elapsed_s = time.monotonic() - self._started
            infos[env]["episode"] = {"r": self._returns[env].item(), "l": infos[env]["elapsed_steps"], "t": elapsed_s}
            infos[env]["terminal_observation"] = last_observations[env]
            self._returns[env] = 0
        for info, is_truncated in zip(infos, truncated.tolist(), strict=True):
            info["TimeLimit.truncated"] = is_truncated
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.native.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """The attribute as each single env would give it: one env's spaces, seed and episode, and not the batch's."""
        is_space = attr_name in ("observation_space", "action_space")
        return self._for_each(attr_name, getattr(self if is_space else self.native, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._require_every_env(attr_name, indices)
        setattr(self.native, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        if method_name not in _ONE_FOR_EACH_ENV:
            self._require_every_env(method_name, indices)
        return self._for_each(method_name, getattr(self.native, method_name)(*args, **kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """We report episodes as `Monitor` does, which is what SB3's evaluation is asking."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _for_each(self, name: str, value: Any, indices: Any) -> list[Any]:
        return [value[env] if name in _ONE_FOR_EACH_ENV else value for env in self._get_indices(indices)]

    def _require_every_env(self, name: str, indices: Any) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"{name} applies to the whole batch, so it takes no indices")


def _unbatched(infos: dict[str, Any]) -> list[dict[str, Any]]:
    columns = {key: values.tolist() for key, values in infos.items() if not key.startswith("_")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
