"""A run: plan the episodes, fly those that are left, store their records, and sum them up."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from satnav_gym._runtime.workers import Results
from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError, EvaluationError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.fingerprint import fingerprint
from satnav_gym.evaluation.plan import Assignment, EvaluationConfig, build_episode_plan
from satnav_gym.evaluation.records import FlightSettings, without_paths
from satnav_gym.evaluation.rollout import Rollout
from satnav_gym.evaluation.summary import Summary, aggregate, summarise

Progress = Callable[[int, int], None]
"""Is told how many of a rank's episodes are done, and how many it has."""


class Evaluator:
    """Scores a policy in the documented `Env`."""

    def __init__(
        self, environment: Any, policy: Any, config: EvaluationConfig, on_progress: Progress | None = None
    ) -> None:
        if not hasattr(environment, "reset_to_episode"):
            raise ConfigError(f"environment must be a satnav_gym.compat.Env, not {type(environment).__name__}")
        self.environment, self.policy, self.config = environment, policy, config
        self._on_progress = on_progress

    def run(self, episodes: Iterable[VLNEpisode] | None = None) -> Summary:
        """Fly these episodes, or the environment's, and then close the policy and the environment."""
        episodes = self.environment.episodes if episodes is None else episodes
        with closing(Rollout(self.environment, self.policy, self.config)) as rollout:
            settings = getattr(self.environment, "settings", None)
            return evaluate(episodes, settings, self.config, rollout.run, self._on_progress)


def evaluate(
    episodes: Iterable[VLNEpisode],
    settings: Config | None,
    config: EvaluationConfig,
    fly: Callable[[Sequence[Assignment]], Results],
    on_progress: Progress | None = None,
) -> Summary:
    """`fly` gives a record for each assignment, from wherever it runs. Only this process writes."""
    plan = build_episode_plan(episodes, config.split, config.offset, config.limit, config.rank, config.world_size)
    folder, total = Path(config.output_dir).expanduser(), len(plan.shard)
    run = results.Run(
        split=config.split,
        policy_id=without_paths(config.policy_id),
        label=config.label and without_paths(config.label),
        world_size=config.world_size,
        expected_episode_count=len(plan.selected),
        measures=[name.lower() for name in settings.task.measurements] if settings else [],
        fingerprint=fingerprint(plan, settings, config),
        settings=FlightSettings.of(settings, config.max_steps) if settings else None,
    )
    report, failures = on_progress or (lambda done, total: None), []
    with results.recording(folder, run, config.rank, total, config.resume) as (finished, store):
        left = [assignment for assignment in plan.assignments if assignment.episode_key not in finished]
        report(total - len(left), total)
        with closing(fly(left)) as records:
            for done, record in enumerate(records, start=total - len(left) + 1):
                store(record)
                report(done, total)
                if error := record.get("error"):
                    failures.append(f"{record['episode_key']}: {error['type']}: {error['message']}")
                    if config.fail_fast:
                        raise EvaluationError(failures[0])

    summary = aggregate(folder) if config.world_size == 1 and config.aggregate_single_rank else summarise(folder)
    if failures and config.fail_on_episode_error:
        raise EvaluationError(f"{len(failures)} episode(s) ended in errors; the first is {failures[0]}")
    return summary
