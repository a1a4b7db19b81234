import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from satnav_gym.evaluation.statistics import UNBOUNDED, compare_paired, estimate_mean

ROUTES, WORDINGS = 100, 3
CLUSTERS = np.repeat(np.arange(ROUTES), WORDINGS)


def correlated(draw, generator, correlation=0.5):
    """Each wording copies its route's value with chance sqrt(correlation), so two wordings have that correlation."""
    copies = generator.random(len(CLUSTERS)) < math.sqrt(correlation)
    return np.where(copies, draw(generator, ROUTES)[CLUSTERS], draw(generator, len(CLUSTERS)))


# How each measure is drawn, its true mean, and its bounds.
MEASURES = {
    "common success": (lambda generator, n: 1.0 * (generator.random(n) < 0.5), 0.5, (0, 1)),
    "rare success": (lambda generator, n: 1.0 * (generator.random(n) < 0.07), 0.07, (0, 1)),
    "spl": (lambda generator, n: (generator.random(n) < 0.4) * generator.uniform(0.6, 1, n), 0.32, (0, 1)),
    "distance": (lambda generator, n: generator.gamma(2, 50, n), 100, (0, math.inf)),
    "negative": (lambda generator, n: generator.normal(-5, 2, n), -5, UNBOUNDED),
}


@pytest.mark.parametrize("name", MEASURES)
def test_intervals_cover_the_true_mean_in_93_to_97_percent_of_trials(name):
    (draw, truth, bounds), generator = MEASURES[name], np.random.default_rng(0)
    intervals = [estimate_mean(correlated(draw, generator), CLUSTERS, bounds).interval_95 for _ in range(1500)]
    assert 0.93 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.97


@pytest.mark.parametrize("name", ["common success", "spl", "negative"])
def test_equal_policies_differ_in_at_most_7_percent_of_trials(name):
    (draw, _, bounds), generator = MEASURES[name], np.random.default_rng(1)
    pairs = [(correlated(draw, generator), correlated(draw, generator)) for _ in range(600)]
    differences = [compare_paired(*pair, CLUSTERS, bounds) for pair in pairs]
    assert 0.02 <= np.mean([each.p_value < 0.05 for each in differences]) <= 0.07
    assert 0.93 <= np.mean([each.interval_95[0] <= 0 <= each.interval_95[1] for each in differences]) <= 0.97
    # The simulation can tell a wrong method from a right one.
    assert np.mean(stats.ttest_rel(*np.swapaxes(pairs, 0, 1), axis=1).pvalue < 0.05) > 0.1


def test_independent_episodes_get_mcnemars_and_students_tests():
    ours, theirs = [1] * 9 + [0] * 2 + [1] * 5, [0] * 9 + [1] * 2 + [1] * 5
    assert compare_paired(ours, theirs, range(16), (0, 1)).p_value == pytest.approx(stats.binomtest(2, 11).pvalue)
    ours, theirs = np.random.default_rng(0).normal(size=(2, 30))
    expected, difference = stats.ttest_rel(ours, theirs), compare_paired(ours, theirs, range(30))
    assert difference.p_value == pytest.approx(expected.pvalue)
    assert difference.interval_95 == pytest.approx(expected.confidence_interval())


def test_the_test_of_a_rate_is_the_exact_permutation_test_over_routes():
    ours, theirs = 1 * (np.random.default_rng(3).random((2, 30)) < [[0.7], [0.3]])
    totals = (ours - theirs).reshape(10, 3).sum(axis=1)
    expected = stats.permutation_test([totals], np.sum, permutation_type="samples", n_resamples=np.inf).pvalue
    assert compare_paired(ours, theirs, CLUSTERS[:30], (0, 1)).p_value == pytest.approx(expected)


def test_one_route_gives_no_certainty():
    assert estimate_mean([3.0, 4.0], [0, 0]).interval_95 is None
    assert compare_paired([1, 1, 1], [0, 0, 0], [0, 0, 0], (0, 1)).p_value == 1
    one_episode = stats.binomtest(1, 1).proportion_ci(method="wilson")
    assert estimate_mean([1, 1, 1], [0, 0, 0], (0, 1)).interval_95 == pytest.approx(one_episode)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 5)), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_and_stays_within_the_bounds(episodes):
    mean, (low, high) = estimate_mean(*zip(*episodes, strict=True), (0, 1))
    assert 0 <= low <= mean <= high <= 1


@pytest.mark.parametrize(("values", "clusters"), [([], []), ([1, 2], [0]), ([math.nan], [0])])
def test_values_that_have_no_mean_are_refused(values, clusters):
    with pytest.raises(ValueError, match="finite value and a cluster"):
        estimate_mean(values, clusters)
