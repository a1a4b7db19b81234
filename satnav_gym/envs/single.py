"""`SatNav-v0`."""

from typing import Any

import gymnasium
import numpy as np

from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.config import ConfigSource
from satnav_gym.envs.arguments import (
    ImageSize,
    PathLike,
    PlainSpec,
    checked_render_mode,
    config_with_shortcuts,
    limit_given_to_make,
)
from satnav_gym.envs.core import EnvCore, Snapshot, episode_option
from satnav_gym.episodes import VLNEpisode
from satnav_gym.sim.simulator import AgentState
from satnav_gym.task import VLNTask
from satnav_gym.task.observations import Observation

Info = dict[str, Any]

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


class SatNavEnv(PlainSpec, gymnasium.Env[Observation, Any]):
    """A drone follows a written instruction over satellite imagery, seeing only its downward camera.

    ## Description

    This is the SatNav benchmark. Each episode gives a start, an instruction, and a reference path that ends at the
    goal. The agent flies at a fixed altitude and must stop at the goal. Distances and angles below are the defaults.

    ## Action Space

    `Discrete(4)`. An action's name, or `{"action": ...}`, is accepted too.

    | Number | Name | Effect |
    | --- | --- | --- |
    | 0 | `STOP` | End the episode |
    | 1 | `MOVE_FORWARD` | Move 10 m along the heading, unless the edge of the imagery blocks it |
    | 2 | `TURN_LEFT` | Turn 15 degrees anticlockwise |
    | 3 | `TURN_RIGHT` | Turn 15 degrees clockwise |

    ## Observation Space

    A `Dict`. Sensor plug-ins and an external simulator's other sensors add keys to it.

    | Key | Type | Meaning |
    | --- | --- | --- |
    | `rgb` | uint8 (H, W, 3) | The ground below, with the heading at the top |
    | `agent_pose` | float32 (4,) | Metres ahead of and to the right of the start; sine and cosine of the turn since |
    | `instruction` | uint8 (L,) | UTF-8 padded with zeros, or `{"text": str}` with `text=True` |

    ## Rewards

    A step earns 0.25 for each step's length of progress along the reference path, loses as much for moving away from
    the path, and costs 0.01. Success adds 2.5 times the share of the path that was followed. `TASK.REWARD` and reward
    plug-ins change this.

    ## Starting State

    The start of an episode that is drawn uniformly, or picked with `options={"episode": ...}`.
    `ENVIRONMENT.START` adds random variation.

    ## Episode End

    1. Termination: the agent takes `STOP`. It succeeds if it is within 10 m of the goal (30 m for LandmarkSet
       episodes). An episode that starts there must first go more than twice that distance away.
    2. Truncation: the agent has taken 500 steps without `STOP`.

    ## Information

    `info` holds each enabled measure, `is_success`, `episode_index`, `elapsed_steps`, `blocked`, `stop_called` and
    `max_steps_reached`. With `text=True` it also holds `episode_key`, `episode_id` and `scene_id`.

    Args:
        config: A YAML path, a dict or a `DictConfig`, whole or partial. The other arguments override it.
        data_path: The episode file. With neither this nor `scenes_dir`, the bundled data is used.
        scenes_dir: The folder of scenes.
        split: The name of the split.
        image_size: The size of `rgb`, as one number or as (height, width). The default is 448.
        max_steps: The step cap. `gym.make`'s own `max_episode_steps` sets it too.
        text: Give the instruction as a string, for language models.
        render_mode: None, or "rgb_array" for `render()` to return the camera's picture.

    Raises:
        ConfigError: A setting or an argument is wrong.
        EpisodeError: The episode file is malformed or empty.
        MissingFileError: The episode file or a scene is missing.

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
    _actions_per_step = 1  # the most that one call of `step` can take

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
        if (limit := limit_given_to_make(self)) and limit > 0:
            limit *= self._actions_per_step
        self.config = config_with_shortcuts(config, data_path, scenes_dir, split, image_size, max_steps, limit)
        self._core = EnvCore(self.config, text, num_envs=1, num_threads=1)
        self.observation_space = self._core.observation_space
        self.action_space = gymnasium.spaces.Discrete(len(ACTION_NAMES))
        self._actions = np.zeros(1, np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observation, Info]:
        """Begin an episode.

        Args:
            seed: Seeds the choice of this and later episodes, and their randomised starts.
            options: `{"episode": key_or_index}` picks the episode.

        Returns:
            The first observation, and `info`.

        Raises:
            EpisodeError: There is no such episode.
            NotNavigableError: The episode that was picked starts outside the imagery.
        """
        picked = episode_option(options)
        self._core.reset(0, seed, None if picked is None else self._core.sampler.index_of(picked))
        return self._observe()[:2]

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Take an action, given by number or by name.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.

        Raises:
            ActionError: The action is unknown, or is not in `TASK.POSSIBLE_ACTIONS`.
            LifecycleError: No episode is running.
        """
        self._actions[0] = action_id(action)
        self._core.task.step(self._actions)
        observation, info, reward = self._observe()
        terminated = info["stop_called"]
        return observation, reward, terminated, info["max_steps_reached"] and not terminated, info

    def render(self) -> Any:
        """The camera's picture as uint8 (H, W, 3), or None if there is no `render_mode`."""
        return self.observe()["rgb"] if self.render_mode else None

    def close(self) -> None:
        """Release the scenes and the simulator."""
        self._core.close()

    @property
    def task(self) -> VLNTask:
        """The task behind the env, in which this env is agent 0."""
        return self._core.task

    @property
    def episodes(self) -> list[VLNEpisode]:
        """The episodes in file order, after the dataset's filters. `info["episode_index"]` is a position in it."""
        return self._core.episodes

    @property
    def current_episode(self) -> VLNEpisode | None:
        """The running episode, or None before a reset. After a randomised start, a copy with that start and route."""
        return self._core.current_episode(0)

    @property
    def agent_state(self) -> AgentState:
        """A copy of the agent's `position`, as [lon, lat, alt], and `rotation`, in degrees clockwise from north."""
        return self._core.task.agent_state(0)

    def observe(self) -> Observation:
        """The current observation again."""
        self._core.task.setup(0)
        return self._observe()[0]

    def expert_action(self) -> int:
        """The number of the action that the expert would take now. Asking changes nothing."""
        return self._core.task.expert_action(0)

    def get_metrics(self) -> dict[str, Any]:
        """The enabled measures by name, with the top-down map if it is one of them."""
        self._core.task.setup(0)
        return self._core.task.metrics(0)

    def set_route_fraction(self, low: float, high: float) -> None:
        """From the next reset on, start between these fractions (0 to 1) of the way along the route."""
        self._core.set_route_fraction(low, high)

    def get_state(self) -> Snapshot:
        """Take a snapshot for `set_state`: the pose, the measures, the plug-ins' state and the random generator."""
        return self._core.snapshot(0)

    def set_state(self, state: Snapshot) -> tuple[Observation, Info]:
        """Go back to a snapshot, after which the same actions and resets give the same results.

        Args:
            state: What `get_state` returned, in this env or in any other with the same episodes and task settings.

        Returns:
            The observation and `info` at the snapshot.

        Raises:
            ConfigError: The snapshot was taken with other task settings.
            EpisodeError: Its episode is not in this env.
        """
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
        core, task = self._core, self._core.task
        frames = task.render(out=np.empty(core.frames_shape, np.uint8))
        reward, info = task.reward_and_info(0)
        if core.text:
            info |= core.identity(0)
        return task.sensors.one(0, frames[0]), info, reward
