"""Opening folders of results: each record is joined to its episode, and whatever is amiss becomes a warning."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace

from satnav_gym import geo
from satnav_gym.config import Config, read_config, schema
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.episode import bare_scene_id, parse_episode_key
from satnav_gym.episodes.splits import BUNDLED_SPLITS, find_splits, other_split
from satnav_gym.errors import ConfigError, MissingFileError, ResultError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.analysis.endings import ending_of
from satnav_gym.evaluation.analysis.folders import RunFolder, find_all_runs, unique_names
from satnav_gym.evaluation.analysis.runs import ROUNDING_M, EvaluatedEpisode, EvaluatedRun, Key, is_same_start, pose_of
from satnav_gym.evaluation.records import without_paths
from satnav_gym.evaluation.results import Contents, Outcome, Run
from satnav_gym.evaluation.summary import Summary, specs_of, summary_of
from satnav_gym.provenance.digests import digest_of_parts
from satnav_gym.task.specs import BUILT_IN_MEASURES

_GIVE_THE_DATASET = "Give the DATASET.DATA_PATH and DATASET.SCENES_DIR, or the task_config, that it was evaluated with."


def open_runs(
    folders: Iterable[str | os.PathLike[str]], config: Config, keep_split: bool = False
) -> list[EvaluatedRun]:
    """Read runs, from satnav_gym or from the original SatNav, for a report, the viewer or your own analysis.

    Args:
        folders: Each is a run, or a sweep of runs.
        config: The task's config, from `read_config`. Its `DATASET` section says where the episodes and scenes are.
        keep_split: Use the config's `DATASET.SPLIT`. By default each run's own split chooses its episode file.

    Returns:
        The runs, in the order given. A job of a sweep that failed is included, with a warning and perhaps no episodes.

    Raises:
        ResultError: A folder holds no results, or is damaged.
    """
    found = find_all_runs(folders)
    contents = [
        results.read_contents(each.path) if _has_begun(each) else Contents(None, [], {}, 0, []) for each in found
    ]
    labels = [
        (read.run and read.run.label) or each.label or each.path.name
        for each, read in zip(found, contents, strict=True)
    ]
    names, load, runs = unique_names(labels, [each.path for each in found]), cache(SatNavDataset), []
    for folder, read, name in zip(found, contents, names, strict=True):
        summary = summary_of(read)
        warnings = list(_run_warnings(read.run, summary, folder.job_error))
        split = read.run.split if read.run else next((_key(each).split for each in read.outcomes), "")
        try:
            dataset = _dataset(config.dataset, split, keep_split, load) if read.outcomes else None
        except MissingFileError as error:
            dataset = None
            warnings.append(f"Its episode file was not found ({without_paths(str(error))}).")
        specs = {spec.name: spec for spec in specs_of(read)}
        specs = {name: specs[name] for name in BUILT_IN_MEASURES if name in specs} | specs
        settings = _with_stored_settings(config, read.run, name)
        run = EvaluatedRun(name, read.run, summary, specs, [], settings, dataset, warnings)
        _join(run, read.outcomes)
        runs.append(run)
    return runs


def _has_begun(folder: RunFolder) -> bool:
    return bool(results.rank_folders(folder.path)) or (folder.path / results.RUN).exists()


def _dataset(
    section: schema.Dataset, split: str, keep_split: bool, load: Callable[[schema.Dataset], SatNavDataset]
) -> SatNavDataset | None:
    if section.data_path is None and (section.scenes_dir or split not in BUNDLED_SPLITS):
        return None
    if split and not keep_split:
        has_splits = "{split}" in (section.data_path or "") or find_splits(section)
        section = replace(section, split=split) if has_splits else other_split(section, split) or section
    return load(section)


def _with_stored_settings(config: Config, stored: Run | None, name: str) -> Config:
    """Only numbers and names of actions are taken from the folder. Code that it names is never imported."""
    if not (stored and stored.settings):
        return config
    # The expert's rules decide which varied starts are accepted, and what the expert would have replied.
    task = stored.provenance.task.values.get("TASK", {}) if stored.provenance else {}
    rules = {"TASK.EXPERT.ARRIVAL_RADIUS": task.get("EXPERT", {}).get("ARRIVAL_RADIUS")}
    rules["TASK.POSSIBLE_ACTIONS"] = task.get("POSSIBLE_ACTIONS")
    try:
        return read_config(stored.settings.applied_to(config), {key: rule for key, rule in rules.items() if rule})
    except ConfigError as error:
        raise ResultError(f"the settings in the {results.RUN} of {name} are damaged: {error}") from None


def _key(outcome: Outcome) -> Key:
    split, scene_id, episode_id = parse_episode_key(outcome.episode_key)
    given = outcome.episode or {}
    return Key(split, bare_scene_id(str(given.get("scene_id", scene_id))), str(given.get("episode_id", episode_id)))


def _run_warnings(stored: Run | None, summary: Summary, job_error: str | None) -> Iterator[str]:
    # A job that evaluated every episode can fail only for its episodes' errors, which the summary counts.
    if summary["status"] == "incomplete":
        if job_error:
            yield f"This job failed: {without_paths(job_error).rstrip('.')}."
        if summary["record_count"] or not job_error:
            yield _incomplete(summary)
    for change in stored.policy_changes if stored else ():
        yield (
            f"A changed policy was accepted after {change.records_before:,} records, so the scores mix more than one "
            f"policy: {without_paths('; '.join(change.differences))}."
        )


def _incomplete(summary: Summary) -> str:
    count, expected = summary["unique_record_count"], summary["expected_episode_count"]
    share = f"{count:,} of {expected:,}" if expected > count else f"{count:,}"
    ranks = ", ".join(map(str, summary["missing_ranks"]))
    return f"It is incomplete, with {share} episodes" + (f" (unfinished ranks: {ranks})." if ranks else ".")


def _join(run: EvaluatedRun, outcomes: Iterable[Outcome]) -> None:
    """Fill in the run's episodes, and warn if the dataset is not the one that it was evaluated on."""
    in_dataset = {(episode.scene_id, episode.episode_id): episode for episode in run.dataset or ()}
    unmatched, has_varied_starts = Counter[str](), run.has_varied_starts
    for outcome in outcomes:
        key, kind = _key(outcome), (outcome.episode or {}).get("trajectory_type")
        if (episode := in_dataset.get(key[1:])) is None:
            unmatched["are not in the dataset"] += 1
        elif not _is_record_of(episode, key, outcome, has_varied_starts):
            unmatched["have another start or goal in the dataset"] += 1
            episode = None
        ending = ending_of(outcome, schema.radius_for(run.config.task.success_distance, kind))
        run.episodes.append(EvaluatedEpisode(key, schema.type_name(kind), outcome, ending, episode))
    if unmatched:
        counts = ", and ".join(f"{count:,} {what}" for what, count in unmatched.items())
        run.warnings.append(f"Of its {len(run.episodes):,} episodes, {counts}. {_GIVE_THE_DATASET}")
    elif _were_edited(run):
        run.warnings.append(
            "Its episodes have been edited since, so an instruction or a route may not be the one that was evaluated."
        )


def _is_record_of(episode: VLNEpisode, key: Key, outcome: Outcome, has_varied_start: bool) -> bool:
    """Ids repeat from one split or dataset to the next, so the start and the distance to the goal must agree too."""
    if has_varied_start or not outcome.initial_agent_state:
        return key.split == episode.split
    start = np.array([*episode.start_position, episode.start_rotation], np.float64)
    to_goal_m = geo.distance_m(start, np.array(episode.goals[0].position, np.float64))
    recorded_m = (outcome.initial_metrics or {}).get("distance_to_goal", to_goal_m)
    has_same_goal = recorded_m is None or abs(recorded_m - to_goal_m) < 2 * ROUNDING_M + 0.01 * to_goal_m
    return has_same_goal and is_same_start(pose_of(outcome.initial_agent_state), start)


def _were_edited(run: EvaluatedRun) -> bool:
    """The stored digest covers all of a run's episodes, under their keys, so only a whole run can be checked."""
    episodes = [each.episode for each in run.episodes if each.episode and each.episode.split == each.key.split]
    if run.stored is None or len(episodes) != run.stored.expected_episode_count:
        return False
    stored = run.stored.provenance.episodes if run.stored.provenance else run.stored.fingerprint.get("episodes")
    return digest_of_parts(episode.fingerprint_bytes() for episode in episodes) != stored
