"""`generate`: a dataset over the user's scenes, or over new towns."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from satnav_gym.config import ConfigSource, read_config
from satnav_gym.errors import ConfigError, EpisodeError
from satnav_gym.worlds import arguments, output
from satnav_gym.worlds.contact_sheet import ContactSheet
from satnav_gym.worlds.dataset_folder import SCENES, new_dataset, new_file
from satnav_gym.worlds.expert_check import Episode, ExpertCheck
from satnav_gym.worlds.maps.files import map_files
from satnav_gym.worlds.routes.limits import DIRECTIONS
from satnav_gym.worlds.sources import Sources
from satnav_gym.worlds.splits import fill_splits, split_groups

PathLike = str | os.PathLike[str]

DEFAULT_TOWNS = 3
VALIDATION_SHARE = 0.1


def generate(
    output_dir: PathLike,
    *,
    episodes: int = 500,
    scene: PathLike | Sequence[PathLike] | None = None,
    features: PathLike | Sequence[PathLike] | None = None,
    towns: int | None = None,
    families: Sequence[str] | None = None,
    held_out: str | Sequence[float] | None = "auto",
    names: bool = False,
    seed: int = 0,
    altitude: float = 50.0,
    config: ConfigSource = None,
    on_progress: Callable[[int], object] | None = None,
) -> dict[str, int]:
    """Write episodes that the expert has solved, a `task.yaml` that loads them, and files to inspect them by.

    With `scene` and `features`, routes follow what the map holds and the imagery shows. With `scene` alone they are
    distances and turns. With neither, new towns are drawn.

    Args:
        output_dir: A new or empty folder, or one that a killed run left.
        episodes: The total over all splits.
        scene: A raster or a folder of adjoining tiles, or a list of such scenes.
        features: A map file, a folder of map files, or a list of either. Needs the `maps` extra.
        towns: How many towns to draw when there is no `scene`; 3 by default.
        families: The kinds of route, from Road, Boundary, LandmarkSet, Approach and Directions.
        held_out: The ground that only `val_unseen` sees. "auto" is the last fifth of several scenes or towns, or a
            strip of one large scene. For one scene it may also be "west", "east", "south", "north", or
            [west, south, east, north] in degrees. "none" makes no `val_unseen`.
        names: Add the map's proper names to the descriptions.
        seed: The same arguments and seed give the same episodes.
        altitude: The drone's height above the ground, in metres.
        config: The task's settings, under which the expert must solve each episode.
        on_progress: Called with `n` as `n` more episodes are done.

    Returns:
        The number of episodes in each split.

    Raises:
        ConfigError: An argument or a map cannot be used, or `output_dir` holds other files.
        EpisodeError: The input cannot give this many episodes. The message says how many it can give.
        MissingFileError: A scene or a map does not exist.
        MissingExtraError: `features` is given, and pyogrio is not installed.
        SceneError: A scene cannot be read.
    """
    if towns is not None and scene is not None:
        raise ConfigError("towns has no effect with scene, since no town is drawn; give only one of them")
    if features is not None and scene is None:
        raise ConfigError("features needs scene, the imagery that the map describes")
    if names and features is None:
        raise ConfigError("names has no effect without features, the map that holds the names")
    towns = DEFAULT_TOWNS if towns is None else towns
    arguments.check_numbers(episodes, towns, seed, altitude)
    folder, scenes = arguments.read_path("output_dir", output_dir), arguments.read_paths("scene", scene)
    maps = [] if features is None else map_files(arguments.read_paths("features", features))
    held_out = arguments.read_held_out(held_out, len(scenes))
    families = arguments.read_families(families, has_map=bool(maps or not scenes))
    given, scene_ids = read_config(config), arguments.scene_ids(scenes)
    settings = arguments.recorded_settings(given, has_directions=DIRECTIONS in families)
    if scene_settings := arguments.scene_settings(given, scenes, scene_ids):
        settings["DATASET"] = {"SCENES": scene_settings}
    scenes_dir = scenes[0].parent.resolve() if scenes else None

    with (
        new_dataset(folder),
        closing(ExpertCheck(read_config(settings), scenes_dir or folder / SCENES)) as check,
    ):
        sources, sheet = Sources(check, families, float(altitude), int(seed)), ContactSheet()
        if scenes:
            sources.add_scenes(scene_ids, maps, names, held_out)
        else:
            sources.add_towns(folder, int(towns), held_out)
        pools = {"train": sources.seen, "val_seen": sources.seen, "val_unseen": sources.unseen}
        groups = {split: split_groups(own) for split, own in pools.items() if own}
        assigned = fill_splits(groups, _quotas(int(episodes), list(groups)))
        with output.routes_file(folder) as add_route:
            counts = output.write_episodes(folder, _reporting(assigned, on_progress), (add_route, sheet.offer))
        if (total := sum(counts.values())) < episodes:
            raise EpisodeError("\n".join([_shortfall(total, episodes, scenes, maps), *sources.notes]))
        with new_file(folder, output.CONTACT_SHEET) as path:
            sheet.write(path, check.simulator)
        output.write_notes(folder, sources.notes, sources.held_out)
        output.write_task(folder, settings, scenes_dir)
    return counts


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


def _shortfall(total: int, wanted: int, scenes: list[Path], maps: list[Path]) -> str:
    source, remedy = ", ".join(scene.name for scene in scenes) or "the towns", "use a larger scene"
    if maps:
        source, remedy = f"{', '.join(map(str, maps))} over {source}", "use a map with more features well inside it"
    elif not scenes:
        remedy = "add towns"
    if total:
        return f"{source} can give {total} distinct episodes, not {wanted}; ask for fewer, or {remedy}."
    return (
        f"{source} can give no episode: no route that the expert can fly fits inside the imagery and away from blank "
        f"ground; lower the altitude, check the step size, turn angle and step cap, or {remedy}."
    )
