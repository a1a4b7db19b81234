"""Reading a config from a YAML file, a dict or a `DictConfig`."""

import os
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from satnav_gym.config.files import read_yaml
from satnav_gym.config.inheritance import with_bases
from satnav_gym.config.schema import Config
from satnav_gym.config.validation import (
    RADIUS_TABLES,
    SECTION_NAMES,
    refuse_misplaced_keys,
    refuse_near_miss,
    unknown_keys,
    validate,
)
from satnav_gym.errors import ConfigError

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | DictConfig | Config | None

_yaml_folders: ContextVar[Sequence[Path | None]] = ContextVar("yaml_folders", default=(None,))


def _beside_yaml(*arguments: Any) -> str:
    *index, relative = arguments  # an index is added in an inherited file: see `with_bases`
    folder = _yaml_folders.get()[index[0] if index else 0]
    if folder is None:
        raise ConfigError("${satnav.here:...} needs the file's path: pass that, or use load_config(path)")
    return str(folder / str(relative))


OmegaConf.register_new_resolver("satnav.here", _beside_yaml, replace=True)


def load_config(source: ConfigSource = None) -> DictConfig:
    """Read and check a config, and fill in its defaults.

    Args:
        source: A YAML path, a dict or a `DictConfig`, whole or partial. None gives the benchmark's settings.

    Returns:
        A new `DictConfig` with every key, which may be edited. Other tools' sections are kept.

    Raises:
        ConfigError: A key or a value is wrong. The message names it.
        MissingFileError: There is no such file.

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
    """Read and check a config, as `load_config` does, into a typed and frozen object with lower-case names.

    Args:
        source: A YAML path, a dict, a `DictConfig`, a `Config` or None.
        overrides: Values by dotted key, applied as if the source had been edited to hold them.
        defaults: Values by dotted key, for the keys that the source leaves unset.
        section: The name of a section. The source may then be that section alone.

    >>> read_config(None, {"SIMULATOR.RGB_SENSOR.WIDTH": 84}).simulator.rgb_sensor.width
    84
    """
    if isinstance(source, Config) and not overrides:
        return source
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    where = f"{path}: " if path else ""
    folders = [path.absolute().parent if path else None]
    token = _yaml_folders.set(folders)
    try:
        tree = _as_tree(source, path, folders)
        if section and not any(name in SECTION_NAMES for name in tree):
            tree = DictConfig({section: _resolved(tree)})
        for key, value in (overrides or {}).items():
            parent, name = _place_of(tree, key)
            parent[name] = as_literal(plain(value))
        for key, value in (defaults or {}).items():
            parent, name = _place_of(tree, key)
            parent.setdefault(name, value)
        sections = _our_sections(tree)
        is_from_file = path or isinstance(source, DictConfig) or len(folders) > 1
        if is_from_file and isinstance(dataset := sections.get("DATASET") or {}, dict) and not dataset.get("DATA_PATH"):
            sections["DATASET"] = {"WARN_IF_BUNDLED": True} | dataset
        config = validate(sections)
        return msgspec.structs.replace(config, foreign=unknown_keys(plain(tree) | sections))
    except OmegaConfBaseException as error:
        raise ConfigError(f"{where}{error.full_key}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ConfigError(f"{where}its sections nest too deep: the limit is about 50") from None
    except (ConfigError, yaml.YAMLError) as error:
        raise ConfigError(f"{where}{error}") from None
    finally:
        _yaml_folders.reset(token)


def _as_tree(source: ConfigSource, path: Path | None, folders: list[Path | None]) -> DictConfig:
    """A copy that may be edited. A `DictConfig` keeps its parent, to which its interpolations may point."""
    if not (path or source is None or isinstance(source, Mapping | Config)):
        raise ConfigError(f"a config is a YAML path, a dict or a DictConfig, not {type(source).__name__}")
    settings = read_yaml(path) if path else plain(source or {})
    if path and not settings:
        raise ConfigError(f"a config holds sections such as {' and '.join(SECTION_NAMES[:2])}")
    parent = source._get_parent() if isinstance(source, DictConfig) else None
    return DictConfig(with_bases(settings, folders), parent=parent, flags={"struct": False, "readonly": False})


def _place_of(tree: DictConfig, key: str) -> tuple[DictConfig, str]:
    # A placeholder such as `${oc.env:UNSET}` must not be resolved on its way out, so no `OmegaConf.update`.
    *sections, name = key.split(".")
    for section in sections:
        if tree.get(section) is None:
            tree[section] = {}
        elif section.lower() in RADIUS_TABLES and not OmegaConf.is_config(tree[section]):
            tree[section] = {"DEFAULT": tree[section]}  # one radius for all types, of which one is about to change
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
