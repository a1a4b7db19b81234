"""The task settings that give stored frames and actions their meaning."""

import os
import warnings
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from satnav_gym.config import Config, plain
from satnav_gym.errors import ConfigError, OutputError
from satnav_gym.provenance import read_provenance

PICTURE_KEYS = ("SIMULATOR.RGB_SENSOR.WIDTH", "SIMULATOR.RGB_SENSOR.HEIGHT")
"""Frames can be resized, so these may differ between data and a model."""
FIXED_KEYS = ("SIMULATOR.RGB_SENSOR.HFOV", "SIMULATOR.FORWARD_STEP_SIZE", "SIMULATOR.TURN_ANGLE")
"""With other values for these, the same frames and actions would mean something else."""
SCORING_KEYS = ("TASK.MEASUREMENTS", "TASK.PLUGINS", "TASK.REWARD", "TASK.TOP_DOWN_MAP", "TASK.INSTRUCTION_LENGTH")
"""These and the config's `SAMPLING_KEYS` are for the envs, and change nothing in training data."""


def settings_of(config: Config) -> dict[str, Any]:
    """A config's picture size, field of view, step and turn, by dotted key."""
    return _selected(plain(config))


def export_settings(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the picture size, field of view, step and turn that an export was made with.

    Args:
        folder: The export.

    Returns:
        The values by dotted config key. It is empty for an export that has no `provenance.json`.

    Raises:
        OutputError: `provenance.json` is damaged.
    """
    try:
        provenance = read_provenance(Path(folder).expanduser())
    except OutputError as error:
        raise OutputError(f"{error}; running the export again with resume=true rewrites it") from None
    return _selected(provenance.task.values) if provenance else {}


def require_settings(recorded: Mapping[str, Any], config: Config, name: str | os.PathLike[str]) -> None:
    """Raise if a config's field of view, step or turn is not that with which the data in `name` was made."""
    given = settings_of(config)
    if not recorded.keys() >= set(FIXED_KEYS):
        assumed = " ".join(f"{key}={given[key]:g}" for key in FIXED_KEYS)
        warnings.warn(f"{name} does not record its settings, so it is taken to have {assumed}", stacklevel=1)
    if conflicts := [key for key in FIXED_KEYS if recorded.get(key, given[key]) != given[key]]:
        raise ConfigError(
            f"{name} was made with {' '.join(f'{key}={recorded[key]:g}' for key in conflicts)}, but the task has "
            f"{', '.join(f'{given[key]:g}' for key in conflicts)}; give the task those values"
        )


def _selected(sections: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: reduce(lambda part, name: part[name], key.split("."), sections) for key in (*PICTURE_KEYS, *FIXED_KEYS)
    }
