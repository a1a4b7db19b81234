"""`generate`: a dataset over the user's scene, or over new towns."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from random import Random
from typing import Any

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.config import Config, ConfigSource, plain, read_config
from satnav_gym.config.schema import RgbSensor
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.episodes.parsing import MAX_ALTITUDE_M
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import ConfigError, EpisodeError, MissingFileError
from satnav_gym.worlds import output
from satnav_gym.worlds.dataset_folder import SCENES, new_dataset, new_file
from satnav_gym.worlds.expert_check import Episode, ExpertCheck
from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.maps.osm import read_map
from satnav_gym.worlds.sampling import round_robin
from satnav_gym.worlds.scene_limits import measure_limits, plane_of
from satnav_gym.worlds.splits import DIRECTIONS, MAP_FAMILIES, START_AREAS, EpisodePool, Group, fill_splits
from satnav_gym.worlds.town.layout import lay_out_town
from satnav_gym.worlds.town.painting import paint

PathLike = str | os.PathLike[str]
SplitGroups = dict[str, Iterator[Group]]

DEFAULT_TOWNS = 3
TOWN_SIDE_PX = 3072
VALIDATION_SHARE = 0.1
UNSEEN_TOWN_SHARE = 0.2
RECORDED_SETTINGS = {
    "ENVIRONMENT": ("MAX_EPISODE_STEPS",),
    "SIMULATOR": ("FORWARD_STEP_SIZE", "TURN_ANGLE", "RGB_SENSOR"),
    "TASK": ("SUCCESS_DISTANCE", "POSSIBLE_ACTIONS", "EXPERT"),
}


def generate(
    output_dir: PathLike,
    *,
    episodes: int = 500,
    scene: PathLike | None = None,
    features: PathLike | None = None,
    towns: int | None = None,
    families: Sequence[str] | None = None,
    seed: int = 0,
    altitude: float = 50.0,
    config: ConfigSource = None,
    on_progress: Callable[[int], object] | None = None,
) -> dict[str, int]:
    """Write episodes that the expert has solved, and a `task.yaml` for them. Returns each split's size.

    With `scene` and `features` (GeoJSON), routes follow the map. With `scene` alone they are distances and
    turns. With neither, `towns` new towns are drawn. `episodes` is the total over the splits, `families`
    picks the kinds of route, `config` holds the settings that the expert flies under, and `on_progress(n)` is
    called as `n` more episodes are done.
    """
    if towns is not None and scene is not None:
        raise ConfigError("towns has no effect with scene, since no town is drawn; give only one of them")
    towns = DEFAULT_TOWNS if towns is None else towns
    _check_arguments(episodes, towns, seed, altitude)
    if features is not None and scene is None:
        raise ConfigError("features needs scene, the imagery that the map describes")
    folder = _path("output_dir", output_dir)
    scene_path = None if scene is None else _path("scene", scene)
    features_path = None if features is None else _path("features", features)
    families = _families(families, has_map=scene is None or features is not None)
    settings = _recorded_settings(read_config(config), has_directions=DIRECTIONS in families)
    scenes_dir = scene_path.parent.resolve() if scene_path else None

    with (
        new_dataset(folder),
        closing(ExpertCheck(read_config(settings), scenes_dir or folder / SCENES)) as check,
    ):
        if scene_path:
            groups = _over_scene(scene_path, features_path, check, families, float(altitude), int(seed))
        else:
            groups = _over_towns(folder, int(towns), check, families, float(altitude), int(seed))
        assigned = fill_splits(groups, _quotas(int(episodes), list(groups)))
        counts = output.write_episodes(folder, _reporting(assigned, on_progress))
        if (total := sum(counts.values())) < episodes:
            raise EpisodeError(_shortfall(total, episodes, scene_path, features_path))
        output.write_task(folder, settings, scenes_dir)
    return counts


def _check_arguments(episodes: object, towns: object, seed: object, altitude: Any) -> None:
    for name, value, least in (("episodes", episodes, 1), ("towns", towns, 1), ("seed", seed, 0)):
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise ConfigError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if isinstance(altitude, bool) or not isinstance(altitude, Real) or not 0 < float(altitude) <= MAX_ALTITUDE_M:
        raise ConfigError(f"altitude must be a height above the ground in metres, not {altitude!r}")


def _families(given: Sequence[str] | None, has_map: bool) -> Sequence[str]:
    if given is None:
        return MAP_FAMILIES if has_map else [DIRECTIONS]
    choices = {name.lower(): name for name in (START_AREAS if has_map else [DIRECTIONS])}
    names = [str(name).strip().lower() for name in ([given] if isinstance(given, str) else given)]
    if not names or set(names) - choices.keys():
        where = "" if has_map else " for a scene without features"
        raise ConfigError(f"families cannot be {given!r}; the choices{where} are {', '.join(choices.values())}")
    return [family for name, family in choices.items() if name in names]


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ConfigError(f"{name} must be a path, not {value!r}")
    return Path(value).expanduser().absolute()


def _recorded_settings(config: Config, has_directions: bool) -> dict[str, Any]:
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


def _over_scene(
    scene: Path, features: Path | None, check: ExpertCheck, families: Sequence[str], altitude_m: float, seed: int
) -> SplitGroups:
    name = _scene_id(scene)
    plane = plane_of(check.simulator.scene(bare_scene_id(name)).grid)
    feature_map = read_map(features, name, plane) if features else FeatureMap(name, plane)
    limits = measure_limits(feature_map, check.simulator, check.config, altitude_m, is_real_map=True)
    pool = EpisodePool(feature_map, limits, check, seed, families)
    return {"train": pool.groups(), "val_seen": pool.groups()}


def _scene_id(scene: Path) -> str:
    """The name by which an episode finds this very file."""
    if not scene.exists():
        raise MissingFileError(f"{scene}: no such scene file")
    folder = SceneFolder(scene.parent)
    for name in (scene.stem, scene.name):
        if (found := folder.get(bare_scene_id(name))) and found.path.samefile(scene):
            return name
    raise ConfigError(
        f"{scene}: an episode cannot name this file, as another TIFF beside it has the same stem, "
        "or its name has a backslash or starts with a space; rename it"
    )


def _over_towns(
    folder: Path, count: int, check: ExpertCheck, families: Sequence[str], altitude_m: float, seed: int
) -> SplitGroups:
    pools = []
    for index in range(count):
        town_seed = Random(f"{seed} town {index}").getrandbits(32)
        # Side by side in the open Atlantic, where no real town is.
        row, column = divmod(index, 100)
        town = lay_out_town(f"Town-{seed}-{index + 1}", -20 - column / 50, 47 - row / 50, town_seed)
        with new_file(folder, f"{SCENES}/{town.name}.tif") as path:
            output.write_scene(path, paint(town, TOWN_SIDE_PX, town_seed), town.plane)
        limits = measure_limits(town, check.simulator, check.config, altitude_m, is_real_map=False)
        pools.append(EpisodePool(replace(town, houses=(), trees=()), limits, check, town_seed, families))
    seen = count - max(1, round(count * UNSEEN_TOWN_SHARE)) if count > 1 else 1
    by_split = {"train": pools[:seen], "val_seen": pools[:seen], "val_unseen": pools[seen:]}
    return {split: round_robin([pool.groups() for pool in own]) for split, own in by_split.items() if own}


def _quotas(episodes: int, splits: list[str]) -> dict[str, int]:
    """
    >>> _quotas(500, ["train", "val_seen", "val_unseen"])
    {'train': 400, 'val_seen': 50, 'val_unseen': 50}
    """
    train, *others = splits
    each = max(1, round(episodes * VALIDATION_SHARE)) if episodes >= len(splits) else 0
    return {train: episodes - each * len(others)} | dict.fromkeys(others, each)


def _reporting(
    assigned: Iterator[tuple[str, Episode]], on_progress: Callable[[int], object] | None
) -> Iterator[tuple[str, Episode]]:
    for item in assigned:
        yield item
        if on_progress:
            on_progress(1)


def _shortfall(total: int, wanted: int, scene: Path | None, features: Path | None) -> str:
    if scene and features:
        source, remedy = f"{features} over {scene.name}", "use a map with more features well inside the scene"
    else:
        source, remedy = (str(scene), "use a larger scene") if scene else ("the towns", "add towns")
    if total:
        return f"{source} can give {total} distinct episodes, not {wanted}; ask for fewer, or {remedy}"
    return (
        f"{source} can give no episode: no route that the expert can fly fits inside the imagery; lower the "
        f"altitude, check the step size, turn angle and step cap, or {remedy}"
    )
