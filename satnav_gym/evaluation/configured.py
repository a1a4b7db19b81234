"""Evaluating a policy that a config names by `_target_`, which each worker then builds for itself."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import hydra.utils
from omegaconf import OmegaConf

from satnav_gym._runtime.workers import Engine
from satnav_gym.config import Config, load_config
from satnav_gym.config.loading import as_literal
from satnav_gym.episodes import SatNavDataset
from satnav_gym.errors import ConfigError, SatNavError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.environments import TaskEnvironments
from satnav_gym.evaluation.evaluator import Progress, evaluate
from satnav_gym.evaluation.plan import EvaluationConfig, build_episode_plan
from satnav_gym.evaluation.rollout import Rollout
from satnav_gym.evaluation.summary import Summary, aggregate, summarise
from satnav_gym.evaluation.sweeps import sweep_jobs
from satnav_gym.provenance.values import secrets_in
from satnav_gym.sim.backend import require_scenes
from satnav_gym.sim.factory import make_backend


class ConfiguredPolicy:
    """A policy's class and its complete config.

    Args:
        config: `_target_`, and the arguments of what it names.
        chat: The chat format, for a policy that takes one.

    Raises:
        ConfigError: The class cannot be imported, or takes no chat format.
    """

    def __init__(self, config: Mapping[str, Any], chat: Mapping[str, Any] | None = None) -> None:
        if "_target_" not in config:
            raise ConfigError("policy needs a _target_: give policy=expert, policy=random or policy._target_=my.Class")
        self.target = str(config["_target_"])
        with _building(config):
            self.kind = hydra.utils.instantiate({"_target_": self.target, "_partial_": True}).func
        if chat is not None and "chat" not in inspect.signature(self.kind).parameters:
            raise ConfigError(f"chat= has no effect on {self.target}, which takes no chat format")
        self.config = dict(config) if chat is None else {**config, "chat": chat}
        owner = getattr(self.kind, "__self__", self.kind)  # the class of a class method such as from_pretrained
        self.uses_gpu = getattr(owner, "uses_gpu", True)
        if hasattr(owner, "resolve_config"):
            self.config = dict(owner.resolve_config(self.config))
        # The task keys that a trained model fixes, with their values.
        self.task_settings = owner.task_settings(self.config) if hasattr(owner, "task_settings") else {}

    def require_task_settings(self, settings: Config) -> None:
        """Raise if the task is not the one that the policy was trained for."""
        given, required = load_config(settings), self.task_settings
        if conflicts := [key for key, value in required.items() if OmegaConf.select(given, key) != value]:
            raise ConfigError(
                f"the checkpoint was trained with {' '.join(f'{key}={required[key]:g}' for key in conflicts)}, "
                f"but the task has {', '.join(f'{OmegaConf.select(given, key):g}' for key in conflicts)}; "
                "set the checkpoint's values in the config, or add them to the command line"
            )


def names_its_own_gpu(policy_config: Mapping[str, Any]) -> bool:
    """Whether a config holds a device such as `cuda:1`, whose meaning would change if its worker saw fewer GPUs."""
    return bool(re.search(r"'cuda:\d", str(policy_config)))


def evaluate_configured(
    policy: ConfiguredPolicy,
    settings: Config,
    dataset: SatNavDataset,
    config: EvaluationConfig,
    engine: Engine,
    on_progress: Progress | None = None,
) -> Summary:
    """Run one rank of an evaluation on an engine's workers. The last rank to finish writes `summary.json`."""
    plan = build_episode_plan(dataset.episodes, None, config.offset, config.limit, config.rank, config.world_size)
    if not plan.selected:
        raise ConfigError(f"offset={config.offset} and limit={config.limit} select none of the {len(dataset)} episodes")
    if sweep_jobs(Path(config.output_dir)):
        raise ConfigError(f"{config.output_dir} holds a sweep; give all of its values again, or name one job's folder")
    with closing(make_backend(settings, dataset.scenes_dir)) as backend:
        require_scenes(backend, (episode.scene_id for episode in plan.shard))  # or they would quietly score 0
    # A worker gets its episodes with its jobs, so it reads no episode file.
    build = functools.partial(_build_rollout, settings, dataset.scenes_dir, config, Path.cwd())
    environments, folder = TaskEnvironments(settings, dataset.scenes_dir), Path(config.output_dir)
    try:
        return evaluate(dataset.episodes, environments, policy.kind, config, build, on_progress, engine)
    finally:
        is_done = (results.rank_folder(folder, config.rank) / results.DONE).exists()
        if config.world_size > 1 and is_done and summarise(folder)["status"] != "incomplete":
            aggregate(folder)


def _build_rollout(settings: Config, scenes_dir: Path | None, config: EvaluationConfig, working_dir: Path) -> Rollout:
    if working_dir.is_dir():  # on a Ray node, for the policy's module and its relative paths
        os.chdir(working_dir)
        sys.path.append(str(working_dir))
    with _building(config.policy_config):
        policy = hydra.utils.instantiate(as_literal(dict(config.policy_config)), _convert_="all")
    rollout = Rollout(TaskEnvironments(settings, scenes_dir), policy, config)
    try:
        rollout.open()
    except BaseException:
        rollout.close()
        raise
    return rollout


@contextmanager
def _building(config: Mapping[str, Any]) -> Iterator[None]:
    """Report the first cause of a failure, and not Hydra's wrapping of it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, SatNavError):
            cause = cause.__cause__
        kind = "" if isinstance(cause, SatNavError) else f"{type(cause).__name__}: "
        text = str(cause)
        for secret in filter(None, secrets_in(config)):
            text = text.replace(secret, "***")
        raise ConfigError(f"cannot build the policy {config['_target_']}: {kind}{text}") from error
