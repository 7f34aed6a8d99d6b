"""Summary statistics of one value per seed, and paired comparisons of two such samples.

A non-finite value, such as that of a trapped policy at γ = 1, is excluded from means and ranks
below every finite one. Resampling has a fixed seed, so the same data give the same result.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from glie.utils.array_types import BoolArray, FloatArray, IntArray
from glie.utils.formatting import format_number, to_json_float

CONFIDENCE_LEVEL = 0.95
MIN_SEEDS_FOR_INTERVAL = 6
"""With fewer, the bootstrap undercovers, and no paired test can reach p ≤ 0.05."""
RESAMPLE_COUNT = 4000
RELATIVE_TIE_TOLERANCE = 1e-9
"""Values within this relative distance are equal, so that two optimal policies tie."""
_BATCH_ENTRIES = 2**20


class IntervalEstimate(NamedTuple):
    """A point estimate with its 95% confidence interval.

    Attributes:
        value: The point estimate.
        low: The lower bound; NaN if there are too few seeds for an interval.
        high: The upper bound; NaN likewise.
    """

    value: float
    low: float = np.nan
    high: float = np.nan

    def to_dict(self) -> dict[str, float | None]:
        """Return the three fields as strict JSON data, with None for non-finite values."""
        return {name: to_json_float(value) for name, value in self._asdict().items()}

    def to_string(self, formatter: Callable[[float], str] = format_number) -> str:
        """Return "value [low, high]", or only the value if the bounds print the same.

        Args:
            formatter: Formats each number.

        Example:
            >>> IntervalEstimate(2, 1.5, 2.25).to_string()
            '2 [1.5, 2.25]'
            >>> IntervalEstimate(2, 2, 2).to_string(), IntervalEstimate(2).to_string()
            ('2', '2')
        """
        value, low, high = map(formatter, self)
        return value if low == high else f"{value} [{low}, {high}]"


class SummaryStatistics(NamedTuple):
    """The summary of one metric over seeds.

    Attributes:
        mean: The mean of the finite values.
        iqm: Their interquartile mean.
        failed: The number of non-finite values.
    """

    mean: IntervalEstimate
    iqm: IntervalEstimate
    failed: int


def compute_summary_statistics(values: FloatArray) -> SummaryStatistics:
    """Return the mean and the interquartile mean of the finite `values`, with intervals.

    >>> compute_summary_statistics(np.array([1, 2, 3, 10, -np.inf])).iqm.value
    2.5
    """
    from scipy.stats import trim_mean

    finite = values[np.isfinite(values)]
    if len(finite):
        mean, iqm = _bootstrap(lambda x: [x.mean(axis=-1), trim_mean(x, 0.25, axis=-1)], finite)
    else:
        mean = iqm = IntervalEstimate(float(values[0]))
    return SummaryStatistics(mean, iqm, len(values) - len(finite))


def estimate_proportion(mask: BoolArray) -> IntervalEstimate:
    """Return the fraction that is True, with Wilson's interval, which is valid at 0 and 1."""
    from scipy.stats import binomtest

    low, high = binomtest(int(mask.sum()), len(mask)).proportion_ci(CONFIDENCE_LEVEL, "wilson")
    return IntervalEstimate(float(mask.mean()), float(low), float(high))


def estimate_mean_difference(first: FloatArray, second: FloatArray) -> IntervalEstimate:
    """Return the mean of the paired differences `first − second` where both are finite."""
    is_finite = np.isfinite(first) & np.isfinite(second)
    if not is_finite.any():
        return IntervalEstimate(np.nan)
    return _bootstrap(
        lambda x: [x.mean(axis=-1)], _subtract_with_ties(first[is_finite], second[is_finite])
    )[0]


def estimate_probability_of_improvement(first: FloatArray, second: FloatArray) -> IntervalEstimate:
    """Return P(X > Y) + P(X = Y)/2 for X drawn from `first` and Y from `second`.

    The samples share their seeds, so the interval resamples pairs.

    >>> estimate_probability_of_improvement(np.array([1.0, 3.0]), np.array([1.0, -np.inf])).value
    0.875
    """
    # This is the Mann-Whitney U over n². Counting ranks avoids a sort per resample: with
    # scipy.stats.mannwhitneyu, the interval takes 5.3 times as long (141 ms per pair at n = 100).
    ranks = compute_dense_ranks(np.stack([first, second]))
    rank_count, n = int(ranks.max()) + 1, len(first)

    def count_ranks(x: IntArray) -> IntArray:
        rows = x.reshape(-1, n)
        bins = (rows + rank_count * np.arange(len(rows))[:, None]).ravel()
        return np.bincount(bins, minlength=rank_count * len(rows)).reshape(*x.shape[:-1], -1)

    def compute_probability(x: IntArray, y: IntArray) -> list[FloatArray]:
        y_counts = count_ranks(y)
        doubled_u = (count_ranks(x) * (2 * y_counts.cumsum(axis=-1) - y_counts)).sum(axis=-1)
        return [doubled_u / (2 * n * n)]

    return _bootstrap(compute_probability, *ranks)[0]


def run_paired_permutation_test(
    first: FloatArray, second: FloatArray, resample_count: int = RESAMPLE_COUNT
) -> tuple[int, float]:
    """Return the sign of the mean of `first − second`, and its two-sided p-value.

    This is Fisher's randomization test: under the null hypothesis, each paired difference is
    equally likely to have either sign. If any value is not finite, ranks replace the values.
    """
    # scipy.stats.permutation_test takes 5.6 times as long (29 ms per 4,000 resamples at n = 100),
    # and a comparison of 30 rules needs 435 tests of 43,500 resamples.
    if np.isfinite(first).all() and np.isfinite(second).all():
        differences = _subtract_with_ties(first, second)
    else:
        from scipy.stats import rankdata

        ranks = rankdata(compute_dense_ranks(np.stack([first, second])))
        differences = np.subtract(*ranks.reshape(2, -1))
    differences = differences[differences != 0]
    observed = abs(differences.sum()) - RELATIVE_TIE_TOLERANCE * np.abs(differences).sum()
    if observed <= 0:
        return 0, 1.0
    rng, n, extreme_count = np.random.default_rng(0), len(differences), 0
    batch_size = max(_BATCH_ENTRIES // n, 1)
    for start in range(0, resample_count, batch_size):
        flips = rng.integers(2, size=(min(batch_size, resample_count - start), n), dtype=np.bool_)
        sums = np.where(flips, -differences, differences).sum(axis=1)
        extreme_count += int((np.abs(sums) >= observed).sum())
    min_p_value = 2.0 ** (1 - n)  # the observed signs and their negation, of 2ⁿ assignments
    return int(np.sign(differences.sum())), max(
        (extreme_count + 1) / (resample_count + 1), min_p_value
    )


def apply_holm_correction(p_values: Sequence[float]) -> FloatArray:
    """Return p-values adjusted to control the family-wise error rate. SciPy has no such function.

    >>> apply_holm_correction([0.04, 0.01, 0.03])
    array([0.06, 0.03, 0.06])
    """
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    scaled = np.sort(p_values) * np.arange(len(p_values), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def compute_dense_ranks(values: FloatArray) -> IntArray:
    """Return ascending dense ranks, and 0 for non-finite values.

    Unlike `scipy.stats.rankdata`, this ties values that differ only by rounding.
    """
    is_finite = np.isfinite(values)
    unique, inverse = np.unique(values[is_finite], return_inverse=True)
    ranks = np.zeros(values.shape, np.int64)
    ranks[is_finite] = np.cumsum([1, *(_subtract_with_ties(unique[1:], unique[:-1]) != 0)])[inverse]
    return ranks


def _subtract_with_ties(first: FloatArray, second: FloatArray) -> FloatArray:
    differences = first - second
    return np.where(np.abs(differences) <= RELATIVE_TIE_TOLERANCE * np.abs(first), 0.0, differences)


def _bootstrap(
    compute_statistics: Callable[..., ArrayLike], *samples: FloatArray | IntArray
) -> list[IntervalEstimate]:
    """Return each statistic with Hesterberg's expanded percentile interval.

    The expansion widens it as Student's t widens a normal interval. Plain percentile intervals
    undercover with few seeds, and BCa is undefined when most values are identical, as they are
    once most seeds are optimal.
    """
    values, n = np.array(compute_statistics(*samples), np.float64).tolist(), len(samples[0])
    if n < MIN_SEEDS_FOR_INTERVAL:
        return [IntervalEstimate(value) for value in values]
    if not any(np.ptp(sample) for sample in samples):
        return [IntervalEstimate(value, value, value) for value in values]
    from scipy import special, stats

    z = np.sqrt(n / (n - 1)) * special.stdtrit(n - 1, (1 + CONFIDENCE_LEVEL) / 2)
    interval = stats.bootstrap(
        samples,
        lambda *resamples, axis: np.array(compute_statistics(*resamples)),
        n_resamples=RESAMPLE_COUNT if n <= 2000 else RESAMPLE_COUNT // 4,
        batch=max(_BATCH_ENTRIES // n, 1),
        vectorized=True,
        paired=True,
        confidence_level=float(2 * special.ndtr(z) - 1),
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return list(map(IntervalEstimate, values, *np.array(interval).tolist()))
