"""Reading a config from a YAML file, a dict or a `DictConfig`."""

import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from satnav_gym.config.schema import Config
from satnav_gym.config.validation import SECTION_NAMES, refuse_misplaced_keys, refuse_near_miss, unknown_keys, validate
from satnav_gym.errors import ConfigError, MissingFileError

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | DictConfig | Config | None

MAX_FILE_BYTES = 2**20

_yaml_folder: ContextVar[Path | None] = ContextVar("yaml_folder", default=None)


def _beside_yaml(relative: object) -> str:
    folder = _yaml_folder.get()
    if folder is None:
        raise ConfigError("${satnav.here:...} needs the file's path: pass that, or use load_config(path)")
    return str(folder / str(relative))


OmegaConf.register_new_resolver("satnav.here", _beside_yaml, replace=True)


def load_config(source: ConfigSource = None) -> DictConfig:
    """The complete, checked config in its YAML form, free to edit. Other tools' sections are kept.

    >>> load_config({"SIMULATOR": {"TURN_ANGLE": 30}}).SIMULATOR.FORWARD_STEP_SIZE
    10.0
    """
    return OmegaConf.create(plain(read_config(source)))


def read_config(
    source: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    section: str | None = None,
) -> Config:
    """The checked config as a typed, frozen object.

    `overrides` maps dotted keys to values that win, and `defaults` to values for what the source leaves unset.
    With `section`, the source may be that section alone.

    >>> read_config(None, {"SIMULATOR.RGB_SENSOR.WIDTH": 84}).simulator.rgb_sensor.width
    84
    """
    if isinstance(source, Config) and not overrides:
        return source
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    where = f"{path}: " if path else ""
    token = _yaml_folder.set(path.absolute().parent if path else None)
    try:
        tree = _load_yaml(path) if path else _as_tree(source)
        if section and not any(name in SECTION_NAMES for name in tree):
            tree = DictConfig({section: _resolved(tree)})
        for key, value in (overrides or {}).items():
            parent, name = _place_of(tree, key)
            parent[name] = as_literal(plain(value))
        for key, value in (defaults or {}).items():
            parent, name = _place_of(tree, key)
            parent.setdefault(name, value)
        sections = _our_sections(tree)
        config = validate(sections)
        return msgspec.structs.replace(config, foreign=unknown_keys(plain(tree) | sections))
    except OmegaConfBaseException as error:
        raise ConfigError(f"{where}{error.full_key}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ConfigError(f"{where}its sections nest too deep: the limit is about 50") from None
    except (ConfigError, yaml.YAMLError) as error:
        raise ConfigError(f"{where}{error}") from None
    finally:
        _yaml_folder.reset(token)


def _load_yaml(path: Path) -> DictConfig:
    if not path.is_file():
        raise MissingFileError(f"{path}: no such config file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"a config is at most {MAX_FILE_BYTES >> 20} MiB; is this an episode file?")
    with path.open("rb") as file:  # given bytes, PyYAML reads a byte-order mark itself
        try:
            tree = OmegaConf.load(file)
        except OSError:  # how OmegaConf refuses a file that holds one bare value
            tree = None
    if not isinstance(tree, DictConfig) or not tree:  # an empty file would quietly mean the bundled data
        raise ConfigError(f"a config holds sections such as {' and '.join(SECTION_NAMES[:2])}")
    return tree


def _as_tree(source: ConfigSource) -> DictConfig:
    """A copy that we may edit. A `DictConfig` keeps its parent, to which its interpolations may point."""
    if source is not None and not isinstance(source, Mapping | Config):
        raise ConfigError(f"a config is a YAML path, a dict or a DictConfig, not {type(source).__name__}")
    parent = source._get_parent() if isinstance(source, DictConfig) else None
    flags = {"struct": False, "readonly": False}
    return DictConfig(plain(source or {}), parent=parent, flags=flags)


def _place_of(tree: DictConfig, key: str) -> tuple[DictConfig, str]:
    # A placeholder such as `${oc.env:UNSET}` must not be resolved on its way out, so no `OmegaConf.update`.
    *sections, name = key.split(".")
    for section in sections:
        if tree.get(section) is None:
            tree[section] = {}
        tree = tree[section]
        if not isinstance(tree, DictConfig):
            raise ConfigError(f"{section} must be a section of keys, not {tree!r}")
    return tree, name


def _our_sections(tree: DictConfig) -> dict[str, Any]:
    """Our sections, resolved. Other tools' sections may hold interpolations that only they can resolve."""
    sections = {}
    for name in map(str, tree.keys()):
        if name in SECTION_NAMES:
            sections[name] = _resolved(tree[name])
        else:
            refuse_near_miss(name, SECTION_NAMES)
    refuse_misplaced_keys(plain(tree))
    return sections


def _resolved(node: Any) -> Any:
    if not OmegaConf.is_config(node):
        return node
    return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)


def plain(value: Any) -> Any:
    """Dicts, lists and scalars, with interpolations left as text."""
    if OmegaConf.is_config(value):
        return plain(OmegaConf.to_container(value))
    if isinstance(value, Config):
        sections = plain(msgspec.to_builtins(value))
        foreign = sections.pop("FOREIGN")
        return _merged(as_literal(sections), foreign)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def as_literal(value: Any) -> Any:
    """Resolved values, escaped so that a `${` in a file's name is not resolved a second time."""
    if isinstance(value, dict):
        return {key: as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _merged(known: dict[str, Any], unknown: dict[str, Any]) -> dict[str, Any]:
    return known | {key: _merged(known[key], value) if key in known else value for key, value in unknown.items()}
