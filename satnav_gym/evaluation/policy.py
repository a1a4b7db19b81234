"""What a policy is, and base classes for the common kinds."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ActionError
from satnav_gym.sim.simulator import AgentState, Simulator

Observation = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class PolicyStep:
    action: Any
    info: Mapping[str, Any] = field(default_factory=dict)
    """Recorded beside the action."""


@dataclass(frozen=True)
class EpisodeContext:
    episode: VLNEpisode
    episode_key: str
    split: str
    episode_index: int
    """The position among the selected episodes."""
    rank: int
    world_size: int
    max_steps: int
    seed: int
    environment: Any
    metadata: Mapping[str, Any] = field(default_factory=dict)
    slot: int = 0
    """Which of a batch's places the episode has, from its reset to its end."""

    @property
    def simulator(self) -> Simulator:
        return self.environment.simulator

    @property
    def agent_state(self) -> AgentState:
        """Where the agent is now."""
        return self.environment.agent_state


@runtime_checkable
class PolicyAdapter(Protocol):
    """Any object with these three methods."""

    def reset(self, context: EpisodeContext) -> None: ...

    def act(self, observation: Observation) -> PolicyStep: ...

    def close(self) -> None: ...


class BatchPolicy(ABC):
    """A policy that flies several episodes at once. Keep what belongs to an episode under its `context.slot`."""

    def reset(self, context: EpisodeContext) -> None:
        """An episode begins in `context.slot`, while those in other slots carry on."""
        self.context = context

    @abstractmethod
    def act_batch(
        self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]
    ) -> Sequence[PolicyStep]:
        """A step for each of the episodes in flight."""

    def act(self, observation: Observation) -> PolicyStep:
        return self.act_batch([observation], [self.context])[0]

    def close(self) -> None:  # noqa: B027
        """Release the model, if that needs doing."""


class _ActionQueue:
    def __init__(self) -> None:
        self._actions: deque[Any] = deque()

    def __bool__(self) -> bool:
        return bool(self._actions)

    def fill(self, actions: Sequence[Any]) -> None:
        self._actions.extend([actions] if isinstance(actions, str) else actions)
        if not self._actions:
            raise ActionError("the model predicted no actions; to end the episode, predict STOP")

    def next_step(self) -> PolicyStep:
        action = self._actions.popleft()
        return action if isinstance(action, PolicyStep) else PolicyStep(action)


class QueuedPolicy(ABC):
    """For a model that predicts several actions at once. They are taken one a step, and dropped at a reset."""

    def reset(self, context: EpisodeContext) -> None:
        self.context, self._queue = context, _ActionQueue()

    def observe(self, observation: Observation) -> None:  # noqa: B027
        """Sees every step's observation, as for keeping a history."""

    @abstractmethod
    def predict(self, observation: Observation) -> Sequence[Any]:
        """The next actions, or `PolicyStep`s. Called only when the queue is empty."""

    def act(self, observation: Observation) -> PolicyStep:
        self.observe(observation)
        if not self._queue:
            self._queue.fill(self.predict(observation))
        return self._queue.next_step()

    def close(self) -> None:  # noqa: B027
        """Release the model, if that needs doing."""


class BatchQueuedPolicy(BatchPolicy):
    """`QueuedPolicy` for a batch. The model sees only the episodes whose queue is empty."""

    _queues: Mapping[int, _ActionQueue] = {}

    def reset(self, context: EpisodeContext) -> None:
        super().reset(context)
        self._queues = {**self._queues, context.slot: _ActionQueue()}

    def observe(self, observation: Observation, context: EpisodeContext) -> None:
        """Sees every step's observation, as for keeping a history."""

    @abstractmethod
    def predict_batch(
        self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]
    ) -> Sequence[Sequence[Any]]:
        """The next actions of each of these episodes."""

    def act_batch(self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]) -> list[PolicyStep]:
        for observation, context in zip(observations, contexts, strict=True):
            self.observe(observation, context)
        queues = [self._queues[context.slot] for context in contexts]
        if empty := [index for index, queue in enumerate(queues) if not queue]:
            predictions = self.predict_batch([observations[i] for i in empty], [contexts[i] for i in empty])
            for index, actions in zip(empty, predictions, strict=True):
                queues[index].fill(actions)
        return [queue.next_step() for queue in queues]
