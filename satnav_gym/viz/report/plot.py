"""Success against route length: the points of the plot, which the template draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from satnav_gym.evaluation.analysis.comparison import Row
from satnav_gym.evaluation.statistics import estimate_mean, number_clusters
from satnav_gym.evaluation.summary import route_of

_MIN_BINS, _MAX_BINS, _EPISODES_PER_BIN, _TICKS = 3, 10, 25, 6


class Bin(NamedTuple):
    shortest_m: float
    median_m: float
    longest_m: float
    episode_count: int
    success: float
    interval: list[float] | None


class Plot(NamedTuple):
    series: list[list[Bin]]
    """One for each run."""
    ticks_m: list[float]


def success_by_length(rows: Sequence[Row], run_count: int) -> Plot | None:
    """None if no route's length or no success is known. The runs share their bins, which are of about equal size."""
    rows = [row for row in rows if row.route_m is not None]
    if not rows:
        return None
    lengths_m = np.array([row.route_m for row in rows])
    count = min(max(len(rows) // _EPISODES_PER_BIN, _MIN_BINS), _MAX_BINS)
    bins = np.searchsorted(np.quantile(lengths_m, np.arange(1, count) / count), lengths_m)
    routes, series = number_clusters(route_of(row.first.outcome) for row in rows), []
    for index in range(run_count):
        successes = np.array([row.successes[index] for row in rows], np.float64)
        members = ((bins == number) & ~np.isnan(successes) for number in range(count))
        series.append([_bin(lengths_m[each], successes[each], routes[each]) for each in members if each.any()])
    medians_m = [each.median_m for points in series for each in points]
    return Plot(series, _ticks(min(medians_m), max(medians_m))) if medians_m else None


def _bin(lengths_m: np.ndarray, successes: np.ndarray, routes: np.ndarray) -> Bin:
    shortest_m, median_m, longest_m = np.quantile(lengths_m, (0, 0.5, 1)).tolist()
    return Bin(shortest_m, median_m, longest_m, len(successes), *estimate_mean(successes, routes, (0, 1)))


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that reach past both ends."""
    rough = max(high - low, 10.0) / _TICKS
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * number for number in range(max(math.ceil(low / step) - 1, 0), math.floor(high / step) + 2)]
