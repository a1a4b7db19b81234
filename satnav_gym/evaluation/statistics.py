"""95% intervals and paired tests for episodes that come in clusters. `docs/statistics.md` gives the method.

Episodes that share a route tend to succeed or fail together, so the cluster is the unit of evidence, not the episode.
SciPy is imported inside the functions, because it is slow to import and every worker process imports this module.
"""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Difference", "Estimate", "compare_paired", "estimate_mean"]

UNBOUNDED = (-math.inf, math.inf)
_UPPER_QUANTILE = 0.975


class Estimate(NamedTuple):
    """A mean and its 95% interval, `[low, high]`. The interval is None if there are too few clusters to give one."""

    mean: float
    interval_95: list[float] | None


class Difference(NamedTuple):
    """The mean of paired differences, its 95% interval, and the two-sided p-value for a true difference of zero."""

    mean: float
    interval_95: list[float] | None
    p_value: float


def number_clusters(names: Iterable[Hashable]) -> np.ndarray:
    """Give equal names equal numbers.

    >>> number_clusters(["b", "a", "b"]).tolist()
    [0, 1, 0]
    """
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def estimate_mean(values: ArrayLike, clusters: ArrayLike, bounds: tuple[float, float] = UNBOUNDED) -> Estimate:
    """The mean over episodes, with a 95% interval that allows for correlation within clusters.

    Args:
        values: One finite number for each episode, shape (N,), with N at least 1.
        clusters: Each episode's cluster, as a number or a string, shape (N,).
        bounds: The lowest and highest values that the measure can take. Either may be infinite.

    Returns:
        The mean and its interval, which lies within the bounds.

    Raises:
        ValueError: There are no values, a value is not finite, or the two lengths differ.
    """
    sample = _Sample(values, clusters)
    low, high = min(bounds[0], sample.values.min()), max(bounds[1], sample.values.max())
    if math.isinf(high - low) or high == low:
        return Estimate(sample.mean, _student_interval(sample, sample.variance_of_mean, low, high))
    span = high - low
    share = min(max((sample.mean - low) / span, 0.0), 1.0)
    lower, upper = (float(low + span * end) for end in _wilson_interval(share, _spread(sample, share, span)))
    return Estimate(sample.mean, [min(lower, sample.mean), max(upper, sample.mean)])


def compare_paired(
    values: ArrayLike, baseline: ArrayLike, clusters: ArrayLike, bounds: tuple[float, float] = UNBOUNDED
) -> Difference:
    """Compare two runs on the same episodes, allowing for correlation within clusters.

    Args:
        values: One run's finite value for each episode, shape (N,), with N at least 1.
        baseline: The other run's values for the same episodes, in the same order, shape (N,).
        clusters: Each episode's cluster, as a number or a string, shape (N,).
        bounds: The lowest and highest values that the measure can take. Either may be infinite.

    Returns:
        The mean of `values - baseline`, its interval, and the p-value.

    Raises:
        ValueError: There are no values, a value is not finite, or the lengths differ.
    """
    from scipy.special import stdtr

    pairs = np.array([values, baseline], np.float64)
    sample = _Sample(pairs[0] - pairs[1], clusters)
    span = max(bounds[1], pairs.max()) - min(bounds[0], pairs.min())
    variance = sample.variance_of_mean
    if 0 < span < math.inf and np.isin(pairs, bounds).all():  # a rate, such as success
        p_value = _sign_flip_p_value(np.rint(sample.totals / span).astype(np.int64))
        # As if the runs disagreed on one more cluster. Otherwise runs that never disagree would get no width at all.
        variance += span**2 * np.mean(sample.sizes**2) / len(sample.values) ** 2
    else:
        # If only k clusters differ, chance alone gives them all one sign this often.
        p_value = min(2.0 ** (1 - int(np.count_nonzero(sample.totals))), 1.0)
        if variance > 0:
            t_statistic = abs(sample.mean) / math.sqrt(variance)
            p_value = max(p_value, 2 * float(stdtr(sample.degrees_of_freedom, -t_statistic)))
    return Difference(sample.mean, _student_interval(sample, variance, -span, span), p_value)


class _Sample:
    """Values summed by cluster, with Bell and McCaffrey's variance of their mean and its degrees of freedom."""

    def __init__(self, values: ArrayLike, clusters: ArrayLike) -> None:
        self.values, members = np.asarray(values, np.float64), np.unique(clusters, return_inverse=True)[1]
        count = self.values.size
        if not count or self.values.shape != members.shape or not np.isfinite(self.values).all():
            raise ValueError(f"each episode needs a finite value and a cluster; got {count} and {members.size} of them")
        self.mean = math.fsum(self.values.tolist()) / count
        self.sizes, self.totals = np.bincount(members).astype(np.float64), np.bincount(members, self.values)
        self.cluster_count = len(self.sizes)
        self.variance_of_mean = self.degrees_of_freedom = 0.0
        if self.cluster_count > 1:
            # A large cluster pulls the mean towards itself, which makes its own residual too small.
            inflation = 1 / (1 - self.sizes / count)
            residuals = np.bincount(members, self.values - self.mean)
            self.variance_of_mean = float(np.sum(inflation * residuals**2)) / count**2
            weights = inflation * self.sizes**2 / count
            self.degrees_of_freedom = count**2 / float(np.sum(self.sizes**2 - weights**2) + weights.sum() ** 2)


def _t_quantile(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, _UPPER_QUANTILE))


def _student_interval(sample: _Sample, variance_of_mean: float, low: float, high: float) -> list[float] | None:
    if sample.cluster_count < 2:
        return None
    half_width = _t_quantile(sample.degrees_of_freedom) * math.sqrt(variance_of_mean)
    return [float(max(sample.mean - half_width, low)), float(min(sample.mean + half_width, high))]


def _spread(sample: _Sample, share: float, span: float) -> float:
    """For Wilson's interval: z squared over the effective number of episodes. `share` is the mean, from 0 to 1."""
    from scipy.special import ndtri

    count, z_squared = len(sample.values), float(ndtri(_UPPER_QUANTILE)) ** 2
    worst_effect = float(np.sum(sample.sizes**2)) / count  # the design effect if a cluster's episodes always agree
    widest = z_squared * worst_effect / count
    if sample.cluster_count < 2 or not 0 < share < 1:
        return widest
    squares = ((sample.values - sample.mean) / span) ** 2
    if not (fourth_powers := float(np.sum(squares**2))):
        return 0.0
    sum_of_squares = float(squares.sum())
    # A few successes say little about their correlation, so the worst case is given the weight of one of them.
    weight = sum_of_squares**2 / fourth_powers
    worst_variance = worst_effect * sum_of_squares / (count * (count - 1))
    variance = (weight * sample.variance_of_mean / span**2 + worst_variance) / (weight + 1)
    if_independent = z_squared * sum_of_squares / count**2
    squared_margin = max(_t_quantile(sample.degrees_of_freedom) ** 2 * variance, if_independent)
    return min(squared_margin / (share * (1 - share)), widest)


def _wilson_interval(share: float, spread: float) -> tuple[float, float]:
    """The values p for which (share - p) ** 2 = spread * p * (1 - p)."""
    centre, half_width = share + spread / 2, math.sqrt(spread * (share * (1 - share) + spread / 4))
    return max((centre - half_width) / (1 + spread), 0.0), min((centre + half_width) / (1 + spread), 1.0)


def _sign_flip_p_value(totals: np.ndarray) -> float:
    """The exact chance of a sum at least this far from zero, if each cluster's total took its sign at random."""
    from scipy.signal import convolve
    from scipy.stats import binom

    chances = np.ones(1)  # of each sum of the totals that come out positive
    for size, count in zip(*np.unique(np.abs(totals[totals != 0]), return_counts=True), strict=True):
        of_this_size = np.zeros(size * count + 1)
        of_this_size[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = convolve(chances, of_this_size)
    smaller_side = min(totals[totals > 0].sum(), -totals[totals < 0].sum())
    return float(np.clip(2 * chances[: smaller_side + 1].sum(), 0, 1))
