"""Flying episodes with a policy, one at a time or in a batch, and recording each."""

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from satnav_gym._runtime.workers import Results
from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.errors import ActionError, ConfigError, MissingFileError, NotNavigableError, SceneError
from satnav_gym.evaluation import records
from satnav_gym.evaluation.plan import Assignment, EvaluationConfig, episode_seed
from satnav_gym.evaluation.policy import EpisodeContext, PolicyAdapter
from satnav_gym.evaluation.records import Record

_ERROR_CODES: dict[type, str] = {
    NotNavigableError: "start_not_navigable",
    ActionError: "invalid_action",
    MissingFileError: "missing_scene",
    SceneError: "unreadable_scene",
}


class _Flight:
    """One episode in one slot, and its record so far."""

    def __init__(self, assignment: Assignment, slot: int, environment: Any, config: EvaluationConfig) -> None:
        episode, key, index = self.assignment = assignment
        seed, max_steps = episode_seed(key, config.base_seed), step_cap(environment, config)
        ranks = (config.rank, config.world_size)
        metadata = dict(config.policy_config)
        self.context = EpisodeContext(
            episode, key, config.split, index, *ranks, max_steps, seed, environment, metadata, slot
        )
        self.observation: Any = None
        self.is_over, self._keeps_trace = False, config.capture_action_trace
        identity = ("scene_id", "episode_id", "trajectory_id", "trajectory_type")
        self.record: Record = {
            "schema_version": records.SCHEMA_VERSION,
            "episode_key": key,
            "episode_index": index,
            "rank": config.rank,
            "status": "ok",
            "seed": seed,
            "episode": {name: getattr(episode, name, None) for name in identity},
            "steps_taken": 0,
            "terminated_by": None,
            "initial_metrics": {},
            "metrics": {},
            "initial_agent_state": None,
            "final_agent_state": None,
            "action_trace": [],
        }

    def begin(self, policy: PolicyAdapter) -> None:
        environment = self.context.environment
        try:
            self.observation = environment.reset_to_episode(self.context.episode)
            self.record["initial_metrics"] = records.scalar_metrics(environment.get_metrics())
            self.record["initial_agent_state"] = records.state_record(environment.agent_state)
        except Exception as error:
            return self.fail(error)
        try:
            policy.reset(self.context)
        except Exception as error:
            self.fail(error, "policy_error")

    def take(self, step: Any) -> None:
        """`step` is a `PolicyStep`, or a bare action."""
        record, environment = self.record, self.context.environment
        try:
            action = ACTION_NAMES[action_id(getattr(step, "action", step))]
            self.observation, done, _ = environment.step(action)
            record["steps_taken"] += 1
            if self._keeps_trace:
                info = records.recordable(step.info) if getattr(step, "info", None) else {}
                record["action_trace"].append(
                    {"step": record["steps_taken"] - 1, "action": action, "policy_info": info}
                )
            if done or action == "STOP" or record["steps_taken"] >= self.context.max_steps:
                record["terminated_by"] = "stop" if action == "STOP" else "max_steps"
                record["metrics"] = records.scalar_metrics(environment.get_metrics())
                record["final_agent_state"] = records.state_record(environment.agent_state)
                self.is_over = True
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception, code: str | None = None) -> None:
        code = code or _ERROR_CODES.get(type(error), "environment_error")
        self.record |= {
            "status": "error",
            "terminated_by": None,
            "metrics": {},
            "error": records.error_record(error, code),
        }
        self.is_over = True


def step_cap(environment: Any, config: EvaluationConfig) -> int:
    caps = [cap for cap in (config.max_steps, getattr(environment, "max_episode_steps", None)) if cap]
    if not caps:
        raise ConfigError("the environment has no max_episode_steps, so the evaluation needs max_steps")
    return min(caps)


class Rollout:
    """A worker that owns a policy, and an environment for each slot of its batch."""

    def __init__(self, environment: Any, policy: Any, config: EvaluationConfig) -> None:
        self._environments, self._policy, self._config = [environment], policy, config
        self._takes_batches = hasattr(policy, "act_batch")

    def _check(self) -> None:
        kind = type(self._environments[0])
        if self._config.batch_size > 1 and "sibling" not in vars(kind):  # an inherited one would make a plain Env
            raise ConfigError(f"to be batched, {kind.__name__} must define sibling(), which makes another like it")
        needed = ("reset", "close") if self._takes_batches else ("reset", "act", "close")
        if missing := [name for name in needed if not hasattr(self._policy, name)]:
            raise ConfigError(f"{type(self._policy).__name__} is not a policy: it lacks {', '.join(missing)}")
        if self._config.batch_size > 1 and not self._takes_batches:
            raise ConfigError(
                f"batch_size is {self._config.batch_size}, but {type(self._policy).__name__} has no act_batch"
            )
        if hasattr(self._policy, "check_settings"):
            self._policy.check_settings(self._environments[0].settings)

    def run(self, assignments: Sequence[Assignment]) -> Results:
        self._check()
        slots = min(self._config.batch_size, len(assignments))
        while len(self._environments) < slots:
            self._environments.append(self._environments[0].sibling())
        yield from self._fly(assignments, slots)

    def close(self) -> None:
        with ExitStack() as stack:
            for part in (*self._environments, self._policy):
                stack.callback(getattr(part, "close", lambda: None))

    def _fly(self, assignments: Sequence[Assignment], slots: int) -> Iterator[Record]:
        waiting, flights = deque(assignments), list[_Flight]()
        free_slots = list(reversed(range(slots)))
        while waiting or flights:
            if waiting and free_slots:
                slot = free_slots.pop()
                flights.append(_Flight(waiting.popleft(), slot, self._environments[slot], self._config))
                flights[-1].begin(self._policy)
            elif not self._step(flights):
                # Nothing says which episode the policy raised for, so each starts again on its own.
                yield from self._fly([flight.assignment for flight in flights], slots=1)
                flights, free_slots = [], list(reversed(range(slots)))
            for flight in [flight for flight in flights if flight.is_over]:
                flights.remove(flight)
                free_slots.append(flight.context.slot)
                yield flight.record

    def _step(self, flights: list[_Flight]) -> bool:
        """One step of each flight, unless the policy raises for several at once."""
        try:
            if self._takes_batches:
                steps = self._policy.act_batch(
                    [each.observation for each in flights], [each.context for each in flights]
                )
                if len(steps) != len(flights):
                    raise ActionError(f"act_batch gave {len(steps)} steps for {len(flights)} observations")
            else:
                steps = [self._policy.act(flights[0].observation)]
        except Exception as error:
            if len(flights) > 1:
                warnings.warn(f"act_batch raised {error!r}, so its episodes start again one at a time", stacklevel=1)
                return False
            flights[0].fail(error, "policy_error")
            return True
        for flight, step in zip(flights, steps, strict=True):
            flight.take(step)
        return True
