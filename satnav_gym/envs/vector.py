"""`SatNav-v0` for many agents at once, in one process and over one cache of tiles."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from satnav_gym._runtime.threads import available_cores
from satnav_gym.actions import ACTION_NAMES, IDLE, action_ids
from satnav_gym.config import ConfigSource
from satnav_gym.envs.arguments import (
    ImageSize,
    PathLike,
    PlainSpec,
    checked_count,
    checked_render_mode,
    config_with_shortcuts,
)
from satnav_gym.envs.buffers import RecycledBuffers
from satnav_gym.envs.core import IDENTITY_KEYS, EnvCore, Snapshot, episode_option
from satnav_gym.envs.single import METADATA, Info, Observation
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError, LifecycleError
from satnav_gym.sim.simulator import AgentState


class SatNavVectorEnv(PlainSpec, VectorEnv):
    """Gives the same bytes as a `SyncVectorEnv` of single envs.

    >>> import gymnasium
    >>> envs = gymnasium.make_vec("SatNav-v0", num_envs=8, image_size=84)
    >>> observations, infos = envs.reset(seed=0)
    >>> observations, rewards, terminated, truncated, infos = envs.step(envs.unwrapped.expert_action())
    >>> observations["rgb"].shape
    (8, 84, 84, 3)
    >>> envs.close()
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        config: ConfigSource = None,
        *,
        data_path: PathLike | None = None,
        scenes_dir: PathLike | None = None,
        split: str | None = None,
        image_size: ImageSize | None = None,
        max_steps: int | None = None,
        text: bool = False,
        render_mode: str | None = None,
        num_threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
    ) -> None:
        """The last two are `gym.make`'s. As there, `max_episode_steps` can only lower the env's own cap."""
        self.num_envs = checked_count("num_envs", num_envs)
        self.num_threads = available_cores() if num_threads is None else checked_count("num_threads", num_threads)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.render_mode, self.copy = checked_render_mode(render_mode), copy
        self.config = config_with_shortcuts(config, data_path, scenes_dir, split, image_size, max_steps)
        if max_episode_steps and 0 < max_episode_steps < self.config.environment.max_episode_steps:
            capped = msgspec.structs.replace(self.config.environment, max_episode_steps=max_episode_steps)
            self.config = msgspec.structs.replace(self.config, environment=capped)

        self._core = EnvCore(self.config, text, self.num_envs, self.num_threads)
        self._task, self._states = self._core.task, self._core.task.states
        self._columns = {name: self._states[name] for name in self._states.dtype.names or ()}
        self._everyone = np.ones(self.num_envs, bool)
        self._buffers = RecycledBuffers(self._core.frames_shape)
        self._reused_frames = None if copy else self._buffers.take()
        self._has_begun = False
        self.single_observation_space = self._core.observation_space
        self.single_action_space = spaces.Discrete(len(ACTION_NAMES))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """An integer seeds env `i` with `seed + i`. The options are `episode` and `reset_mask`."""
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        seeds = [None if each is None else int(each) for each in self._one_each("seed", seed)]
        picked = self._one_each("options['episode']", episode_option(options, others=("reset_mask",)))
        indices = [None if each is None else self._core.sampler.index_of(each) for each in picked]
        mask = np.asarray((options or {}).get("reset_mask", self._everyone))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ConfigError(f"reset_mask must be {self.num_envs} booleans, not {mask.dtype} {mask.shape}")
        if not mask.all():
            self._require_begun()
        for env in np.flatnonzero(mask).tolist():
            self._core.reset(env, seeds[env], indices[env])
        self._has_begun = True
        return self._observations(self._render()), self._infos(mask)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        """If any action is bad, this raises before any agent moves."""
        self._require_begun()
        actions, columns = action_ids(actions, self.num_envs), self._columns
        restarting = self._ended() if self.autoreset_mode == AutoresetMode.NEXT_STEP else []
        for env in restarting:
            actions[env] = IDLE
        self._task.step(actions)
        for env in restarting:
            self._core.reset(env)

        rewards, terminated = columns["reward"].copy(), columns["stop_called"].copy()
        truncated = columns["max_steps_reached"] & ~terminated
        frames = self._render()
        finals = self._restart_ended(frames) if self.autoreset_mode == AutoresetMode.SAME_STEP else {}
        return (self._observations(frames), rewards, terminated, truncated, self._infos(self._everyone) | finals)

    def render(self) -> Any:
        """Each camera's picture."""
        if self.render_mode is None:
            return None
        self._require_begun()
        return tuple(self._task.render())

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_buffers"):  # Gymnasium 1.2 also closes an env whose constructor raised
            self._core.close()
            self._buffers.close()

    @property
    def episodes(self) -> list[VLNEpisode]:
        return self._core.episodes

    @property
    def current_episode(self) -> tuple[VLNEpisode | None, ...]:
        return tuple(map(self._core.current_episode, range(self.num_envs)))

    @property
    def agent_state(self) -> tuple[AgentState, ...]:
        return tuple(map(self._core.agent_state, range(self.num_envs)))

    def expert_action(self) -> np.ndarray:
        """What the expert would do now in each env."""
        self._require_begun()
        return self._columns["expert_action"].copy()

    def get_metrics(self) -> tuple[dict[str, Any], ...]:
        """Each env's measures. They are not stacked, since top-down maps differ in size."""
        self._require_begun()
        return tuple(map(self._task.metrics, range(self.num_envs)))

    def set_route_fraction(self, low: float, high: float) -> None:
        """From each env's next reset on, start between these fractions of the way along the route."""
        self._core.set_route_fraction(low, high)

    def get_state(self) -> list[Snapshot]:
        return list(map(self._core.snapshot, range(self.num_envs)))

    def set_state(self, state: Snapshot | Sequence[Snapshot]) -> tuple[Observation, Info]:
        """Go back to a snapshot for each env. A single snapshot is given to all, for a group of rollouts."""
        snapshots = self._one_each("state", [state] * self.num_envs if isinstance(state, Snapshot) else state)
        for snapshot in snapshots:
            self._core.check(snapshot)
        for env, snapshot in enumerate(snapshots):
            self._core.restore(env, snapshot)
        self._has_begun = True
        return self._observations(self._render()), self._infos(self._everyone)

    @property  # type: ignore[misc]  # as in Gymnasium's own vector envs, there is no one generator to set
    def np_random(self) -> Any:
        """Each env's own generator."""
        return tuple(sampler_state.generator for sampler_state in self._core.sampler_states)

    @property
    def np_random_seed(self) -> Any:
        return tuple(sampler_state.seed for sampler_state in self._core.sampler_states)

    def _require_begun(self) -> None:
        if not self._has_begun:
            raise LifecycleError("no episode has begun; call reset() for every env first")

    def _one_each(self, name: str, values: Any) -> list[Any]:
        if values is None or isinstance(values, str | int | np.integer):
            return [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ConfigError(f"{name} has {len(values)} entries, for {self.num_envs} envs")
        return list(values)

    def _ended(self) -> list[int]:
        return (~self._columns["is_active"]).nonzero()[0].tolist()

    def _render(self) -> np.ndarray:
        return self._task.render(out=self._buffers.take() if self._reused_frames is None else self._reused_frames)

    def _restart_ended(self, frames: np.ndarray) -> Info:
        """Reset the envs that this step ended, redraw their frames, and give what they last showed."""
        if not (ended := self._ended()):
            return {}
        mask, last_observations = ~self._columns["is_active"], np.full(self.num_envs, None, object)
        last_infos = self._infos(mask)
        for env in ended:
            last_observations[env] = self._core.observation(env, frames[env].copy())
            self._core.reset(env)
        self._task.render(np.array(ended), frames)
        return {
            "final_obs": last_observations,
            "_final_obs": mask,
            "final_info": last_infos,
            "_final_info": mask.copy(),
        }

    def _observations(self, frames: np.ndarray) -> Observation:
        core = self._core
        instructions = {"text": tuple(core.texts)} if core.text else core.instructions.copy()
        return {"agent_pose": self._columns["agent_pose"].copy(), "instruction": instructions, "rgb": frames}

    def _infos(self, mask: np.ndarray) -> Info:
        """Gymnasium's layout: an array for each key, and under `_key` the envs for which it holds."""
        infos = {key: self._columns[key].copy() for key in self._core.info_keys}
        if mask is not self._everyone:
            for values in infos.values():
                values[~mask] = 0
        if self._core.text:
            identities = [self._core.identity(env) if is_in else {} for env, is_in in enumerate(mask)]
            infos |= {key: np.array([each.get(key) for each in identities], object) for key in IDENTITY_KEYS}
        return infos | {f"_{key}": mask.copy() for key in infos}


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        choices = ", ".join(each.value for each in AutoresetMode)
        raise ConfigError(f"autoreset_mode cannot be {mode!r}; the choices are {choices}") from None
