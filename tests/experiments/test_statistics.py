"""Coverage of the confidence intervals, and the statistics against brute-force references."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from glie.evaluation import statistics

TRIAL_COUNT = 400
# An interval with 95% coverage falls below this in 400 trials with probability about 1/300.
MIN_COVERAGE = 0.92


@pytest.fixture
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLE_COUNT", 600)


def is_covered(estimate, true_value):
    return estimate.low <= true_value <= estimate.high


def sample_route_values(rng, n):
    """Return typical cliff values: most seeds find the shortest route, others a longer one."""
    return np.where(rng.random(n) < 0.3, -17.0, -13.0)


@pytest.mark.usefixtures("fewer_resamples")
@pytest.mark.parametrize(
    ("sample_values", "n", "mean", "iqm"),
    [
        (lambda rng, n: rng.normal(3, 2, n), 10, 3, 3),
        (lambda rng, n: rng.normal(3, 2, n), 30, 3, 3),
        # The middle half of the exponential is from ln(4/3) to ln 4.
        (lambda rng, n: rng.exponential(size=n), 100, 1, 1 + 1.5 * np.log(4 / 3) - np.log(2)),
        (sample_route_values, 40, -14.2, -13.4),
    ],
)
def test_summary_intervals_have_nominal_coverage(sample_values, n, mean, iqm):
    rng = np.random.default_rng(0)
    summaries = [
        statistics.compute_summary_statistics(sample_values(rng, n)) for _ in range(TRIAL_COUNT)
    ]
    assert (
        MIN_COVERAGE <= np.mean([is_covered(summary.mean, mean) for summary in summaries]) <= 0.985
    )
    assert np.mean([is_covered(summary.iqm, iqm) for summary in summaries]) >= MIN_COVERAGE


@pytest.mark.usefixtures("fewer_resamples")
def test_paired_intervals_have_nominal_coverage():
    rng, probability_hits, difference_hits = np.random.default_rng(0), [], []
    for _ in range(TRIAL_COUNT):
        shared_noise, first, second = rng.normal(size=(3, 30))
        pair = shared_noise + first + 1, shared_noise + second
        probability_hits.append(
            is_covered(statistics.estimate_probability_of_improvement(*pair), stats.norm.cdf(1 / 2))
        )
        difference_hits.append(is_covered(statistics.estimate_mean_difference(*pair), 1))
    assert MIN_COVERAGE <= np.mean(probability_hits) <= 0.985
    assert MIN_COVERAGE <= np.mean(difference_hits) <= 0.985


@pytest.mark.parametrize("true_value", [0.02, 0.3, 0.9])
def test_proportion_intervals_have_nominal_coverage(true_value):
    hits = [
        is_covered(statistics.estimate_proportion(np.arange(100) < k), true_value)
        for k in range(101)
    ]
    assert 0.93 <= stats.binom.pmf(np.arange(101), 100, true_value) @ hits <= 0.97


@pytest.mark.parametrize(
    "sample_values",
    [
        lambda rng: rng.normal(size=12),
        lambda rng: sample_route_values(rng, 30),
        lambda rng: np.where(rng.random(100) < 0.02, -np.inf, -13.0),
    ],
)
def test_permutation_test_controls_false_positives(sample_values):
    rng = np.random.default_rng(0)
    false_positives = [
        statistics.run_paired_permutation_test(sample_values(rng), sample_values(rng), 500)[1]
        <= 0.05
        for _ in range(TRIAL_COUNT)
    ]
    assert np.mean(false_positives) <= 1 - MIN_COVERAGE


def test_permutation_test_matches_exhaustive_enumeration():
    differences = np.array([3.0, -1, 4, 1, -2, 6, 2, 5, 0])
    sums = np.array(list(itertools.product([-1, 1], repeat=9))) @ differences
    exact_p_value = np.mean(np.abs(sums) >= differences.sum())
    assert statistics.run_paired_permutation_test(differences + 7, np.full(9, 7.0), 40_000) == (
        1,
        pytest.approx(exact_p_value, rel=0.1),
    )
    assert statistics.run_paired_permutation_test(np.zeros(5), np.ones(5)) == (
        -1,
        pytest.approx(1 / 16, rel=0.15),
    )


VALUES = st.sampled_from([-np.inf, -17.0, -15.0, -13.0, 2.5])


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=12))
def test_probability_of_improvement_matches_pair_counting(pairs):
    first, second = np.array(pairs).T
    wins = [(a > b) + (a == b) / 2 for a in first for b in second]
    assert statistics.estimate_probability_of_improvement(first, second).value == pytest.approx(
        np.mean(wins)
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_interquartile_mean_is_the_mean_of_the_middle_half(values):
    trimmed_count = len(values) // 4
    expected = np.mean(sorted(values)[trimmed_count : len(values) - trimmed_count])
    actual = statistics.compute_summary_statistics(np.array(values)).iqm.value
    assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("error")
def test_summary_of_identical_non_finite_and_single_values():
    assert statistics.compute_summary_statistics(np.full(20, -13.0)) == (
        (-13, -13, -13),
        (-13, -13, -13),
        0,
    )
    assert statistics.compute_summary_statistics(np.array([-13.0] * 8 + [-np.inf] * 2))[::2] == (
        (-13, -13, -13),
        2,
    )
    assert statistics.compute_summary_statistics(np.full(8, -np.inf)).mean.to_string() == "-inf"
    assert statistics.compute_summary_statistics(np.array([4.0])).mean.to_dict() == {
        "value": 4,
        "low": None,
        "high": None,
    }


def test_rounding_error_counts_as_a_tie():
    first, second = np.full(50, 0.1 + 0.2), np.full(50, 0.3)
    assert statistics.estimate_probability_of_improvement(first, second) == (0.5, 0.5, 0.5)
    assert statistics.run_paired_permutation_test(first, second) == (0, 1)
