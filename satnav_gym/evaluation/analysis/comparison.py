"""Comparing runs episode by episode, and finding what makes a comparison unfair."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from satnav_gym.config import plain
from satnav_gym.episodes import VLNEpisode
from satnav_gym.evaluation.analysis.folders import natural_order
from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, EvaluatedRun, Key, is_same_start, pose_of
from satnav_gym.evaluation.statistics import Difference, compare_paired, number_clusters
from satnav_gym.evaluation.summary import route_of
from satnav_gym.task.route import ARC, with_arc_lengths

# The settings that change what a policy sees, what it can do, or what counts as success.
_STORED_BY_EVERY_RUN = (
    "ENVIRONMENT.MAX_EPISODE_STEPS",
    "ENVIRONMENT.START",
    "SIMULATOR.FORWARD_STEP_SIZE",
    "SIMULATOR.TURN_ANGLE",
    "SIMULATOR.RGB_SENSOR",
    "TASK.SUCCESS_DISTANCE",
)
_STORED_IN_PROVENANCE = ("SIMULATOR.CLASS", "SIMULATOR.BACKEND", "TASK.POSSIBLE_ACTIONS")


class Row(NamedTuple):
    """One episode in every run.

    Attributes:
        key: The episode's key.
        evaluated: Its record in each run, or None where a run lacks it.
        successes: Its success in each run, or None where a run lacks it or did not measure success.
        episode: The episode in the dataset, if any run's dataset has it.
        route_m: The length of its route, if the dataset has it.
    """

    key: Key
    evaluated: list[EvaluatedEpisode | None]
    successes: list[float | None]
    episode: VLNEpisode | None
    route_m: float | None

    @property
    def first(self) -> EvaluatedEpisode:
        return next(each for each in self.evaluated if each)

    @property
    def is_disagreement(self) -> bool:
        """Whether one run succeeded and another failed."""
        return {0, 1} <= set(self.successes)


class Pairing(NamedTuple):
    """A run's success against a baseline's, on the episodes for which both measured it."""

    both: int
    only_run: int
    only_baseline: int
    neither: int
    difference: Difference

    @property
    def shared(self) -> int:
        return self.both + self.only_run + self.only_baseline + self.neither


def align(runs: Sequence[EvaluatedRun]) -> list[Row]:
    """A row for each episode. Two datasets may use one key for different episodes, and those get a row each."""
    by_key = defaultdict[Key, list[list[EvaluatedEpisode | None]]](list)
    is_varied = any(run.has_varied_starts for run in runs)  # then the recorded starts do not identify episodes
    for index, run in enumerate(runs):
        for each in run.episodes:
            rows = by_key[each.key]
            if (row := next((row for row in rows if is_varied or _belongs(each, row)), None)) is None:
                rows.append([None] * len(runs))
                row = rows[-1]
            row[index] = each
    keys = sorted(by_key, key=lambda key: (key.split, key.scene_id, natural_order(key.episode_id)))
    return [_row(key, row, runs) for key in keys for row in by_key[key]]


def pair_all(rows: Sequence[Row], run_count: int) -> dict[tuple[int, int], Pairing]:
    """Every run against every other, by (baseline, run). A pair with no episode in common is left out."""
    successes = np.array([row.successes for row in rows], np.float64).reshape(len(rows), run_count).T
    routes, pairings = number_clusters(route_of(row.first.outcome) for row in rows), {}
    for first, second in zip(*np.triu_indices(run_count, 1), strict=True):
        if (shared := ~np.isnan(successes[first] + successes[second])).any():
            old, new = successes[first, shared], successes[second, shared]
            neither, only_new, only_old, both = np.bincount(2 * (old > 0) + (new > 0), minlength=4).tolist()
            mean, interval, p_value = difference = compare_paired(new, old, routes[shared], (0, 1))
            opposite = Difference(0 - mean, interval and [0 - interval[1], 0 - interval[0]], p_value)
            pairings[int(first), int(second)] = Pairing(both, only_new, only_old, neither, difference)
            pairings[int(second), int(first)] = Pairing(both, only_old, only_new, neither, opposite)
    return pairings


def comparison_warnings(runs: Sequence[EvaluatedRun], rows: Sequence[Row]) -> Iterator[str]:
    """Sentences on what differs between the runs apart from their policies."""
    present = [index for index, run in enumerate(runs) if run.episodes]
    runs = [runs[index] for index in present]
    if len(runs) < 2:
        return
    if any(row.evaluated[index] is None for row in rows for index in present):
        yield "The runs do not all have the same episodes, so compare them on those that they share."
    elif len({run.stored.provenance.episodes for run in runs if run.stored and run.stored.provenance}) > 1:
        yield "The runs were evaluated on different versions of the episodes: an instruction or a route differs."
    names_by_value = defaultdict[str, dict[str, list[str]]](lambda: defaultdict(list))
    digests = defaultdict(set)
    for run in runs:
        for key, value in _stored_settings(run):
            names_by_value[key][json.dumps(value, sort_keys=True)].append(run.name)
        for scene_id, digest in run.stored.provenance.scenes.items() if run.stored and run.stored.provenance else ():
            digests[scene_id].add(digest)
    for key, groups in names_by_value.items():
        if len(groups) > 1:
            values = "; ".join(f"{value} in {', '.join(names)}" for value, names in groups.items())
            yield f"The runs did not have the same task: {key} is {values}."
    if scene_ids := sorted(scene_id for scene_id, seen in digests.items() if len(seen) > 1):
        yield f"The runs did not see the same imagery in these scenes: {', '.join(scene_ids)}."
    for run in runs:
        if not (run.stored and run.stored.provenance):
            unknown = "imagery" if run.has_settings else "task settings or imagery"
            yield f"{run.name} does not record its {unknown}, so a difference from the other runs would not be noticed."


def _stored_settings(run: EvaluatedRun) -> Iterator[tuple[str, Any]]:
    provenance = run.stored and run.stored.provenance
    sources = [(plain(run.config), _STORED_BY_EVERY_RUN)] if run.has_settings else []
    for values, keys in sources + ([(provenance.task.values, _STORED_IN_PROVENANCE)] if provenance else []):
        for key in keys:
            section, name = key.split(".")
            value = values.get(section, {}).get(name)
            if name in ("START", "RGB_SENSOR"):
                yield from ((f"{key}.{inner}", item) for inner, item in value.items())
            else:
                yield key, value


def _belongs(evaluated: EvaluatedEpisode, row: list[EvaluatedEpisode | None]) -> bool:
    start = evaluated.outcome.initial_agent_state
    other = next((each.outcome.initial_agent_state for each in row if each and each.outcome.initial_agent_state), None)
    return not start or not other or start == other or is_same_start(pose_of(start), pose_of(other))


def _row(key: Key, evaluated: list[EvaluatedEpisode | None], runs: Sequence[EvaluatedRun]) -> Row:
    episode = next((each.episode for each in evaluated if each and each.episode), None)
    route_m = None if episode is None else float(with_arc_lengths(np.array(episode.route(), np.float64))[-1, ARC])
    return Row(key, evaluated, [run.success(each) for run, each in zip(runs, evaluated, strict=True)], episode, route_m)
