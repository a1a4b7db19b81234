"""Configs that build on other files, through the original SatNav's keys `_base_` and `BASE_TASK_CONFIG_PATH`."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from satnav_gym.config.files import read_yaml
from satnav_gym.errors import ConfigError

BASE_KEYS = ("_base_", "BASE_TASK_CONFIG_PATH")
MAX_BASE_FILES = 32
_HERE = "${satnav.here:"


def with_bases(settings: dict[Any, Any], folders: list[Path | None]) -> dict[Any, Any]:
    """Merge settings over the files that they inherit from, and drop the keys that name those files.

    Args:
        settings: A config as plain values.
        folders: The folder of each file read so far, ending with that of `settings` (None if it is not from a file).
            The folders of its bases are appended. In a base, `${satnav.here:x}` becomes `${satnav.here:INDEX,x}`.
    """
    folder, merged = folders[-1], dict[Any, Any]()
    for key in BASE_KEYS:
        names: Any = OmegaConf.create(settings)[key] if key in settings else None
        for name in names if OmegaConf.is_list(names) else [names] if names else []:
            path = _find(key, str(name), folder)
            if len(folders) > MAX_BASE_FILES:
                raise ConfigError(f"{key}: it inherits from more than {MAX_BASE_FILES} files, or from itself: {path}")
            try:
                base = _anchored(read_yaml(path), len(folders))
            except (ConfigError, yaml.YAMLError) as error:
                raise ConfigError(f"{key}: {path}: {error}") from None
            if not base:
                raise ConfigError(f"{key}: {path} holds no settings")
            folders.append(path.parent)
            merged = _merged(merged, with_bases(base, folders))
    return _merged(merged, {key: value for key, value in settings.items() if key not in BASE_KEYS})


def _find(key: str, name: str, folder: Path | None) -> Path:
    """`_base_` is usually relative to its own file, and `BASE_TASK_CONFIG_PATH` to the working directory."""
    starts = [folder or Path.cwd(), Path.cwd()]
    paths = [start / Path(name).expanduser() for start in (starts if key == "_base_" else reversed(starts))]
    for path in paths:
        if path.is_file():
            return path
    raise ConfigError(
        f"{key} names {name}, but there is no such file: tried {' and '.join(map(str, dict.fromkeys(paths)))}"
    )


def _anchored(value: Any, index: int) -> Any:
    if isinstance(value, dict):
        return {key: _anchored(item, index) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, index) for item in value]
    return value.replace(_HERE, f"{_HERE}{index},") if isinstance(value, str) else value


def _merged(base: Any, over: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(over, dict):
        return over
    # A heading with nothing under it, such as `DATASET:`, must not erase the base's section.
    kept = {key: value for key, value in over.items() if value is not None or not isinstance(base.get(key), dict)}
    return base | {key: _merged(base.get(key), value) for key, value in kept.items()}
