"""A run: plan the episodes, run those that have no good record, store their records, and summarise them."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from satnav_gym._runtime.job_queue import MAX_DEATHS, JobQueue
from satnav_gym._runtime.workers import Engine
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import EvaluationError, SatNavError, WorkerError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.environments import Environments, environments_for
from satnav_gym.evaluation.fingerprint import fingerprint
from satnav_gym.evaluation.plan import Assignment, EpisodePlan, EvaluationConfig, build_episode_plan
from satnav_gym.evaluation.recorder import new_record, with_error
from satnav_gym.evaluation.records import Record, without_paths
from satnav_gym.evaluation.replay_settings import ReplaySettings
from satnav_gym.evaluation.rollout import Rollout, count_slots
from satnav_gym.evaluation.summary import Summary, aggregate, summarise
from satnav_gym.evaluation.writing import IN_PROGRESS, RankWriter, writing
from satnav_gym.provenance import PolicyRecord, Provenance
from satnav_gym.provenance.source import source_digests
from satnav_gym.sim.episode_order import disk_order
from satnav_gym.task import measure_specs

Progress = Callable[[int, int], None]

_RUN_LENGTH = 8


class Evaluator:
    """Scores a policy, and writes a record of each episode.

    Args:
        environment: One of four things. A task config, in any form that `gym.make` takes. `SatNav-v0` under any
            wrappers, whose observations the policy then sees. A function that makes such an env, which a batch
            needs. Or the original SatNav's `Env`.
        policy: A `PolicyAdapter`, `BatchPolicy` or `ConcurrentPolicy`.
        config: The output folder, the selection of episodes, and the other settings of the run.
        on_progress: Called with how many of this rank's episodes are done, and how many it has.
    """

    def __init__(
        self, environment: Any, policy: Any, config: EvaluationConfig, on_progress: Progress | None = None
    ) -> None:
        self.environment, self.policy, self.config = environment, policy, config
        self._on_progress = on_progress

    def run(self, episodes: Iterable[VLNEpisode] | None = None) -> Summary:
        """Run the episodes, and then close the policy and the environment.

        Args:
            episodes: The episodes to choose from. By default, the environment's.

        Returns:
            The content of `summary.json`.

        Raises:
            ConfigError: The policy, the environment and the config do not suit each other.
            ResultError: The folder holds another run, or holds results and `resume` is false.
            EvaluationError: The policy called `sys.exit`, or episodes ended in errors and the config says to fail.
        """
        with ExitStack() as unopened:
            for part in (self.environment, self.policy):
                unopened.callback(getattr(part, "close", lambda: None))
            environments = environments_for(self.environment, count_slots(self.policy, self.config))
            unopened.pop_all()
        with closing(Rollout(environments, self.policy, self.config)) as rollout:
            rollout.open()
            episodes = environments.episodes if episodes is None else episodes
            own = self.policy.provenance_config() if hasattr(self.policy, "provenance_config") else {}
            config = dataclasses.replace(self.config, policy_config={**self.config.policy_config, **own})
            return evaluate(episodes, environments, type(self.policy), config, lambda: rollout, self._on_progress)


def evaluate(
    episodes: Iterable[VLNEpisode],
    environments: Environments,
    policy_class: Any,
    config: EvaluationConfig,
    build: Callable[[], Rollout],
    on_progress: Progress | None = None,
    engine: Engine | None = None,
) -> Summary:
    """Run one rank of an evaluation. Only this process writes.

    Args:
        episodes: The episodes to choose from.
        environments: What they run in. Here it is only described, and not opened.
        policy_class: The policy's class, whose source is recorded.
        config: The run's settings.
        build: Makes a worker.
        on_progress: Called with how many of this rank's episodes are done, and how many it has.
        engine: Where the workers run. None if `build` cannot be sent to another process.
    """
    plan = build_episode_plan(episodes, config.split, config.offset, config.limit, config.rank, config.world_size)
    folder = Path(config.output_dir).expanduser()
    run, has_begun = _describe(plan, environments, policy_class, config, folder), False
    try:
        with writing(
            folder, run, config, len(plan.shard), lambda: fingerprint(plan, environments.settings, config)
        ) as writer:
            has_begun = True
            failures = _run_rank(plan, config, writer, build, engine, on_progress or (lambda done, total: None))
    except SatNavError:
        if has_begun and writer.record_count:
            _summarise(folder, config)
        raise
    summary = _summarise(folder, config)
    if failures and config.fail_on_episode_error:
        raise EvaluationError(f"{len(failures)} episode(s) ended in errors; the first is {failures[0]}")
    return summary


def _describe(
    plan: EpisodePlan, environments: Environments, policy_class: Any, config: EvaluationConfig, folder: Path
) -> results.Run:
    settings, policy_id, layers = environments.settings, without_paths(config.policy_id), environments.layers
    names = ("split", "offset", "world_size", "base_seed", "max_steps", "capture_action_trace")
    chosen = {name: getattr(config, name) for name in names}
    chosen["limit"] = None if config.limit == -1 else config.limit
    if layers:
        chosen["wrappers"] = [{"class": kind.__name__, **arguments} for kind, arguments in layers]
    policy = PolicyRecord.of(policy_id, policy_class, config.policy_config, folder)
    provenance = Provenance.of(settings, plan.selected, environments.scenes_dir, chosen, policy, output_dir=folder)
    provenance.task_source |= source_digests(kind for kind, _ in layers if "gymnasium" not in kind.__module__)
    specs = measure_specs(settings) if settings else []
    return results.Run(
        split=config.split,
        policy_id=policy_id,
        label=config.label and without_paths(config.label),
        world_size=config.world_size,
        expected_episode_count=len(plan.selected),
        measures=[spec.name for spec in specs],
        fingerprint={"episodes": provenance.episodes},
        settings=ReplaySettings.of(settings, config.max_steps) if settings else None,
        measure_specs=specs,
        provenance=provenance,
    )


def _run_rank(
    plan: EpisodePlan,
    config: EvaluationConfig,
    writer: RankWriter,
    build: Callable[[], Rollout],
    engine: Engine | None,
    on_progress: Progress,
) -> list[str]:
    """Returns a line for each episode that ended in an error."""

    def died(assignment: Assignment, cause: str) -> Record:
        error = WorkerError(f"the process died while it ran this episode ({cause})")
        return with_error(new_record(assignment, config), error, "process_died", config)

    retried = {key for key, error in writer.errors.items() if error}
    left = [each for each in plan.assignments if each.episode_key in retried or each.episode_key not in writer.errors]
    if config.episode_order == "disk":
        left = [left[index] for index in disk_order([each.episode for each in left])]
    left.sort(key=lambda each: each.episode_key in retried)  # last, so that they cannot keep the rest from running
    # An episode that may end the process runs alone, and in a process of its own if that is possible.
    deaths = {key: 1 for key, error in writer.errors.items() if error in ("SystemExit", "WorkerError")} | writer.deaths
    given_up = [] if engine else [each for each in left if deaths.get(each.episode_key, 0) >= MAX_DEATHS]
    engine = dataclasses.replace(engine, isolates=bool(deaths)) if engine else Engine()
    jobs = JobQueue(
        [each for each in left if each not in given_up],
        _RUN_LENGTH,
        name=attrgetter("episode_key"),
        name_of_result=itemgetter("episode_key"),
        deaths=deaths,
        on_start=(lambda each: writer.note_start(each.episode_key)) if engine.runs_in_this_process else None,
        give_up=died,
        max_deaths_in_a_row=config.max_errors_in_a_row if config.fail_on_episode_error else None,
    )

    watch, total = _ErrorWatch(config, retried), len(plan.shard)
    on_progress(total - len(left), total)
    for each in given_up:
        writer.store(record := died(each, f"to try it again, delete the rank's {IN_PROGRESS} file"))
        watch.note(record)
    with jobs.naming_on_interrupt(), closing(engine.run(build, jobs)) as records:
        for record in records:
            writer.store(record)
            on_progress(total - jobs.unfinished, total)
            watch.note(record)
    return watch.failures


class _ErrorWatch:
    """Stops a run at its first error, or when episode after episode fails alike, as the config says."""

    def __init__(self, config: EvaluationConfig, retried: set[str]) -> None:
        self._config, self._retried = config, retried
        self.failures: list[str] = []
        self._kind, self._in_a_row = "", 0

    def note(self, record: Record) -> None:
        if not (error := record.get("error")):
            self._in_a_row = 0
            return
        config, key = self._config, record["episode_key"]
        self.failures.append(f"{key}: {error['type']}: {error['message']}")
        if config.fail_fast:
            raise EvaluationError(self.failures[0])
        # Neither an episode's own bad start nor a second try says anything about the episodes to come.
        if error["code"] != "start_not_navigable" and key not in self._retried:
            kind = error["type"] + re.sub(r"\d+", "", error["message"].replace(key, ""))[:40]
            self._kind, self._in_a_row = kind, 1 + self._in_a_row * (kind == self._kind)
            if config.fail_on_episode_error and self._in_a_row == config.max_errors_in_a_row:
                raise EvaluationError(
                    f"stopped after {self._in_a_row} episodes in a row failed alike; the last is {self.failures[-1]}. "
                    "resume=true carries on, and max_errors_in_a_row=null never stops early"
                )


def _summarise(folder: Path, config: EvaluationConfig) -> Summary:
    return aggregate(folder) if config.world_size == 1 and config.aggregate_single_rank else summarise(folder)
