"""`SatNav-v0` for many agents at once, in one process and over one cache of tiles."""

from collections.abc import Sequence
from typing import Any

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
from satnav_gym.task import VLNTask


class SatNavVectorEnv(PlainSpec, VectorEnv):
    """N copies of `SatNavEnv` that step in one call. It gives the same bytes as a `SyncVectorEnv` of single envs.

    Actions are int (N,). Each array of the observation and of `info` has a first axis of N. The arguments that are
    not listed here are those of `SatNavEnv`.

    Args:
        num_envs: N.
        num_threads: How many threads render and read tiles. The default is the number of available cores.
        autoreset_mode: "NextStep", "SameStep" or "Disabled", as a string or as Gymnasium's `AutoresetMode`.
        copy: With False, each step overwrites the `rgb` array of the step before.
        max_episode_steps: The step cap, under the name that `gym.make` gives it.
        disable_env_checker: Accepted because `gym.make_vec` passes it on. It has no effect.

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
        self.num_envs = checked_count("num_envs", num_envs)
        self.num_threads = available_cores() if num_threads is None else checked_count("num_threads", num_threads)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.render_mode, self.copy = checked_render_mode(render_mode), copy
        shortcuts = (data_path, scenes_dir, split, image_size, max_steps, max_episode_steps)
        self.config = config_with_shortcuts(config, *shortcuts)
        self._core = EnvCore(self.config, text, self.num_envs, self.num_threads)
        self._mask_keys = [f"_{key}" for key in (*self._core.task.info_columns, *(IDENTITY_KEYS if text else ()))]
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
        """Begin an episode in every env, or in some.

        Args:
            seed: One seed for each env, or an integer, which seeds env `i` with `seed + i`.
            options: `episode` gives a key, an index or None for each env. `reset_mask`, bool (N,), picks the envs.

        Returns:
            The batch of observations, and `info`.
        """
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
        return self._core.task.sensors.batch(self._render()), self._infos(mask)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Take one action in each env.

        Args:
            actions: (N,) numbers or names.

        Returns:
            The observations, float64 (N,) rewards, bool (N,) `terminated` and `truncated`, and `info`.

        Raises:
            ActionError: An action is unknown or not allowed. No agent moves.
        """
        self._require_begun()
        actions, state = action_ids(actions, self.num_envs), self._core.task.state
        restarting = self._ended() if self.autoreset_mode == AutoresetMode.NEXT_STEP else []
        for env in restarting:
            actions[env] = IDLE
        self._core.task.step(actions)
        for env in restarting:
            self._core.reset(env)

        rewards, terminated = state.reward.copy(), state.stop_called.copy()
        truncated = state.max_steps_reached & ~terminated
        frames = self._render()
        finals = self._restart_ended(frames) if self.autoreset_mode == AutoresetMode.SAME_STEP else {}
        observations = self._core.task.sensors.batch(frames)
        return observations, rewards, terminated, truncated, self._infos(self._everyone) | finals

    def render(self) -> Any:
        """Each camera's picture."""
        if self.render_mode is None:
            return None
        self._require_begun()
        return tuple(self._core.task.render())

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_buffers"):  # Gymnasium 1.2 also closes an env whose constructor raised
            self._core.close()
            self._buffers.close()

    @property
    def task(self) -> VLNTask:
        """The task behind the envs, in which env `i` is agent `i`."""
        return self._core.task

    @property
    def episodes(self) -> list[VLNEpisode]:
        """The episodes in file order, after the dataset's filters."""
        return self._core.episodes

    @property
    def current_episode(self) -> tuple[VLNEpisode | None, ...]:
        """Each env's episode."""
        return tuple(map(self._core.current_episode, range(self.num_envs)))

    @property
    def agent_state(self) -> tuple[AgentState, ...]:
        """Each env's position and heading."""
        return tuple(map(self._core.task.agent_state, range(self.num_envs)))

    def expert_action(self) -> np.ndarray:
        """What the expert would do now in each env, as int64 (N,)."""
        self._require_begun()
        return self._core.task.state.expert_action.copy()

    def get_metrics(self) -> tuple[dict[str, Any], ...]:
        """Each env's measures. They are not stacked, since top-down maps differ in size."""
        self._require_begun()
        return tuple(map(self._core.task.metrics, range(self.num_envs)))

    def set_route_fraction(self, low: float, high: float) -> None:
        """From each env's next reset on, start between these fractions of the way along the route."""
        self._core.set_route_fraction(low, high)

    def get_state(self) -> list[Snapshot]:
        """Take a snapshot of each env, for `set_state`."""
        return list(map(self._core.snapshot, range(self.num_envs)))

    def set_state(self, state: Snapshot | Sequence[Snapshot]) -> tuple[Observation, Info]:
        """Go back to a snapshot for each env. A single snapshot is given to all, for a group of rollouts."""
        snapshots = self._one_each("state", [state] * self.num_envs if isinstance(state, Snapshot) else state)
        for snapshot in snapshots:
            self._core.check(snapshot)
        for env, snapshot in enumerate(snapshots):
            self._core.restore(env, snapshot)
        self._has_begun = True
        return self._core.task.sensors.batch(self._render()), self._infos(self._everyone)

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
        return (~self._core.task.state.is_running).nonzero()[0].tolist()

    def _render(self) -> np.ndarray:
        return self._core.task.render(out=self._buffers.take() if self._reused_frames is None else self._reused_frames)

    def _restart_ended(self, frames: np.ndarray) -> Info:
        """Reset the envs that this step ended, redraw their frames, and return their last observations and infos."""
        if not (ended := self._ended()):
            return {}
        mask, last_observations = ~self._core.task.state.is_running, np.full(self.num_envs, None, object)
        last_infos = self._infos(mask)
        observed = self._core.task.sensors.each(ended, [frames[env].copy() for env in ended])
        for env, observation in zip(ended, observed, strict=True):
            last_observations[env] = observation
            self._core.reset(env)
        self._core.task.render(np.array(ended), frames)
        return {
            "final_obs": last_observations,
            "_final_obs": mask,
            "final_info": last_infos,
            "_final_info": mask.copy(),
        }

    def _infos(self, mask: np.ndarray) -> Info:
        """Gymnasium's layout: an array for each key, and under `_key` the envs for which it holds."""
        infos = {key: column.copy() for key, column in self._core.task.info_columns.items()}
        if mask is not self._everyone:
            for values in infos.values():
                values[~mask] = 0
        if self._core.text:
            identities = [self._core.identity(env) if is_in else {} for env, is_in in enumerate(mask)]
            infos |= {key: np.array([each.get(key) for each in identities], object) for key in IDENTITY_KEYS}
        for key in self._mask_keys:
            infos[key] = mask.copy()
        return infos


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        choices = ", ".join(each.value for each in AutoresetMode)
        raise ConfigError(f"autoreset_mode cannot be {mode!r}; the choices are {choices}") from None
