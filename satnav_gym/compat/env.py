"""The original SatNav's `Env`, whose `step` returns three values."""

from typing import Any

import numpy as np
from omegaconf import DictConfig
from typing_extensions import Self

from satnav_gym.actions import action_id
from satnav_gym.compat.simulator import SatSimWrapper
from satnav_gym.config import ConfigSource, load_config, read_config
from satnav_gym.config.schema import radius_for
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.dataset import require_episodes, scenes_dir_of
from satnav_gym.errors import LifecycleError
from satnav_gym.evaluation.environments import AgentEnvironment
from satnav_gym.sim.agent_view import AgentView
from satnav_gym.sim.simulator import AgentState, Simulator
from satnav_gym.task import EpisodeSetup, make_task

Observation = dict[str, Any]


def load_example_task_config() -> DictConfig:
    """A whole config with the benchmark's settings, whose dataset is two bundled episodes."""
    return load_config({"DATASET": {"SPLIT": "example"}})


def get_success_distance_default(config: ConfigSource) -> float:
    """The success radius, in metres, of an episode whose trajectory type has none of its own.

    >>> get_success_distance_default(load_example_task_config())
    10.0
    """
    return float(radius_for(read_config(config).task.success_distance, None))


class Env:
    """The original SatNav's environment. It runs a dataset's episodes in file order, each exactly as written.

    An observation has `rgb` (uint8, (H, W, 3)), `instruction` (`{"text": str}`) and `agent_pose` (float32, (4,): metres
    forward and to the right of the start, and the sine and cosine of the change of heading).

    Args:
        config: A YAML file's path, a dict or a `DictConfig`. Keys that it leaves out take their defaults.
        dataset: The episodes. By default they are read as the config's `DATASET` section says.
        cycle: Whether `reset` starts again from the first episode after the last.

    Attributes:
        settings: The checked config.
        simulator: The agent's simulator. Stepping it directly updates neither the step count nor the measures.
        current_episode: The episode of the last reset, or `None` before the first.
        last_step_info: The `info` of the last step, or `None` after a reset.

    Raises:
        ConfigError: The config has a wrong key or value.
        EpisodeError: The episode file is malformed, or the dataset is empty.
        MissingFileError: The config or the episode file does not exist.

    Examples:
        >>> with Env(load_example_task_config()) as env:
        ...     observation = env.reset()
        ...     observation, done, info = env.step("STOP")
        >>> done, info["termination_reason"]
        (True, 'stop')
    """

    def __init__(self, config: ConfigSource, dataset: SatNavDataset | None = None, cycle: bool = False) -> None:
        self.settings = settings = read_config(config)
        has_only_scenes = settings.dataset.scenes_dir and not settings.dataset.data_path
        if dataset is None and not has_only_scenes:
            dataset = SatNavDataset(settings.dataset)
        if dataset is not None:
            require_episodes(dataset)
        self.scenes_dir = scenes_dir_of(settings.dataset, dataset)
        self.task = make_task(settings, self.scenes_dir)
        self._agent = AgentEnvironment(self.task, 0)
        simulator = self._agent.simulator
        self.simulator: Simulator = SatSimWrapper.around(simulator) if type(simulator) is AgentView else simulator
        self.current_episode: VLNEpisode | None = None
        self.last_step_info: dict[str, Any] | None = None
        self._episodes = [] if dataset is None else dataset.episodes
        self._dataset, self._cycle, self._next_index = dataset, cycle, 0
        self._actions = np.zeros(1, np.int64)

    def reset(self) -> Observation:
        """Begin the dataset's next episode.

        Returns:
            The first observation.

        Raises:
            LifecycleError: No episode is left, and `cycle` is false. This is a `RuntimeError`.
            NotNavigableError: The episode starts too near its scene's edge. The next call goes on to the next episode.
        """
        if self._next_index >= len(self._episodes):
            if not self._episodes:
                raise LifecycleError("there is no dataset: set DATASET.DATA_PATH, or use reset_to_episode()")
            if not self._cycle:
                raise LifecycleError("all episodes are exhausted; Env(..., cycle=True) starts them again")
            self._next_index = 0
        self._next_index += 1  # first, so that an episode that cannot start does not hold up the rest
        return self.reset_to_episode(self._episodes[self._next_index - 1])

    def reset_to_episode(self, episode: VLNEpisode) -> Observation:
        """Begin a given episode. This does not change which episode `reset` begins next.

        Args:
            episode: Any episode whose scene is in the folder of scenes. It need not be in the dataset.

        Returns:
            The first observation.

        Raises:
            MissingFileError: The episode's scene is not in the folder of scenes.
            NotNavigableError: The episode starts too near its scene's edge.
        """
        self.task.reset(0, EpisodeSetup.of(episode))
        self.current_episode, self.last_step_info = episode, None
        return self.task.observations()[0]

    def step(self, action: Any) -> tuple[Observation, bool, dict[str, Any]]:
        """Take one action.

        Args:
            action: An action's name, its id, or `{"action": either}`.

        Returns:
            The observation; whether the episode has ended, by STOP or by the step limit; and `info`, which has
                `metrics`, `episode_id`, `episode_key`, `scene_id`, `elapsed_steps`, `episode_over`, `stop_called`,
                `max_steps_reached` and `termination_reason` (`"stop"`, `"max_steps"` or `None`).

        Raises:
            ActionError: The action is unknown, or is not in `TASK.POSSIBLE_ACTIONS`.
            LifecycleError: No episode is running. This is a `RuntimeError`.
        """
        self._actions[0] = action_id(action)
        self.task.step(self._actions)
        self.last_step_info = info = self._agent.last_step_info
        assert info is not None  # a step has just been taken
        return self.task.observations()[0], info["episode_over"], info

    def get_metrics(self) -> dict[str, Any]:
        """The current value of each measure in `TASK.MEASUREMENTS`, by its lower-case name. Empty before a reset."""
        return {} if self.current_episode is None else self._agent.get_metrics()

    def expert_action(self) -> str:
        """The name of the action that the expert would take now. Asking changes nothing."""
        return self._agent.expert_action()

    def sibling(self) -> "Env":
        """Another env with the same settings and dataset, to run another episode at the same time."""
        return Env(self.settings, self._dataset, self._cycle)

    def close(self) -> None:
        """Release the simulator and its scenes. Closing twice is safe."""
        self.task.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def episodes(self) -> list[VLNEpisode]:
        """The dataset's episodes, in file order. Empty if there is no dataset."""
        return self._episodes

    @property
    def agent_state(self) -> AgentState:
        """The agent's position and heading now."""
        return self.simulator.get_agent_state()

    @property
    def episode_over(self) -> bool:
        """Whether the current episode has ended."""
        status = self.task.status(0)
        return status.stop_called or status.max_steps_reached

    @property
    def observation_space(self) -> dict[str, Any]:
        """A plain description of `rgb` and `instruction`. It is not a Gymnasium space."""
        return self._agent.observation_space

    @property
    def action_space(self) -> dict[str, Any]:
        """The names of the allowed actions, under the key `actions`."""
        return self._agent.action_space

    @property
    def max_episode_steps(self) -> int:
        """The number of steps after which an episode ends."""
        return self.settings.environment.max_episode_steps
