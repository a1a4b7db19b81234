"""The record of one episode, built up as the episode runs."""

import warnings
from typing import Any

from satnav_gym.actions import ACTION_NAMES, STOP
from satnav_gym.errors import (
    ActionError,
    ConfigError,
    MissingFileError,
    NotNavigableError,
    OutOfMemoryError,
    PolicyUnavailableError,
    SceneError,
)
from satnav_gym.evaluation import records
from satnav_gym.evaluation.environments import Environments, Transition
from satnav_gym.evaluation.plan import Assignment, EvaluationConfig, episode_seed
from satnav_gym.evaluation.policy import EpisodeContext
from satnav_gym.evaluation.records import Record
from satnav_gym.provenance.values import secrets_in

_ERROR_CODES: dict[type, str] = {
    NotNavigableError: "start_not_navigable",
    ActionError: "invalid_action",
    MissingFileError: "missing_scene",
    SceneError: "unreadable_scene",
}


def new_record(assignment: Assignment, config: EvaluationConfig) -> Record:
    """The record of an episode that has not begun."""
    episode, key, index = assignment
    identity = ("scene_id", "episode_id", "trajectory_id", "trajectory_type")
    return {
        "schema_version": records.SCHEMA_VERSION,
        "episode_key": key,
        "episode_index": index,
        "rank": config.rank,
        "status": "ok",
        "seed": episode_seed(key, config.base_seed),
        "episode": {name: getattr(episode, name, None) for name in identity},
        "steps_taken": 0,
        "terminated_by": None,
        "initial_metrics": {},
        "metrics": {},
        "initial_agent_state": None,
        "final_agent_state": None,
        "action_trace": [],
    }


def with_error(record: Record, error: BaseException, code: str, config: EvaluationConfig) -> Record:
    message = records.error_message(error, secrets_in(config.policy_config))
    failure = {"type": type(error).__name__, "code": code, "message": message}
    return record | {"status": "error", "terminated_by": None, "metrics": {}, "error": failure}


class EpisodeRecorder:
    """One running episode, in one slot."""

    def __init__(self, assignment: Assignment, slot: int, environments: Environments, config: EvaluationConfig) -> None:
        if not (caps := [cap for cap in (config.max_steps, environments.max_steps) if cap]):
            raise ConfigError("the environment has no max_episode_steps, so the evaluation needs max_steps")
        self.assignment, self.record = assignment, new_record(assignment, config)
        self.context = EpisodeContext(
            episode=assignment.episode,
            episode_key=assignment.episode_key,
            split=config.split,
            episode_index=assignment.episode_index,
            rank=config.rank,
            world_size=config.world_size,
            max_steps=min(caps),
            seed=self.record["seed"],
            environment=environments.view(slot),
            metadata=dict(config.policy_config),
            slot=slot,
            settings=environments.settings,
        )
        self.is_over = self.has_exited = self._has_begun = False
        self._environments, self._config = environments, config

    @staticmethod
    def raise_if_fatal(error: BaseException) -> None:
        """These errors are not an episode's fault. They stop the run, and are not recorded."""
        if isinstance(error, PolicyUnavailableError | OutOfMemoryError | KeyboardInterrupt):
            raise error

    def describe(self, error: BaseException) -> str:
        return f"{type(error).__name__}: {records.error_message(error, secrets_in(self._config.policy_config))}"

    def begin(self, policy: Any) -> None:
        context = self.context
        try:
            self._environments.reset(context.slot, context.episode, context.seed)
            self.record["initial_metrics"] = records.scalar_metrics(context.environment.get_metrics())
            self.record["initial_agent_state"] = records.state_record(context.environment.agent_state)
        except Exception as error:
            return self.fail(error)
        try:
            policy.reset(context)
            self._has_begun = True
        except BaseException as error:
            self.fail(error, "policy_error")

    def accepts(self, step: Any) -> bool:
        """Whether the policy's answer is an action to take. An error, or giving up, ends the episode instead."""
        if isinstance(step, BaseException):
            self.fail(step, "policy_error")
        elif reason := getattr(step, "terminated_by", None):
            self._end(str(reason))
        return not self.is_over

    def note(self, step: Any, transition: Transition | Exception) -> None:
        """Record what an action did. `step` is a `PolicyStep`, or a bare action."""
        if isinstance(transition, Exception):
            return self.fail(transition)
        record, info = self.record, getattr(step, "info", None)
        for action in transition.actions:
            if self._config.capture_action_trace:
                entry = {"step": record["steps_taken"], "action": ACTION_NAMES[action]}
                record["action_trace"].append(entry | {"policy_info": records.recordable_info(info)})
            record["steps_taken"], info = record["steps_taken"] + 1, None
        if transition.reward is not None:
            record["total_reward"] = record.get("total_reward", 0.0) + transition.reward
            record["blocked_moves"] = record.get("blocked_moves", 0) + transition.blocked_moves
        if STOP in transition.actions:
            self._end("stop")
        elif transition.is_done or record["steps_taken"] >= self.context.max_steps:
            self._end("max_steps")

    def fail(self, error: BaseException, code: str | None = None) -> None:
        self.raise_if_fatal(error)
        code = code or next((name for kind, name in _ERROR_CODES.items() if isinstance(error, kind)), None)
        self.record = with_error(self.record, error, code or "environment_error", self._config)
        self.is_over, self.has_exited = True, isinstance(error, SystemExit)

    def finish(self, policy: Any) -> Record:
        """The finished record, with whatever the policy reports of the episode."""
        if self._has_begun and hasattr(policy, "finish"):
            try:
                if report := policy.finish(self.context):
                    self.record |= {name: records.recordable(getattr(report, name)) for name in ("usage", "turns")}
            except (Exception, SystemExit) as error:  # the score stands without the report
                warnings.warn(f"the policy's finish() raised {self.describe(error)}", stacklevel=1)
        return self.record

    def _end(self, reason: str) -> None:
        environment = self.context.environment
        try:
            self.record["metrics"] = records.scalar_metrics(environment.get_metrics())
            self.record["final_agent_state"] = records.state_record(environment.agent_state)
        except Exception as error:
            return self.fail(error)
        self.record["terminated_by"], self.is_over = reason, True
        if not self.record["steps_taken"]:
            self.record |= {"total_reward": 0.0, "blocked_moves": 0}
