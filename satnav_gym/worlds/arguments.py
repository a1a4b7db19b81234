"""Checking the arguments of `generate`."""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from satnav_gym import geo
from satnav_gym.actions import ACTION_NAMES
from satnav_gym.config import Config, plain
from satnav_gym.config.loading import as_literal
from satnav_gym.config.schema import RgbSensor
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.episodes.parsing import MAX_ALTITUDE_M
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import ConfigError, MissingFileError
from satnav_gym.worlds.held_out import SIDES, HeldOut
from satnav_gym.worlds.routes.limits import DIRECTIONS
from satnav_gym.worlds.splits import MAP_FAMILIES, START_AREAS

RECORDED_SETTINGS = {
    "ENVIRONMENT": ("MAX_EPISODE_STEPS",),
    "SIMULATOR": ("FORWARD_STEP_SIZE", "TURN_ANGLE", "RGB_SENSOR"),
    "TASK": ("SUCCESS_DISTANCE", "POSSIBLE_ACTIONS", "EXPERT"),
}


def check_numbers(episodes: object, towns: object, seed: object, altitude: Any) -> None:
    for name, value, least in (("episodes", episodes, 1), ("towns", towns, 1), ("seed", seed, 0)):
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise ConfigError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if isinstance(altitude, bool) or not isinstance(altitude, Real) or not 0 < float(altitude) <= MAX_ALTITUDE_M:
        raise ConfigError(f"altitude must be a height above the ground in metres, not {altitude!r}")


def read_families(given: Sequence[str] | None, has_map: bool) -> Sequence[str]:
    if given is None:
        return MAP_FAMILIES if has_map else [DIRECTIONS]
    choices = {name.lower(): name for name in (START_AREAS if has_map else [DIRECTIONS])}
    names = [str(name).strip().lower() for name in ([given] if isinstance(given, str) else given)]
    if not names or set(names) - choices.keys():
        where = "" if has_map else " for a scene without features"
        raise ConfigError(f"families cannot be {given!r}; the choices{where} are {', '.join(choices.values())}")
    return [family for name, family in choices.items() if name in names]


def read_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ConfigError(f"{name} must be a path, not {value!r}")
    path = Path(value).expanduser().absolute()
    return path.resolve() if path.name == ".." else path


def read_paths(name: str, value: object) -> list[Path]:
    """One path, several or none, as a list."""
    if isinstance(value, Sequence) and not isinstance(value, str) and len(value):
        return [read_path(name, each) for each in value]
    return [] if value is None else [read_path(name, value)]


def read_held_out(value: Any, scene_count: int) -> HeldOut:
    words = ("auto", "none", *SIDES)
    if isinstance(value, str) and value.strip().lower() in words:
        choice: HeldOut = value.strip().lower()
    elif value is None or value is False:
        choice = "none"
    elif isinstance(value, Sequence) and len(value) == 4 and all(isinstance(each, Real) for each in value):
        choice = west, south, east, north = tuple(map(float, value))
        if not (-180 <= west < east <= 180 and -geo.MAX_LATITUDE_DEG < south < north < geo.MAX_LATITUDE_DEG):
            raise ConfigError(f"held_out must be [west, south, east, north] in degrees, not {list(choice)}")
    else:
        raise ConfigError(f"held_out must be {', '.join(words)} or [west, south, east, north], not {value!r}")
    if scene_count != 1 and choice not in ("auto", "none"):
        raise ConfigError("held_out names a region of one scene; of several scenes or towns, whole ones are held out")
    return choice


def recorded_settings(config: Config, has_directions: bool) -> dict[str, Any]:
    """The settings that decide whether the expert succeeds, in their YAML form."""
    if missing := [name for name in ACTION_NAMES if name not in config.task.possible_actions]:
        raise ConfigError(f"TASK.POSSIBLE_ACTIONS lacks {', '.join(missing)}, which the expert needs")
    tree = plain(config)
    settings = {section: {key: tree[section][key] for key in keys} for section, keys in RECORDED_SETTINGS.items()}
    camera = settings["SIMULATOR"]["RGB_SENSOR"]
    if config.simulator.rgb_sensor == RgbSensor(hfov=camera["HFOV"]):
        del camera["WIDTH"], camera["HEIGHT"]  # any square picture covers the same ground, and a model brings its own
    radii_m = settings["TASK"]["EXPERT"]["ARRIVAL_RADIUS"]
    if has_directions and isinstance(radii_m, dict) and DIRECTIONS.lower() not in map(str.lower, radii_m):
        # Under a step, or the expert would cut each corner, and not do as the instruction says.
        radii_m[DIRECTIONS] = min(radii_m["DEFAULT"], config.simulator.forward_step_size * 3 / 10)
    return settings


def scene_ids(scenes: list[Path]) -> list[str]:
    """The name by which an episode finds each scene."""
    names = [_scene_id(scene) for scene in scenes]
    if len(set(names)) < len(names):
        raise ConfigError(f"scene lists two scenes named {max(names, key=names.count)}; each needs its own name")
    return names


def scene_settings(config: Config, scenes: list[Path], names: list[str]) -> dict[str, Any]:
    """`DATASET.SCENES` in its YAML form: how scenes are read, and where those outside the first one's folder are."""
    settings = {}
    for name, given in plain(config)["DATASET"]["SCENES"].items():
        if given.get("PATH") or not scenes or name not in (*names, "DEFAULT"):
            raise ConfigError(
                f"DATASET.SCENES.{name} cannot be used here: generate takes only BANDS, NODATA and CRS, "
                "for DEFAULT or for a scene that is given as scene"
            )
        settings[name] = {key: value for key, value in given.items() if value is not None}
    for scene, name in zip(scenes, names, strict=True):
        if scene.parent.resolve() != scenes[0].parent.resolve():
            settings.setdefault(name, {})["PATH"] = as_literal(str(scene.parent.resolve() / scene.name))
    # If one scene is listed, all are: a split that uses no listed scene would be taken for a mistyped name.
    return {name: {} for name in names} | settings if settings.keys() - {"DEFAULT"} else settings


def _scene_id(scene: Path) -> str:
    if not scene.exists():
        raise MissingFileError(f"{scene}: no such scene file or folder")
    folder = SceneFolder(scene.parent)
    for name in [scene.name] if scene.is_dir() else [scene.stem, scene.name]:
        if (found := folder.get(bare_scene_id(name))) and found.path.samefile(scene):
            return name
    raise ConfigError(
        f"{scene}: an episode cannot name this scene, as it is not a raster or a folder of rasters, or another TIFF "
        "beside it has the same stem, or its name has a backslash or starts with a space or a dot"
    )
