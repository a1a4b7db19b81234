"""The three kinds of environment that a policy is scored in, behind one interface of numbered slots."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from satnav_gym.actions import ACTION_NAMES, IDLE, action_id
from satnav_gym.config import Config, read_config, schema
from satnav_gym.envs.single import SatNavEnv
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.dataset import require_episodes, scenes_dir_of
from satnav_gym.errors import ActionError, ConfigError, EpisodeError
from satnav_gym.sim.simulator import AgentState, Simulator
from satnav_gym.task import StepStatus, VLNTask, make_task
from satnav_gym.task.starts import start_episode


class Transition(NamedTuple):
    """What one of a policy's actions did."""

    actions: list[int]  # what the drone was told to do; a wrapper may make one action into several
    is_done: bool
    reward: float | None = None
    blocked_moves: int | None = None


class Environments(ABC):
    """A batch of environments. Each slot runs one episode at a time."""

    settings: Config | None = None
    scenes_dir: str | os.PathLike[str] | None = None
    max_steps: int | None = None

    @property
    @abstractmethod
    def episodes(self) -> list[VLNEpisode]: ...

    @property
    def layers(self) -> list[tuple[type, Mapping[str, Any]]]:
        """The wrappers or subclass that a user has added, with their arguments."""
        return []

    @abstractmethod
    def open(self, slots: int) -> None:
        """Make room for this many episodes at once."""

    @abstractmethod
    def view(self, slot: int) -> Any:
        """A slot's `context.environment`, which has `agent_state` and `get_metrics()`."""

    @abstractmethod
    def reset(self, slot: int, episode: VLNEpisode, seed: int) -> None: ...

    @abstractmethod
    def step(self, actions: Mapping[int, Any]) -> dict[int, Transition | Exception]:
        """Take an action in each of these slots. An error in one slot leaves the others alone."""

    @abstractmethod
    def observe(self, slots: list[int]) -> list[Any]: ...

    @abstractmethod
    def close(self) -> None: ...


class AgentEnvironment:
    """What a policy may read of one agent of a batch. The names are those of the documented `Env`."""

    def __init__(self, task: VLNTask, agent: int) -> None:
        self._task, self._agent = task, agent
        self.settings, self.max_episode_steps = task.config, task.config.environment.max_episode_steps
        self.action_space = {"actions": list(task.config.task.possible_actions)}

    @property
    def current_episode(self) -> VLNEpisode:
        return self._task.setup(self._agent).episode

    @property
    def episode_over(self) -> bool:
        return not self._task.status(self._agent).is_active

    @property
    def observation_space(self) -> dict[str, Any]:
        return {"rgb": {"shape": self._task.backend.frame_shape, "dtype": "uint8"}, "instruction": {"text": "str"}}

    @property
    def last_step_info(self) -> dict[str, Any] | None:
        if not (status := self._task.status(self._agent)).elapsed_steps:
            return None
        episode = self.current_episode
        return {
            "metrics": self.get_metrics(),
            "episode_id": episode.episode_id,
            "episode_key": episode.episode_key,
            "scene_id": episode.scene_id,
            "elapsed_steps": status.elapsed_steps,
            "episode_over": status.stop_called or status.max_steps_reached,
            "stop_called": status.stop_called,
            "max_steps_reached": status.max_steps_reached,
            "termination_reason": "stop" if status.stop_called else "max_steps" if status.max_steps_reached else None,
        }

    @property
    def agent_state(self) -> AgentState:
        return self._task.agent_state(self._agent)

    @property
    def simulator(self) -> Simulator:
        return self._task.simulator(self._agent)

    def get_metrics(self) -> dict[str, Any]:
        return self._task.metrics(self._agent)

    def expert_action(self) -> str:
        """The name of what the expert would do now."""
        return ACTION_NAMES[self._task.expert_action(self._agent)]


class TaskEnvironments(Environments):
    """One task of N agents."""

    settings: Config

    def __init__(
        self, settings: Config, scenes_dir: str | os.PathLike[str] | None, episodes: list[VLNEpisode] | None = None
    ) -> None:
        self.settings, self.scenes_dir, self._episodes = settings, scenes_dir, episodes or []
        self.max_steps = settings.environment.max_episode_steps
        self._views: list[AgentEnvironment] = []
        self._closing = ExitStack()

    @property
    def episodes(self) -> list[VLNEpisode]:
        return self._episodes

    def also_close(self, other: Any) -> "TaskEnvironments":
        self._closing.callback(other.close)
        return self

    def open(self, slots: int) -> None:
        self._task = make_task(self.settings, self.scenes_dir, slots)
        self._views = [AgentEnvironment(self._task, slot) for slot in range(slots)]
        self.also_close(self._task)

    def view(self, slot: int) -> AgentEnvironment:
        return self._views[slot]

    def reset(self, slot: int, episode: VLNEpisode, seed: int) -> None:
        start_episode(self._task, slot, episode, seed)

    def step(self, actions: Mapping[int, Any]) -> dict[int, Transition | Exception]:
        task, batch, allowed = self._task, np.full(len(self._views), IDLE), self.settings.task.possible_actions
        errors: dict[int, Exception] = {}
        for slot, action in actions.items():
            try:
                if (name := ACTION_NAMES[action_id(action)]) not in allowed:
                    raise ActionError(f"{name} is not in TASK.POSSIBLE_ACTIONS ({', '.join(allowed)})")
                batch[slot] = ACTION_NAMES.index(name)
            except Exception as error:
                errors[slot] = error
        if len(errors) < len(actions):
            try:
                task.step(batch)
            except Exception:
                if not task.step_errors:
                    raise
                errors |= task.step_errors
        return {slot: errors.get(slot) or _transition(batch.item(slot), task.status(slot)) for slot in actions}

    def observe(self, slots: list[int]) -> list[Any]:
        return self._task.observations(slots)

    def close(self) -> None:
        self._closing.close()


class _SeparateEnvironments(Environments):
    """An environment object for each slot."""

    def __init__(self, first: Any) -> None:
        self._environments = [first]
        self._observations: dict[int, Any] = {}

    @abstractmethod
    def _another(self) -> Any: ...

    @abstractmethod
    def _step(self, slot: int, action: Any) -> Transition: ...

    def open(self, slots: int) -> None:
        while len(self._environments) < slots:
            self._environments.append(self._another())

    def step(self, actions: Mapping[int, Any]) -> dict[int, Transition | Exception]:
        outcomes: dict[int, Transition | Exception] = {}
        for slot, action in actions.items():
            try:
                outcomes[slot] = self._step(slot, action)
            except Exception as error:
                outcomes[slot] = error
        return outcomes

    def observe(self, slots: list[int]) -> list[Any]:
        return [self._observations[slot] for slot in slots]

    def close(self) -> None:
        with ExitStack() as stack:
            for environment in self._environments:
                stack.callback(getattr(environment, "close", lambda: None))


class DocumentedEnvironments(_SeparateEnvironments):
    """Objects with the methods of the original SatNav's `Env`."""

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        self.settings = getattr(environment, "settings", None)
        self.scenes_dir = getattr(environment, "scenes_dir", None)
        self.max_steps = getattr(environment, "max_episode_steps", None)

    @property
    def episodes(self) -> list[VLNEpisode]:
        return self._environments[0].episodes

    @property
    def layers(self) -> list[tuple[type, Mapping[str, Any]]]:
        return [] if _is_ours(kind := type(self._environments[0])) else [(kind, {})]

    def view(self, slot: int) -> Any:
        return self._environments[slot]

    def reset(self, slot: int, episode: VLNEpisode, seed: int) -> None:
        self._observations[slot] = self._environments[slot].reset_to_episode(episode)

    def _another(self) -> Any:
        if "sibling" not in vars(kind := type(self._environments[0])):  # an inherited one would make a plain Env
            raise ConfigError(f"to be batched, {kind.__name__} must define sibling(), which makes another like it")
        return self._environments[0].sibling()

    def _step(self, slot: int, action: Any) -> Transition:
        environment, number = self._environments[slot], action_id(action)
        self._observations[slot], is_done, _ = environment.step(ACTION_NAMES[number])
        if isinstance(task := getattr(environment, "task", None), VLNTask):
            return _transition(number, task.status(0))._replace(is_done=is_done)
        return Transition([number], is_done)


class GymnasiumEnvironments(_SeparateEnvironments):
    """`SatNav-v0` under any wrappers. The policy sees the wrappers' observations, and they see its actions."""

    def __init__(self, env: gymnasium.Env, make: Callable[[], gymnasium.Env] | None = None) -> None:
        if not isinstance(base := env.unwrapped, SatNavEnv):
            raise ConfigError(
                f"a Gymnasium environment must be SatNav-v0, with any wrappers, not {type(base).__name__}"
            )
        super().__init__(env)
        self.settings, self.scenes_dir = base.config, scenes_dir_of(base.config.dataset)
        self.max_steps, self._make = base.config.environment.max_episode_steps, make
        self._indices = {(each.scene_id, each.episode_id): index for index, each in enumerate(base.episodes)}
        self._taken: list[tuple[int, bool]] = []

    @property
    def episodes(self) -> list[VLNEpisode]:
        return self._environments[0].unwrapped.episodes

    @property
    def layers(self) -> list[tuple[type, Mapping[str, Any]]]:
        env, found = self._environments[0], []
        while isinstance(env, gymnasium.Wrapper):
            if not isinstance(env, gymnasium.wrappers.OrderEnforcing | gymnasium.wrappers.PassiveEnvChecker):
                found.append((type(env), vars(env).get("_saved_kwargs", {})))
            env = env.env
        return found if _is_ours(type(env)) else [*found, (type(env), {})]

    def open(self, slots: int) -> None:
        super().open(slots)
        for env in self._environments:
            env.unwrapped.step = self._noting_actions(env.unwrapped.step)

    def view(self, slot: int) -> AgentEnvironment:
        return AgentEnvironment(self._environments[slot].unwrapped.task, 0)

    def reset(self, slot: int, episode: VLNEpisode, seed: int) -> None:
        index = self._indices.get((episode.scene_id, episode.episode_id))
        if index is None or self.episodes[index].fingerprint_bytes() != episode.fingerprint_bytes():
            raise EpisodeError(f"{episode.episode_key} is not one of this Gymnasium environment's episodes")
        self._observations[slot], _ = self._environments[slot].reset(seed=seed, options={"episode": index})

    def _another(self) -> gymnasium.Env:
        if self._make is None:
            raise ConfigError("to run several episodes at once, give Evaluator a function that makes the environment")
        return self._make()

    def _noting_actions(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A record holds the actions that reach the drone, under the wrappers, so that it can be replayed."""

        def noted(action: Any) -> Any:
            result = step(action)
            self._taken.append((action_id(action), bool(result[-1]["blocked"])))
            return result

        return noted

    def _step(self, slot: int, action: Any) -> Transition:
        self._taken.clear()
        is_name = isinstance(action, str) and action in ACTION_NAMES
        result = self._environments[slot].step(action_id(action) if is_name else action)
        self._observations[slot], reward, terminated, truncated, _ = result
        blocked_moves = sum(is_blocked for _, is_blocked in self._taken)
        return Transition([number for number, _ in self._taken], terminated or truncated, float(reward), blocked_moves)


def environments_for(environment: Any, slots: int) -> Environments:
    """Adapt whatever was given to `Evaluator`, for a policy that runs `slots` episodes at once."""
    if isinstance(environment, gymnasium.Env):
        return GymnasiumEnvironments(environment)
    if hasattr(environment, "reset_to_episode"):
        documented = DocumentedEnvironments(environment)
        settings, kind = documented.settings, type(environment)
        varies_starts = settings is not None and settings.environment.start != schema.Start()
        if settings and _is_ours(kind) and (slots > 1 or varies_starts):
            return TaskEnvironments(settings, documented.scenes_dir, documented.episodes).also_close(environment)
        if varies_starts:
            raise ConfigError(f"{kind.__name__} starts episodes as written, so it cannot apply ENVIRONMENT.START")
        return documented
    if callable(environment):
        return GymnasiumEnvironments(environment(), environment)
    if not isinstance(environment, Config | Mapping | str | os.PathLike):
        raise ConfigError(
            "environment must be a task config, SatNav-v0, a function that makes it, or a satnav_gym.compat.Env, "
            f"not {type(environment).__name__}"
        )
    settings = read_config(environment)
    require_episodes(dataset := SatNavDataset(settings.dataset))
    return TaskEnvironments(settings, dataset.scenes_dir, dataset.episodes)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("satnav_gym.")


def _transition(action: int, status: StepStatus) -> Transition:
    return Transition([action], not status.is_active, status.reward, int(status.blocked))
