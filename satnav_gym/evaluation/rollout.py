"""Running episodes with a policy: one at a time, in a batch, or each at its own pace."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue
from typing import Any

from satnav_gym.errors import ActionError, ConfigError, EvaluationError
from satnav_gym.evaluation.environments import Environments
from satnav_gym.evaluation.plan import Assignment, EvaluationConfig
from satnav_gym.evaluation.recorder import EpisodeRecorder
from satnav_gym.evaluation.records import Record

Decisions = list[tuple[EpisodeRecorder, Any]]


def _is_concurrent(policy: Any) -> bool:
    return hasattr(policy, "submit") and hasattr(policy, "concurrency")


def count_slots(policy: Any, config: EvaluationConfig) -> int:
    """How many episodes a policy runs at once. Raises `ConfigError` if it is no policy, or cannot take a batch."""
    name, is_concurrent = type(policy).__name__, _is_concurrent(policy)
    takes_many = is_concurrent or hasattr(policy, "act_batch")
    needed = ("reset", "close") if takes_many else ("reset", "act", "close")
    if missing := [method for method in needed if not hasattr(policy, method)]:
        raise ConfigError(f"{name} is not a policy: it lacks {', '.join(missing)}")
    if config.batch_size > 1 and not takes_many:
        raise ConfigError(f"batch_size is {config.batch_size}, but {name} has no act_batch")
    if is_concurrent and config.batch_size not in (1, policy.concurrency):
        raise ConfigError(f"batch_size has no effect on {name}, which runs policy.concurrency episodes at once")
    return policy.concurrency if is_concurrent else config.batch_size


class Rollout:
    """A worker that owns a policy and its environments, and turns assignments into records."""

    def __init__(self, environments: Environments, policy: Any, config: EvaluationConfig) -> None:
        self._environments, self._policy, self._config = environments, policy, config
        self._is_concurrent = _is_concurrent(policy)
        self._slots, self._closing = 0, ExitStack()
        self._closing.callback(environments.close)
        self._closing.callback(getattr(policy, "close", lambda: None))
        self._answers: SimpleQueue[tuple[EpisodeRecorder, Future]] = SimpleQueue()

    def open(self) -> None:
        """Check that the policy and the environments suit each other, and make the slots."""
        if not self._slots:
            slots = count_slots(self._policy, self._config)
            if hasattr(self._policy, "check_settings"):
                self._policy.check_settings(self._environments.settings)
            self._environments.open(slots)
            self._slots = slots

    def run(self, assignments: Iterable[Assignment]) -> Iterator[Record]:
        """Yield each episode's record as it ends. An assignment is taken only when a slot is free for it."""
        self.open()
        return self._run(iter(assignments), self._slots)

    def close(self) -> None:
        self._closing.close()

    def _run(self, assignments: Iterator[Assignment], slots: int) -> Iterator[Record]:
        free_slots = list(reversed(range(slots)))
        undecided: list[EpisodeRecorder] = []  # the running episodes whose observation the policy has not yet seen
        while True:
            if free_slots and (assignment := next(assignments, None)):
                episode = EpisodeRecorder(assignment, free_slots.pop(), self._environments, self._config)
                episode.begin(self._policy)
                changed = [episode]
            elif len(free_slots) == slots:
                return
            else:
                changed, undecided = undecided, []
                observations = self._observe(changed) if changed else []
                if not any(episode.is_over for episode in changed):  # as one is if its frame cannot be drawn
                    decisions = (self._submit if self._is_concurrent else self._act)(changed, observations)
                    if decisions is None:
                        # Nothing says which episode the policy raised for, so each starts again on its own.
                        yield from self._run((episode.assignment for episode in changed), slots=1)
                        free_slots = list(reversed(range(slots)))
                        continue
                    self._step(decisions)
                    changed = [episode for episode, _ in decisions]
            undecided += [episode for episode in changed if not episode.is_over]
            for episode in (episode for episode in changed if episode.is_over):
                free_slots.append(episode.context.slot)
                yield episode.finish(self._policy)
            if exited := next((episode for episode in changed if episode.has_exited), None):
                error = exited.record["error"]
                raise EvaluationError(
                    f"the policy called sys.exit({error['message']}) in {exited.context.episode_key}; "
                    "resume=true carries on with the other episodes"
                )

    def _observe(self, episodes: list[EpisodeRecorder]) -> list[Any]:
        """An observation for each episode. One whose frame cannot be drawn ends with that error."""
        try:
            return self._environments.observe([episode.context.slot for episode in episodes])
        except Exception as error:
            if len(episodes) > 1:
                return [self._observe([episode])[0] for episode in episodes]
            episodes[0].fail(error)
            return [None]

    def _act(self, episodes: list[EpisodeRecorder], observations: list[Any]) -> Decisions | None:
        """Ask the policy for a step of each episode. Returns None if it raises an error for several at once."""
        try:
            if not hasattr(self._policy, "act_batch"):
                return [(episodes[0], self._policy.act(observations[0]))]
            steps = self._policy.act_batch(observations, [episode.context for episode in episodes])
            if len(steps) != len(episodes):
                raise ActionError(f"act_batch gave {len(steps)} steps for {len(episodes)} observations")
            return list(zip(episodes, steps, strict=True))
        except BaseException as error:
            if len(episodes) > 1 and not isinstance(error, SystemExit):
                EpisodeRecorder.raise_if_fatal(error)
                raised = episodes[0].describe(error)
                warnings.warn(f"act_batch raised {raised}, so its episodes start again one at a time", stacklevel=1)
                return None
            return [(episode, error) for episode in episodes]

    def _submit(self, episodes: list[EpisodeRecorder], observations: list[Any]) -> Decisions:
        """Hand each observation to the policy, and collect the steps that are ready. Waits if there is none."""
        decisions: Decisions = []
        for episode, observation in zip(episodes, observations, strict=True):
            try:
                step = self._policy.submit(observation, episode.context)
            except BaseException as error:
                step = error
            if isinstance(step, Future):
                step.add_done_callback(partial(self._answered, episode))
            else:
                decisions.append((episode, step))
        if not decisions and self._answers.empty() and hasattr(self._policy, "flush"):
            self._policy.flush()
        while not decisions or not self._answers.empty():
            episode, future = self._answers.get()
            decisions.append(
                (episode, CancelledError() if future.cancelled() else future.exception() or future.result())
            )
        return decisions

    def _answered(self, episode: EpisodeRecorder, future: Future) -> None:
        self._answers.put((episode, future))

    def _step(self, decisions: Decisions) -> None:
        moves = {episode.context.slot: (episode, step) for episode, step in decisions if episode.accepts(step)}
        actions = {slot: getattr(step, "action", step) for slot, (_, step) in moves.items()}
        for slot, transition in self._environments.step(actions).items():
            episode, step = moves[slot]
            episode.note(step, transition)
