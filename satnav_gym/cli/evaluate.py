"""`satnav-gym evaluate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import msgspec

from satnav_gym._runtime.devices import environment_with, share_of_rank
from satnav_gym.cli.aggregate import show_run
from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import BatchOptions, Job
from satnav_gym.config import Config, read_config, schema
from satnav_gym.config.schema import SAMPLING_KEYS
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.errors import ConfigError, EvaluationError, WorkerError
from satnav_gym.evaluation import EvaluationConfig, summarise
from satnav_gym.evaluation.configured import ConfiguredPolicy, evaluate_configured, names_its_own_gpu
from satnav_gym.evaluation.sweeps import noting_job
from satnav_gym.task import measure_specs


class Options(BatchOptions):
    policy: dict[str, Any]
    chat: dict[str, Any] | None
    policy_id: str | None
    batch_size: int
    base_seed: int
    max_steps: int | None
    fail_fast: bool
    fail_on_episode_error: bool
    max_errors_in_a_row: int | None
    accept_changed_policy: bool
    capture_action_trace: bool
    episode_order: Literal["key", "disk"]
    objective: str


def run(job: Job) -> float | None:
    """Returns the mean of the `objective` measure."""
    with noting_job(job.output_dir(), job.number, job.label) if job.label else nullcontext():
        options = job.options(Options)
        job.refuse_keys(SAMPLING_KEYS, "evaluate runs each episode once; use rank= and world_size= to share them out")
        if options.gpus_per_worker is None and names_its_own_gpu(options.policy):
            options.gpus_per_worker = 0
        with environment_with(share_of_rank(job.choices["ranks"], options.gpus_per_worker)):
            return _evaluate(job, options, job.output_dir(options.resume, options.world_size))


def _evaluate(job: Job, options: Options, folder: Path) -> float | None:
    policy = ConfiguredPolicy(options.policy, options.chat)
    settings = _task_config(job, options, policy)
    require_episodes(dataset := SatNavDataset(settings.dataset))
    shared = {
        name: value
        for name, value in msgspec.structs.asdict(options).items()
        if name in EvaluationConfig.__annotations__
    }
    choice = job.choices["policy"]
    is_chosen = policy.target.startswith("satnav_gym.") and not job.was_given("policy._target_")
    own_id = policy.kind.default_id(policy.config) if hasattr(policy.kind, "default_id") else None
    shared["policy_id"] = options.policy_id or own_id or (choice if is_chosen else policy.target)
    config = EvaluationConfig(folder, dataset.split, policy_config=policy.config, label=job.label or None, **shared)

    def announce(episode_count: int) -> None:
        notes = [job.label, "starts varied by ENVIRONMENT.START" * (settings.environment.start != schema.Start())]
        note = "".join(f" ({text})" for text in notes if text)
        say(f"Evaluating {config.policy_id} on {episode_count:,} episodes of {dataset.split}{note}")

    engine = options.make_engine(policy.uses_gpu)
    try:
        with progress("Episodes", on_total=announce) as on_progress:
            summary = evaluate_configured(policy, settings, dataset, config, engine, on_progress)
    except (EvaluationError, WorkerError):
        show_run(folder, summarise(folder))
        raise
    show_run(folder, summary)
    return summary["metrics"].get(options.objective)


def _task_config(job: Job, options: Options, policy: ConfiguredPolicy) -> Config:
    """A trained model brings its own camera and moves."""
    policy.require_task_settings(settings := job.task_config(policy.task_settings))
    if not (settings.dataset.data_path or settings.dataset.split):
        settings = read_config(settings, {"DATASET.SPLIT": "val_seen"})
    if (options.max_steps or 0) > settings.environment.max_episode_steps:
        settings = read_config(settings, {"ENVIRONMENT.MAX_EPISODE_STEPS": options.max_steps})
    if job.was_given("objective") and options.objective not in (names := [s.name for s in measure_specs(settings)]):
        raise ConfigError(f"objective cannot be {options.objective!r}; the measures are {', '.join(names)}")
    return settings
