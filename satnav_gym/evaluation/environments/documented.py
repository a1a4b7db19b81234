"""Scoring in the original SatNav's `Env`, or in a user's own class with its methods."""

from collections.abc import Mapping
from typing import Any

from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation.environments.base import SeparateEnvironments, Transition, is_ours, transition_of
from satnav_gym.task import VLNTask


class DocumentedEnvironments(SeparateEnvironments):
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
        return [] if is_ours(kind := type(self._environments[0])) else [(kind, {})]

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
            return transition_of(number, task.status(0))._replace(is_done=is_done)
        return Transition([number], is_done)
