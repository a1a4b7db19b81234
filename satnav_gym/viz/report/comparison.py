"""Runs set side by side, episode by episode."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from satnav_gym.evaluation.summary import score_of
from satnav_gym.task.route import ARC, with_arc_lengths
from satnav_gym.task.specs import BUILT_IN_MEASURES
from satnav_gym.viz.runs import EvaluatedRun, Flown, Key, pose_of, start_alike


class Row(NamedTuple):
    """One episode, and each run's flight of it."""

    key: Key
    flown: list[Flown | None]
    route_m: float | None

    @property
    def first(self) -> Flown:
        return next(each for each in self.flown if each)


class Pairing(NamedTuple):
    """A run against the first run, over the episodes whose success both measured."""

    both: int
    only_this: int
    only_first: int
    neither: int

    @property
    def shared(self) -> int:
        return sum(self)

    @property
    def gain(self) -> float:
        return (self.only_this - self.only_first) / self.shared

    @property
    def p_value(self) -> float:
        """McNemar's exact test."""
        from scipy.special import bdtr  # slow to import

        fewer, changed = min(self.only_this, self.only_first), self.only_this + self.only_first
        return min(2 * float(bdtr(fewer, changed, 0.5)), 1.0)


def align(runs: Sequence[EvaluatedRun]) -> list[Row]:
    """Two datasets may use one key for different episodes. Those get a row each."""
    by_key = defaultdict[Key, list[list[Flown | None]]](list)
    for index, run in enumerate(runs):
        for each in run.flown:
            rows = by_key[each.key]
            if (row := next((row for row in rows if _belongs(each, row)), None)) is None:
                rows.append([None] * len(runs))
                row = rows[-1]
            row[index] = each
    return [Row(key, row, _route_m(row)) for key in sorted(by_key, key=_natural) for row in by_key[key]]


def pair(rows: Sequence[Row], index: int) -> Pairing:
    counts = Counter((_succeeded(row.flown[index]), _succeeded(row.flown[0])) for row in rows)
    return Pairing(counts[True, True], counts[True, False], counts[False, True], counts[False, False])


def is_disputed(row: Row) -> bool:
    return {True, False} <= set(map(_succeeded, row.flown))


def _succeeded(flown: Flown | None) -> bool | None:
    score = flown and score_of(flown.outcome, BUILT_IN_MEASURES["success"])
    return None if score is None else bool(score)


def _belongs(flown: Flown, row: list[Flown | None]) -> bool:
    start = flown.outcome.initial_agent_state
    other = next((each.outcome.initial_agent_state for each in row if each and each.outcome.initial_agent_state), None)
    return not start or not other or start == other or start_alike(pose_of(start), pose_of(other))


def _route_m(row: list[Flown | None]) -> float | None:
    episode = next((each.episode for each in row if each and each.episode), None)
    return None if episode is None else float(with_arc_lengths(np.array(episode.route(), np.float64))[-1, ARC])


def _natural(key: Key) -> tuple[str, str, int, str]:
    return key.split, key.scene_id, len(key.episode_id), key.episode_id
