"""The kinds of environment that a policy can be scored in."""

import os
from collections.abc import Mapping
from typing import Any

import gymnasium

from satnav_gym.config import Config, read_config, schema
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation.environments.base import (
    Environments,
    Transition,
    is_ours,
)
from satnav_gym.evaluation.environments.batched import AgentEnvironment, TaskEnvironments
from satnav_gym.evaluation.environments.documented import DocumentedEnvironments
from satnav_gym.evaluation.environments.wrapped import GymnasiumEnvironments

__all__ = ["AgentEnvironment", "Environments", "TaskEnvironments", "Transition", "environments_for"]


def environments_for(environment: Any, slots: int) -> Environments:
    """Adapt whatever was given to `Evaluator`, for a policy that runs `slots` episodes at once."""
    if isinstance(environment, gymnasium.Env):
        return GymnasiumEnvironments(environment)
    if hasattr(environment, "reset_to_episode"):
        documented = DocumentedEnvironments(environment)
        settings, kind = documented.settings, type(environment)
        varies_starts = settings is not None and settings.environment.start != schema.Start()
        if settings and is_ours(kind) and (slots > 1 or varies_starts):
            return TaskEnvironments(settings, documented.scenes_dir, documented.episodes).also_close(environment)
        if varies_starts:
            raise ConfigError(f"{kind.__name__} starts episodes as written, so it cannot apply ENVIRONMENT.START")
        return documented
    if callable(environment):
        return GymnasiumEnvironments(environment(), environment)
    if not isinstance(environment, Config | Mapping | str | os.PathLike):
        raise ConfigError(
            "environment must be a task config, SatNav-v0, a function that makes it, or a satnav_gym.compat.Env, "
            f"not {type(environment).__name__}"
        )
    settings = read_config(environment)
    require_episodes(dataset := SatNavDataset(settings.dataset))
    return TaskEnvironments(settings, dataset.scenes_dir, dataset.episodes)
