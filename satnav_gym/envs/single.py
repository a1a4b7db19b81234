"""`SatNav-v0`."""

from typing import Any

import gymnasium
import numpy as np

from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.config import ConfigSource
from satnav_gym.envs.arguments import ImageSize, PathLike, PlainSpec, checked_render_mode, config_with_shortcuts
from satnav_gym.envs.core import EnvCore, Snapshot, episode_option
from satnav_gym.episodes import VLNEpisode
from satnav_gym.sim.simulator import AgentState

Observation = dict[str, Any]
Info = dict[str, Any]

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


class SatNavEnv(PlainSpec, gymnasium.Env[Observation, Any]):
    """A drone follows a written instruction over satellite imagery, seeing only its downward camera.

    >>> env = gymnasium.make("SatNav-v0", split="example", image_size=84)
    >>> observation, info = env.reset(seed=0)
    >>> terminated = False
    >>> while not terminated:
    ...     observation, reward, terminated, truncated, info = env.step(env.unwrapped.expert_action())
    >>> observation["rgb"].shape, info["success"]
    ((84, 84, 3), 1.0)
    >>> env.close()
    """

    metadata = METADATA

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        data_path: PathLike | None = None,
        scenes_dir: PathLike | None = None,
        split: str | None = None,
        image_size: ImageSize | None = None,
        max_steps: int | None = None,
        text: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.metadata = dict(METADATA)  # Gymnasium 1.2's vector envs write their autoreset mode into it
        self.render_mode = checked_render_mode(render_mode)
        self.config = config_with_shortcuts(config, data_path, scenes_dir, split, image_size, max_steps)
        self._core = core = EnvCore(self.config, text, num_envs=1, num_threads=1)
        self.observation_space = core.observation_space
        self.action_space = gymnasium.spaces.Discrete(len(ACTION_NAMES))
        self._task, self._actions = core.task, np.zeros(1, np.int64)
        self._reports = core.task.states[["reward", *core.info_keys]]
        self._expert_actions = core.task.states["expert_action"]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observation, Info]:
        """Draw an episode, or take the key or index in `options["episode"]`."""
        picked = episode_option(options)
        self._core.reset(0, seed, None if picked is None else self._core.sampler.index_of(picked))
        return self._observe()[:2]

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        self._actions[0] = action_id(action)
        self._task.step(self._actions)
        observation, info, reward = self._observe()
        terminated = info["stop_called"]
        return observation, reward, terminated, info["max_steps_reached"] and not terminated, info

    def render(self) -> Any:
        """The camera's picture."""
        return self.observe()["rgb"] if self.render_mode else None

    def close(self) -> None:
        self._core.close()

    @property
    def episodes(self) -> list[VLNEpisode]:
        """In file order, after the dataset's filters. `info["episode_index"]` is a position in this list."""
        return self._core.episodes

    @property
    def current_episode(self) -> VLNEpisode | None:
        return self._core.current_episode(0)

    @property
    def agent_state(self) -> AgentState:
        return self._core.agent_state(0)

    def observe(self) -> Observation:
        """The current observation again."""
        self._task.setup(0)
        return self._observe()[0]

    def expert_action(self) -> int:
        """What the expert would do now. Asking changes nothing."""
        self._task.setup(0)
        return self._expert_actions.item(0)

    def get_metrics(self) -> dict[str, Any]:
        """The enabled measures, with the top-down map if that is one."""
        self._task.setup(0)
        return self._task.metrics(0)

    def set_route_fraction(self, low: float, high: float) -> None:
        """From the next reset on, start between these fractions of the way along the route."""
        self._core.set_route_fraction(low, high)

    def get_state(self) -> Snapshot:
        return self._core.snapshot(0)

    def set_state(self, state: Snapshot) -> tuple[Observation, Info]:
        """Go back to a snapshot, after which the same actions and resets give the same results."""
        self._core.restore(0, state)
        return self._observe()[:2]

    # Gymnasium keeps its generator in these two attributes. Ours is the core's.

    @property
    def _np_random(self) -> np.random.Generator:
        return self._core.sampler_states[0].generator

    @_np_random.setter
    def _np_random(self, generator: np.random.Generator) -> None:
        self._core.sampler_states[0].generator = generator

    @property
    def _np_random_seed(self) -> int:
        return self._core.sampler_states[0].seed

    @_np_random_seed.setter
    def _np_random_seed(self, seed: int) -> None:
        self._core.sampler_states[0].seed = seed

    def _observe(self) -> tuple[Observation, Info, float]:
        core = self._core
        frames = self._task.render(out=np.empty(core.frames_shape, np.uint8))
        reward, *values = self._reports.item(0)
        info = dict(zip(core.info_keys, values, strict=True))
        if core.text:
            info |= core.identity(0)
        return core.observation(0, frames[0]), info, reward
