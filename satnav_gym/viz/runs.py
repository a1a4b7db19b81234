"""Evaluated runs, ours or the reference's, with each record joined to the episode that it flew."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from satnav_gym import geo
from satnav_gym.config import Config, schema
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.dataset import BUNDLED_SPLITS
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import ConfigError, OutputError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.records import recordable
from satnav_gym.evaluation.results import Contents, Outcome
from satnav_gym.evaluation.summary import Summary, summary_of
from satnav_gym.provenance.digests import digest_of_parts
from satnav_gym.viz.endings import Ending, ending_of

_ROUNDING_M = 2.0  # the reference's positions are float32
_State = tuple[tuple[float, float, float], float]


class Key(NamedTuple):
    split: str
    scene_id: str
    episode_id: str

    def __str__(self) -> str:
        return "::".join(self)


class Flown(NamedTuple):
    """One episode of a run."""

    key: Key
    trajectory_type: str
    outcome: Outcome
    ending: Ending
    episode: VLNEpisode | None
    """Absent if the dataset lacks it."""

    @property
    def error(self) -> str:
        """The reference leaves local paths in its messages."""
        error = self.outcome.error or {}
        return ": ".join(recordable(str(error[part])) for part in ("type", "message") if error.get(part))


@dataclass(eq=False)
class EvaluatedRun:
    name: str
    policy_id: str | None
    summary: Summary
    flown: list[Flown]
    config: Config
    """The given config, with the run's own flight settings over it if it stored them."""
    has_settings: bool
    is_the_references: bool
    dataset: SatNavDataset | None
    cautions: list[str]


def find_runs(folder: Path) -> list[Path]:
    """The folder if it is a run, and otherwise the runs of the sweep in it."""
    return [folder] if results.rank_folders(folder) else results.runs_in(folder)


def open_runs(
    folders: Iterable[str | os.PathLike[str]], config: Config, keep_split: bool = False
) -> list[EvaluatedRun]:
    """Each folder is a run or a sweep. Unless `keep_split`, a run's own split chooses its episode file."""
    found: dict[Path, Contents] = {}
    for folder in (Path(each).expanduser().resolve() for each in folders):
        if not (paths := find_runs(folder)):
            raise OutputError(f"{folder} holds no results, and no folders of results")
        found |= {path: results.read_contents(path) for path in paths}
    load = cache(SatNavDataset)
    runs = []
    for contents, name in zip(found.values(), _names(found), strict=True):
        split = contents.run.split if contents.run else next((_key(each).split for each in contents.outcomes), "")
        runs.append(_join(name, contents, config, _dataset(config.dataset, split, keep_split, load)))
    return runs


def pose_of(state: dict[str, Any]) -> np.ndarray:
    """A record's agent state as longitude, latitude, altitude and heading."""
    try:
        position, heading_deg = msgspec.convert((state.get("position"), state.get("rotation")), _State)
    except msgspec.ValidationError:
        raise OutputError(f"a record's agent state is damaged: {state}") from None
    return np.array([*position, heading_deg])


def start_alike(a: np.ndarray, b: np.ndarray) -> bool:
    return geo.distance_m(a, b) < _ROUNDING_M and abs(geo.wrap_turn(a[3] - b[3])) < 0.01


def _dataset(
    section: schema.Dataset, split: str, keep_split: bool, load: Callable[[schema.Dataset], SatNavDataset]
) -> SatNavDataset | None:
    if section.data_path is None and (section.scenes_dir or split not in BUNDLED_SPLITS):
        return None
    if split and not keep_split and (section.data_path is None or "{split}" in section.data_path):
        section = msgspec.structs.replace(section, split=split)
    return load(section)


def _names(found: dict[Path, Contents]) -> list[str]:
    """The first of these that tells the runs apart. None is a whole path."""
    labels = [(contents.run and contents.run.label) or folder.name for folder, contents in found.items()]
    with_parents = [f"{label} ({folder.parent.name})" for label, folder in zip(labels, found, strict=True)]
    numbered = [f"{label} ({number})" for number, label in enumerate(labels, start=1)]
    names = next(names for names in (labels, with_parents, numbered) if len(set(names)) == len(names))
    return [name.encode(errors="replace").decode() for name in names]


def _key(outcome: Outcome) -> Key:
    split, _, rest = outcome.episode_key.partition("::")
    scene_id, _, episode_id = rest.partition("::")
    given = outcome.episode or {}
    return Key(split, bare_scene_id(str(given.get("scene_id", scene_id))), str(given.get("episode_id", episode_id)))


def _join(name: str, contents: Contents, config: Config, dataset: SatNavDataset | None) -> EvaluatedRun:
    settings = contents.run.settings if contents.run else None
    try:
        config = settings.applied_to(config) if settings else config
    except ConfigError as error:
        raise OutputError(f"the settings in the {results.RUN} of {name} are damaged: {error}") from None
    episodes = {(episode.scene_id, episode.episode_id): episode for episode in dataset or ()}
    flown, tally = [], Counter[str]()
    for outcome in contents.outcomes:
        key, kind = _key(outcome), (outcome.episode or {}).get("trajectory_type")
        if (episode := episodes.get(key[1:])) is None:
            tally["are not in the dataset"] += 1
        elif not _is_record_of(episode, key, outcome):
            tally["have another start or goal in the dataset"] += 1
            episode = None
        ending = ending_of(outcome, schema.radius_for(config.task.success_distance, kind))
        flown.append(Flown(key, schema.type_name(kind), outcome, ending, episode))

    summary = summary_of(contents)
    cautions = [_unfinished(summary)] if summary["status"] == "incomplete" else []
    if tally:
        counts = ", and ".join(f"{count:,} {what}" for what, count in tally.items())
        cautions.append(
            f"Of its {len(flown):,} episodes, {counts}. "
            "Give the DATASET.DATA_PATH and DATASET.SCENES_DIR, or the task_config, that it was evaluated with."
        )
    elif _were_edited(contents, flown):
        cautions.append("Its episodes have been edited since, so an instruction or a route may not be the one flown.")
    policy_id, is_the_references = contents.run.policy_id if contents.run else None, contents.run is None
    return EvaluatedRun(name, policy_id, summary, flown, config, bool(settings), is_the_references, dataset, cautions)


def _is_record_of(episode: VLNEpisode, key: Key, outcome: Outcome) -> bool:
    """Ids repeat from one split or dataset to the next, so the start and the distance to the goal must agree too."""
    if not outcome.initial_agent_state:
        return key.split == episode.split
    start = np.array([*episode.start_position, episode.start_rotation], np.float64)
    to_goal_m = geo.distance_m(start, np.array(episode.goals[0].position, np.float64))
    recorded_m = (outcome.initial_metrics or {}).get("distance_to_goal", to_goal_m)
    has_same_goal = recorded_m is None or abs(recorded_m - to_goal_m) < 2 * _ROUNDING_M + 0.01 * to_goal_m
    return has_same_goal and start_alike(pose_of(outcome.initial_agent_state), start)


def _were_edited(contents: Contents, flown: Sequence[Flown]) -> bool:
    """The fingerprint covers all of a run's episodes, under their keys, so only a whole run can be checked."""
    episodes = [each.episode for each in flown if each.episode and each.episode.split == each.key.split]
    if contents.run is None or len(episodes) != contents.run.expected_episode_count:
        return False
    return digest_of_parts(episode.fingerprint_bytes() for episode in episodes) != contents.run.fingerprint.get(
        "episodes"
    )


def _unfinished(summary: Summary) -> str:
    count, expected = summary["unique_record_count"], summary["expected_episode_count"]
    share = f"{count:,} of {expected:,}" if expected >= count else f"{count:,}"
    ranks = ", ".join(map(str, summary["missing_ranks"]))
    return f"It is incomplete, with {share} episodes" + (f" (unfinished ranks: {ranks})." if ranks else ".")
