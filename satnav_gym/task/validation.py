"""Everything that is wrong with a dataset, found without rendering a frame."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from satnav_gym.config import Config, ConfigSource, read_config, schema
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.episodes.splits import find_splits
from satnav_gym.errors import EpisodeError, MissingFileError, SceneError
from satnav_gym.imagery.opening import require_proj_data
from satnav_gym.imagery.route_check import check_imagery_along
from satnav_gym.sim.backend import swap_hint
from satnav_gym.sim.satsim import SatSim
from satnav_gym.task.runner import NOT_NAVIGABLE, EpisodeRunner


class Problem(NamedTuple):
    """One thing that is wrong: its kind, such as "missing scene", and a message that says where."""

    kind: str
    message: str


class Group(NamedTuple):
    """What episodes are counted by."""

    split: str
    scene_id: str
    trajectory_type: str


@dataclass
class Findings:
    """The problems, and for each group its number of episodes and how many of those have a problem."""

    problems: list[Problem] = field(default_factory=list)
    episodes: Counter[Group] = field(default_factory=Counter)
    bad_episodes: Counter[Group] = field(default_factory=Counter)


def validate(
    config: ConfigSource = None,
    splits: Iterable[str] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Findings:
    """Find every problem in a dataset.

    Args:
        config: The task config.
        splits: The splits to check. By default, every split that `DATASET.DATA_PATH` can name.
        on_progress: Called with the number of a split's episodes that are checked, and their total.

    Returns:
        The problems. A malformed episode or a missing file is one of them, and is not raised.

    Raises:
        ConfigError: The config is wrong.
    """
    settings, findings = read_config(config), Findings()
    require_proj_data()  # or every scene would be reported as unreadable
    for split in _splits_to_check(settings.dataset) if splits is None else splits:
        try:
            dataset = SatNavDataset(
                msgspec.structs.replace(settings.dataset, split=split),
                on_bad_episode=lambda error, split=split: findings.problems.append(  # type: ignore[misc]
                    Problem("malformed episode", f"{split}: {error}" if split else str(error))
                ),
            )
            require_episodes(dataset)
        except (EpisodeError, MissingFileError) as error:
            findings.problems.append(Problem("unusable episode file", str(error)))
            continue
        for done, (episode, problems) in enumerate(_check_dataset(settings, dataset), start=1):
            group = Group(dataset.split, episode.scene_id, schema.type_name(episode.trajectory_type))
            findings.episodes[group] += 1
            findings.bad_episodes[group] += bool(problems)
            findings.problems += problems
            if on_progress:
                on_progress(done, len(dataset))
    findings.problems = list(dict.fromkeys(findings.problems))  # a bad scene is one problem, however many use it
    return findings


def _splits_to_check(section: schema.Dataset) -> list[str | None]:
    if section.data_path is None:
        return [*find_splits(section)] if section.scenes_dir is None else [None]
    found: list[str | None] = [*find_splits(section)]
    if "{split}" not in section.data_path:
        return found or [section.split]
    return list(dict.fromkeys(filter(None, [section.split, *found]))) or ["*"]  # which no file has, and so is reported


def _check_dataset(config: Config, dataset: SatNavDataset) -> Iterator[tuple[VLNEpisode, list[Problem]]]:
    by_scene = defaultdict(list)
    for episode in dataset.episodes:
        by_scene[episode.scene_id].append(episode)
    with closing(EpisodeRunner(config, dataset.scenes_dir)) as runner:
        for scene_id, episodes in by_scene.items():
            scene_problems = _check_scene(runner, scene_id, episodes)
            for episode in episodes:
                try:
                    yield episode, scene_problems or list(_check_episode(runner, episode))
                except SceneError as error:
                    scene_problems = [Problem("unreadable scene", str(error))]
                    yield episode, scene_problems


def _check_scene(runner: EpisodeRunner, scene_id: str, episodes: list[VLNEpisode]) -> list[Problem]:
    backend = runner.task.backend
    try:
        backend.check_scene(scene_id)
        if isinstance(backend, SatSim):
            routes = ([each.start_position, *each.route(), each.goals[0].position] for each in episodes)
            arrays = (np.array(route, np.float64) for route in routes)
            check_imagery_along(backend.scene(scene_id), arrays, backend.camera.reach_per_altitude)
    except MissingFileError as error:
        return [Problem("missing scene", str(error))]
    except SceneError as error:
        return [Problem("unreadable scene", str(error))]
    return []


def _check_episode(runner: EpisodeRunner, episode: VLNEpisode) -> Iterator[Problem]:
    try:
        failure = runner.expert_failure(episode)
    except EpisodeError as error:
        failure = str(error)
    if failure == NOT_NAVIGABLE:
        hint = swap_hint(runner.task.backend, episode.scene_id, episode.start_position)
        yield Problem("start not navigable", f"{episode.episode_key}: start_position {episode.start_position}{hint}")
        return
    setup = runner.task.setup(0)
    route = np.vstack((setup.route, setup.goal))
    route[:, 2] = setup.pose[2]  # the agent's altitude never changes
    if not runner.task.backend.are_navigable(0, route):
        first = next(
            index for index in range(len(route)) if not runner.task.backend.are_navigable(0, route[index : index + 1])
        )
        where = "the goal" if first == len(route) - 1 else f"point {first} of the route"
        hint = swap_hint(runner.task.backend, episode.scene_id, route[first])
        yield Problem("route leaves the imagery", f"{episode.episode_key}: {where} is not navigable{hint}")
    if failure:
        yield Problem("expert cannot finish", f"{episode.episode_key}: {failure}")
