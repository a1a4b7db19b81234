"""Success against route length: the points of the plot, which the template draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from satnav_gym.evaluation.statistics import estimate_mean
from satnav_gym.evaluation.summary import score_of
from satnav_gym.task.specs import BUILT_IN_MEASURES
from satnav_gym.viz.report.comparison import Row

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
    """The runs share their bins, which hold about as many episodes each."""
    rows = [row for row in rows if row.route_m is not None]
    if not rows:
        return None
    lengths_m = np.array([row.route_m for row in rows])
    count = min(max(len(rows) // _EPISODES_PER_BIN, _MIN_BINS), _MAX_BINS)
    bins = np.searchsorted(np.quantile(lengths_m, np.arange(1, count) / count), lengths_m)
    series = []
    for index in range(run_count):
        flights = (row.flown[index] for row in rows)
        successes = np.array(
            [score_of(each.outcome, BUILT_IN_MEASURES["success"]) if each else None for each in flights], np.float64
        )
        members = ((bins == number) & ~np.isnan(successes) for number in range(count))
        series.append([_bin(lengths_m[each], successes[each]) for each in members if each.any()])
    medians_m = [each.median_m for points in series for each in points]
    return Plot(series, _ticks(min(medians_m), max(medians_m))) if medians_m else None


def _bin(lengths_m: np.ndarray, successes: np.ndarray) -> Bin:
    shortest_m, median_m, longest_m = np.quantile(lengths_m, (0, 0.5, 1)).tolist()
    rate = float(successes.mean())
    return Bin(
        shortest_m,
        median_m,
        longest_m,
        len(successes),
        rate,
        estimate_mean(successes, range(len(successes)), (0, 1))[1],
    )


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that reach past both ends."""
    rough = max(high - low, 10.0) / _TICKS
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * number for number in range(max(math.ceil(low / step) - 1, 0), math.floor(high / step) + 2)]
