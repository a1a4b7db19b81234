"""The interface of numbered slots behind which each kind of environment is scored."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.task import StepStatus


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


class SeparateEnvironments(Environments):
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


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("satnav_gym.")


def transition_of(action: int, status: StepStatus) -> Transition:
    return Transition([action], not status.is_active, status.reward, int(status.blocked))
