"""`satnav-gym evaluate`."""

import copy
import os
import re
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import hydra.errors
import hydra.utils
import msgspec
from omegaconf import OmegaConf

from satnav_gym.cli.aggregate import show_run
from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import BatchOptions, Job
from satnav_gym.compat import Env, SatNavDataset
from satnav_gym.config import Config, load_config, read_config
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation import EvaluationConfig, aggregate, build_episode_plan
from satnav_gym.evaluation.evaluator import evaluate
from satnav_gym.evaluation.rollout import Rollout
from satnav_gym.sim.backend import require_scenes
from satnav_gym.sim.factory import make_backend

_BATCHES_PER_JOB = 8
_CHECKPOINT_POLICY = "satnav_gym.baselines.CheckpointPolicy"


class Options(BatchOptions):
    policy: dict[str, Any]
    policy_id: str | None
    batch_size: int
    base_seed: int
    max_steps: int | None
    fail_fast: bool
    fail_on_episode_error: bool
    capture_action_trace: bool


def run(job: Job) -> None:
    options = job.options(Options)
    settings = _task_config(job, options.policy)
    folder = job.output_dir(options.resume, options.world_size)
    if not (settings.dataset.data_path or settings.dataset.split):
        settings = read_config(settings, {"DATASET.SPLIT": "val_seen"})
    if (options.max_steps or 0) > settings.environment.max_episode_steps:
        settings = read_config(settings, {"ENVIRONMENT.MAX_EPISODE_STEPS": options.max_steps})
    require_episodes(dataset := SatNavDataset(settings.dataset))
    if "_target_" not in options.policy:
        raise ConfigError("policy needs a _target_: give policy=expert, policy=random or policy._target_=my.Class")
    target, choice = str(options.policy["_target_"]), job.choices["policy"]
    shared = {
        name: value
        for name, value in msgspec.structs.asdict(options).items()
        if name in EvaluationConfig.__annotations__
    }
    shared["policy_id"] = options.policy_id or (
        choice if re.fullmatch(rf"satnav_gym\.\w+\.{choice.title()}Policy", target) else target
    )
    config = EvaluationConfig(folder, dataset.split, policy_config=options.policy, label=job.label or None, **shared)

    plan = build_episode_plan(dataset.episodes, None, options.offset, options.limit, options.rank, options.world_size)
    if not plan.selected:
        raise ConfigError(
            f"offset={options.offset} and limit={options.limit} select none of the {len(dataset)} episodes"
        )
    with closing(make_backend(settings, dataset.scenes_dir)) as backend:
        require_scenes(backend, (episode.scene_id for episode in plan.shard))  # or they would quietly score 0

    say(
        f"Evaluating {config.policy_id} on {len(plan.shard):,} episodes of {dataset.split}"
        + (f" ({job.label})" if job.label else "")
    )
    build = partial(_build_rollout, *_portable(settings, dataset), config, Path.cwd())
    with progress("Episodes") as on_progress:
        fly = partial(options.make_engine().map, build, chunk=_BATCHES_PER_JOB * options.batch_size)
        summary = evaluate(dataset.episodes, settings, config, fly, on_progress)
    if options.world_size > 1 and summary["status"] != "incomplete":  # the last rank to finish
        aggregate(folder)
    show_run(folder, summary)


def _task_config(job: Job, policy: dict[str, Any]) -> Config:
    """A checkpoint of ours brings its own camera and moves."""
    if policy.get("_target_") != _CHECKPOINT_POLICY:
        return job.task_config()
    required = hydra.utils.get_class(_CHECKPOINT_POLICY).task_settings(policy)  # type: ignore[attr-defined]
    given = load_config(settings := job.task_config(required))
    if conflicts := [key for key, value in required.items() if OmegaConf.select(given, key) != value]:
        raise ConfigError(
            f"the checkpoint was trained with {' '.join(f'{key}={required[key]:g}' for key in conflicts)}, "
            f"but the task has {', '.join(f'{OmegaConf.select(given, key):g}' for key in conflicts)}; "
            "set the checkpoint's values in the config, or add them to the command line"
        )
    return settings


def _portable(settings: Config, dataset: SatNavDataset) -> tuple[Config, SatNavDataset]:
    """What a worker needs to build its env. Its episodes come with its jobs, so it reads no episode file."""
    sample = copy.copy(dataset)
    sample.episodes, sample.metadata = dataset.episodes[:1], {}
    return read_config(settings, {"DATASET.SCENES_DIR": dataset.scenes_dir}), sample


def _build_rollout(settings: Config, dataset: SatNavDataset, config: EvaluationConfig, working_dir: Path) -> Rollout:
    if working_dir.is_dir():  # on a Ray node, for the policy's module and its relative paths
        os.chdir(working_dir)
        sys.path.append(str(working_dir))
    try:
        policy = hydra.utils.instantiate(dict(config.policy_config), _convert_="all")
    except hydra.errors.InstantiationException as error:
        cause = error
        while cause.__cause__:
            cause = cause.__cause__  # type: ignore[assignment]
        raise ConfigError(
            f"cannot build the policy {config.policy_config['_target_']}: {type(cause).__name__}: {cause}"
        ) from error
    return Rollout(Env(settings, dataset), policy, config)
