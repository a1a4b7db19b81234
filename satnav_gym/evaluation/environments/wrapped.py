"""Scoring in `SatNav-v0` under Gymnasium's wrappers."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.envs.single import SatNavEnv
from satnav_gym.episodes import VLNEpisode
from satnav_gym.episodes.dataset import scenes_dir_of
from satnav_gym.errors import ConfigError, EpisodeError
from satnav_gym.evaluation.environments.base import (
    SeparateEnvironments,
    Transition,
    is_ours,
)
from satnav_gym.evaluation.environments.batched import AgentEnvironment


class GymnasiumEnvironments(SeparateEnvironments):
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
        env = self._environments[0]
        found: list[tuple[type, Mapping[str, Any]]] = []
        while isinstance(env, gymnasium.Wrapper):
            if not isinstance(env, gymnasium.wrappers.OrderEnforcing | gymnasium.wrappers.PassiveEnvChecker):
                found.append((type(env), _arguments_of(env)))
            env = env.env
        return found if is_ours(type(env)) else [*found, (type(env), {})]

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


def _arguments_of(wrapper: gymnasium.Wrapper) -> dict[str, Any]:
    """Gymnasium's wrappers record their arguments. A user's usually keeps them as attributes of the same names."""
    if "_saved_kwargs" in (attributes := vars(wrapper)):
        return attributes["_saved_kwargs"]
    names = list(inspect.signature(type(wrapper)).parameters)[1:]
    return {name: attributes.get(name, attributes.get(f"_{name}")) for name in names}
