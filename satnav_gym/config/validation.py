"""Plain settings to a `Config`, with errors that name the key."""

import difflib
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo, fields

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.config import schema
from satnav_gym.config.schema import Config, Section
from satnav_gym.errors import ConfigError

SECTION_NAMES = ("ENVIRONMENT", "SIMULATOR", "TASK", "DATASET")
_UNMISTAKABLE_KEYS = {
    "ENVIRONMENT": ("MAX_EPISODE_STEPS",),
    "SIMULATOR": ("FORWARD_STEP_SIZE", "TURN_ANGLE", "RGB_SENSOR"),
    "TASK": ("SUCCESS_DISTANCE", "POSSIBLE_ACTIONS", "MEASUREMENTS"),
    "DATASET": ("DATA_PATH", "SCENES_DIR", "SPLIT"),
}
_DESCRIPTIVE_KEYS = ("DATASET.VERSION",)  # in the original SatNav's files; they change nothing
_NAME_LISTS = {"possible_actions": ACTION_NAMES, "measurements": schema.MEASURE_NAMES}
RADIUS_TABLES = {"success_distance": schema.SUCCESS_DISTANCES_M, "arrival_radius": schema.ARRIVAL_RADII_M}


def validate(settings: Mapping[str, Any]) -> Config:
    """Check our four sections, and fill in their defaults."""
    return _section(Config, settings, prefix="")


def refuse_near_miss(key: object, known: Iterable[str], prefix: str = "") -> None:
    """Raise if an unknown key looks like a mistyped known one, which would otherwise be ignored."""
    typed = str(key).strip().upper()
    names = {name.upper(): name for name in known}
    transposed = [name for name in names if sorted(name) == sorted(typed)]
    if meant := transposed or difflib.get_close_matches(typed, names, n=1, cutoff=0.8):
        raise ConfigError(f"{prefix}{key} is not a known key; did you mean {prefix}{names[meant[0]]}?")


def refuse_misplaced_keys(settings: Mapping[Any, Any]) -> None:
    """Raise if one of our keys is at the wrong depth, where it would be ignored as another tool's setting."""
    for section, keys in _UNMISTAKABLE_KEYS.items():
        for key in keys:
            if key in settings and not (isinstance(settings.get(section), Mapping) and key in settings[section]):
                raise ConfigError(f"{key} is outside any section; did you mean {section}.{key}?")
    if settings and not settings.keys() & SECTION_NAMES:
        for key, value in settings.items():
            if isinstance(value, Mapping) and value.keys() & SECTION_NAMES:
                raise ConfigError(f"{key} holds our sections; pass that part of the config, and not the whole")
        if all(value is None for value in settings.values()):
            raise ConfigError(f"a config holds sections, such as {', '.join(SECTION_NAMES)}")


@cache
def _fields(kind: Any) -> dict[str, FieldInfo]:
    return {field.encode_name: field for field in fields(kind)}


def _section(kind: Any, settings: Any, prefix: str) -> Any:
    if settings is None:  # a YAML heading with nothing under it
        return kind()
    if not isinstance(settings, Mapping):
        raise ConfigError(f"{prefix.rstrip('.')} must be a section of keys, not {settings!r}")
    known = _fields(kind)
    is_external = kind is schema.Simulator and (settings.get("CLASS") or settings.get("BACKEND"))
    values = {}
    for key, value in settings.items():
        if key in known:
            values[known[key].name] = _value(known[key], value, prefix + key)
        elif prefix + str(key) not in _DESCRIPTIVE_KEYS:
            refuse_near_miss(key, known, prefix)
            if not is_external:
                _refuse_target({key: value}, prefix + str(key))
                warnings.warn(f"{prefix}{key} is not a setting of satnav_gym, and is ignored", stacklevel=1)
    if kind is schema.Simulator and values.get("type", "satsim").strip().lower() == "satsim":
        values["type"] = "custom" if is_external else "satsim"
    return kind(**values)


def _value(field: FieldInfo, value: Any, key: str) -> Any:
    if _is_section(field.type):
        return _section(field.type, value, f"{key}.")
    if get_origin(field.type) is Literal:
        return _choice(value, get_args(field.type), key)
    if field.name in RADIUS_TABLES and isinstance(value, Mapping):
        return _radius_table(value, RADIUS_TABLES[field.name], key)
    if field.name == "plugins":
        return _plugins(value, key)
    if field.name == "scenes":
        return _scene_settings(value, key)
    if field.name == "backend" and value is not None:
        return _target(value, key)
    _refuse_target(value, key)
    value = _convert(value, field.type, key)
    if field.name in _NAME_LISTS:
        return tuple(dict.fromkeys(_choice(name, _NAME_LISTS[field.name], key) for name in value))
    return value


def _plugins(entries: Any, key: str) -> dict[str, schema.Target]:
    if not isinstance(entries, Mapping | None) or "_target_" in (entries or {}):
        raise ConfigError(f"{key} gives each plug-in a key of your choice, as in {key}.mine._target_=my_module.MyClass")
    return {str(name): _target(entry, f"{key}.{name}") for name, entry in (entries or {}).items() if entry is not None}


def _scene_settings(entries: Any, key: str) -> dict[str, schema.SceneSettings]:
    if not isinstance(entries, Mapping | None) or _fields(schema.SceneSettings).keys() & set(entries or ()):
        raise ConfigError(f"{key} holds settings under a scene's name, or DEFAULT, as in {key}.DEFAULT.BANDS=[3,2,1]")
    scenes = {}
    for name, entry in (entries or {}).items():
        entry = {"PATH": entry} if isinstance(entry, str) else entry
        if isinstance(entry, Mapping) and str(entry.get("NODATA")).strip().lower() == "none" and entry.get("NODATA"):
            entry = {**entry, "NODATA": "none"}
        scenes[str(name)] = settings = _section(schema.SceneSettings, entry, f"{key}.{name}.")
        if settings.bands is not None and len(settings.bands) not in (1, 3):
            raise ConfigError(f"{key}.{name}.BANDS is [red, green, blue] or [grey], not {list(settings.bands)}")
    return scenes


def _target(settings: Any, key: str) -> schema.Target:
    if isinstance(settings, str):
        settings = {"_target_": settings}
    if not (isinstance(settings, Mapping) and isinstance(settings.get("_target_"), str)):
        raise ConfigError(f"{key} must hold `_target_`, the full name of a class, as in my_module.MyClass")
    return dict(settings)


def _refuse_target(value: Any, key: str) -> None:
    """A class that is named in the wrong place would otherwise be ignored."""
    if isinstance(value, Mapping) and "_target_" in value:
        raise ConfigError(
            f"{key} cannot name a class: measures, sensors and rewards go under TASK.PLUGINS, "
            "and a batched simulator under SIMULATOR.BACKEND"
        )
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        _refuse_target(item, key)


def unknown_keys(settings: Mapping[Any, Any], kind: Any = Config) -> dict[str, Any]:
    """The part of some settings that is not in the schema, nested as it was."""
    known, unknown = _fields(kind), {}
    for key, value in settings.items():
        if key not in known:
            unknown[key] = value
        elif _is_section(known[key].type) and value and (inner := unknown_keys(value, known[key].type)):
            unknown[key] = inner
    return unknown


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section)


def _convert(value: Any, kind: Any, key: str) -> Any:
    try:
        # Lax, because `${oc.env:...}` always gives a string.
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{key} cannot be {value!r}: {error}") from None


def _choice(value: Any, choices: tuple[str, ...], key: str) -> str:
    for choice in choices:
        if str(value).strip().lower() == choice.lower():
            return choice
    raise ConfigError(f"{key} cannot be {value!r}; the choices are {', '.join(choices)}")


def _radius_table(radii: Mapping[Any, Any], defaults: dict[str, float], key: str) -> dict[str, float]:
    """A table that sets DEFAULT is complete. Any other changes the benchmark's radii. A null entry is not set."""
    known = {name.lower(): name for name in ("DEFAULT", *schema.TRAJECTORY_TYPES)}
    table = {}
    for typed, radius in radii.items():
        if radius is None:
            continue
        name = str(typed).strip()
        if name.lower() not in known:
            refuse_near_miss(name, known.values(), f"{key}.")
        table[known.get(name.lower(), name)] = _convert(radius, schema.Metres, f"{key}.{name}")
    return table if "DEFAULT" in table else defaults | table
