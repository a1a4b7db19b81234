"""The keyword arguments of `gym.make` and `gym.make_vec`."""

import inspect
import os
import traceback
from dataclasses import replace
from enum import Enum
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from satnav_gym.config import Config, ConfigSource, plain, read_config
from satnav_gym.errors import ConfigError

PathLike = str | os.PathLike[str]
ImageSize = int | tuple[int, int]


def config_with_shortcuts(
    config: ConfigSource,
    data_path: PathLike | None,
    scenes_dir: PathLike | None,
    split: str | None,
    image_size: ImageSize | None,
    max_steps: int | None,
    max_episode_steps: int | None,
) -> Config:
    """Apply an env's arguments over its config. Either step cap replaces the config's; given both, the lower does."""
    if max_episode_steps not in (None, -1):  # to Gymnasium, -1 means that it adds no `TimeLimit`
        limit = checked_count("max_episode_steps", max_episode_steps)
        max_steps = limit if max_steps is None else min(checked_count("max_steps", max_steps), limit)
    sides = np.array(image_size, object)
    if sides.shape not in ((), (2,)):
        raise ConfigError(f"image_size is one number or (height, width), not {image_size!r}")
    height, width = np.broadcast_to(sides, 2)
    shortcuts = {
        "DATASET.DATA_PATH": data_path,
        "DATASET.SCENES_DIR": scenes_dir,
        "DATASET.SPLIT": split,
        "SIMULATOR.RGB_SENSOR.WIDTH": width,
        "SIMULATOR.RGB_SENSOR.HEIGHT": height,
        "ENVIRONMENT.MAX_EPISODE_STEPS": max_steps,
    }
    return read_config(config, {key: value for key, value in shortcuts.items() if value is not None})


def limit_given_to_make(env: gymnasium.Env) -> int | None:
    """The `max_episode_steps` of the `gym.make` call that is building this env, if there is one.

    `gym.make` keeps that argument for a `TimeLimit` wrapper, which can shorten an episode but not lengthen it, and
    offers the env no way to learn it. So it is read from the call stack.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is gymnasium.make.__code__:
            variables = frame.f_locals
            creator = variables.get("env_creator", type(env))
            if getattr(creator, "func", creator) is not type(env):  # another env is being made, and it builds ours
                return None
            return variables["max_episode_steps"] or getattr(variables.get("env_spec"), "max_episode_steps", None)
    return None


def checked_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, "rgb_array"):
        raise ConfigError(f'render_mode is None or "rgb_array", not {render_mode!r}')
    return render_mode


def checked_count(name: str, count: Any) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ConfigError(f"{name} must be a positive integer, not {count!r}")
    return int(count)


class PlainSpec:
    """Keeps an env's `spec` with arguments that `to_json` can write, which a `DictConfig` or a `Path` is not."""

    config: Config
    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:
            kwargs = {name: value.value if isinstance(value, Enum) else value for name, value in spec.kwargs.items()}
            if not isinstance(kwargs.get("config"), str | os.PathLike | dict | None):
                kwargs["config"] = self.config
            spec = replace(spec, kwargs=plain(kwargs))
        self._spec = spec
