"""The policy interface, and base classes for the common kinds of policy."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ActionError
from satnav_gym.sim.simulator import AgentState, Simulator

Observation = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class PolicyStep:
    """A policy's answer for one step.

    Attributes:
        action: An action's name or number.
        info: Anything to record beside the action. It is stored as written.
        terminated_by: Set this to give up. The episode ends where the agent is, without taking `action` and so
            without success, and its record has this text as `terminated_by`.
    """

    action: Any
    info: Mapping[str, Any] = field(default_factory=dict)
    terminated_by: str | None = None


class EpisodeReport(NamedTuple):
    """What a policy's optional `finish(context)` returns when an episode has ended. It is stored in the record.

    Attributes:
        turns: One mapping for each call of the model.
        usage: The episode's `calls`, `unparsed`, `prompt_tokens`, `completion_tokens` and `latency_s`.
    """

    turns: Sequence[Mapping[str, Any]]
    usage: Mapping[str, Any]


@dataclass(frozen=True)
class EpisodeContext:
    """What a policy is told about an episode.

    Attributes:
        episode: The episode, with its goal and reference path, which a scored policy must not read.
        episode_key: `split::scene_id::episode_id`.
        split: The run's split.
        episode_index: The episode's position among the selected episodes of all ranks.
        rank: This run's rank.
        world_size: The number of ranks.
        max_steps: The step at which the episode is cut off.
        seed: A 64-bit number that depends only on the key and `base_seed`. `np.random.default_rng` and
            `torch.manual_seed` take it as it is; `np.random.seed` needs `seed % 2**32`.
        environment: This episode's environment. It has `agent_state`, `simulator`, `get_metrics()` and
            `expert_action()`.
        metadata: The policy's config.
        slot: The episode's index in the batch, from its reset to its end.
        settings: The task's config, or None in a user's own kind of environment.
    """

    episode: VLNEpisode
    episode_key: str
    split: str
    episode_index: int
    rank: int
    world_size: int
    max_steps: int
    seed: int
    environment: Any
    metadata: Mapping[str, Any] = field(default_factory=dict)
    slot: int = 0
    settings: Config | None = None

    @property
    def simulator(self) -> Simulator:
        """The simulator of this episode's agent."""
        return self.environment.simulator

    @property
    def agent_state(self) -> AgentState:
        """Where the agent is now."""
        return self.environment.agent_state


@runtime_checkable
class PolicyAdapter(Protocol):
    """A policy: any object with these three methods."""

    def reset(self, context: EpisodeContext) -> None:
        """Begin an episode."""

    def act(self, observation: Observation) -> PolicyStep:
        """Choose an action, given `rgb` (uint8, H x W x 3), `instruction["text"]` and `agent_pose` (float32, 4)."""

    def close(self) -> None:
        """Release the model. Called once, after the last episode."""


class BatchPolicy(ABC):
    """A policy that acts in `batch_size` episodes at once. Keep each episode's state under its `context.slot`."""

    def reset(self, context: EpisodeContext) -> None:
        """Begin an episode in `context.slot`, while those in other slots carry on."""
        self.context = context

    @abstractmethod
    def act_batch(
        self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]
    ) -> Sequence[PolicyStep]:
        """Choose an action in each running episode.

        Args:
            observations: One observation for each running episode.
            contexts: Their contexts, in the same order.

        Returns:
            One step for each observation.
        """

    def act(self, observation: Observation) -> PolicyStep:
        """Choose an action in the episode that began last."""
        return self.act_batch([observation], [self.context])[0]

    def close(self) -> None:  # noqa: B027
        """Release the model, if that needs doing."""


class ConcurrentPolicy(ABC):
    """A policy that waits for something else, such as a server. Its episodes advance independently of each other.

    All of its methods are called from one thread. Keep each episode's state under its `context.slot`.

    Attributes:
        concurrency: How many episodes run at once.
    """

    concurrency: int = 1

    def reset(self, context: EpisodeContext) -> None:
        """Begin an episode in `context.slot`, while those in other slots carry on."""
        self.context = context

    @abstractmethod
    def submit(self, observation: Observation, context: EpisodeContext) -> PolicyStep | Future[PolicyStep]:
        """Choose an action without blocking.

        Returns:
            The step if it is known already, or else a future of it. An error in the future ends this episode alone,
            unless it is a `PolicyUnavailableError`, which stops the run.
        """

    def flush(self) -> None:  # noqa: B027
        """Called when every running episode waits for a future. A local model can answer them here, as one batch."""

    def act(self, observation: Observation) -> PolicyStep:
        """Choose an action in the episode that began last, and wait for it."""
        if not isinstance(step := self.submit(observation, self.context), Future):
            return step
        self.flush()
        return step.result()

    def close(self) -> None:  # noqa: B027
        """Cancel what is still pending, and release the connection."""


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
    """A policy whose model predicts several actions at once. One is taken at each step, and a reset drops the rest."""

    def reset(self, context: EpisodeContext) -> None:
        self.context, self._queue = context, _ActionQueue()

    def observe(self, observation: Observation) -> None:  # noqa: B027
        """Called with every step's observation. Override it to keep a history."""

    @abstractmethod
    def predict(self, observation: Observation) -> Sequence[Any]:
        """Return the next actions, as names, numbers or `PolicyStep`s. Called only when none is left in the queue."""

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
        """Called with every step's observation. Override it to keep a history."""

    @abstractmethod
    def predict_batch(
        self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]
    ) -> Sequence[Sequence[Any]]:
        """Return a list of next actions for each of these episodes, in the same order."""

    def act_batch(self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]) -> list[PolicyStep]:
        for observation, context in zip(observations, contexts, strict=True):
            self.observe(observation, context)
        queues = [self._queues[context.slot] for context in contexts]
        if empty := [index for index, queue in enumerate(queues) if not queue]:
            predictions = self.predict_batch([observations[i] for i in empty], [contexts[i] for i in empty])
            for index, actions in zip(empty, predictions, strict=True):
                queues[index].fill(actions)
        return [queue.next_step() for queue in queues]
