"""Estimates a selected policy's gain over the behaviour policy by two-fold cross-fitting."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from glie.offline.estimate import Estimate
from glie.offline.log import Log
from glie.offline.model_based import (
    MIN_STEP_COUNT,
    ModelBasedEstimate,
    ModelBasedEvaluation,
    estimate_policy_value,
)
from glie.offline.sufficient_statistics import LogStatistics, compute_log_statistics
from glie.solvers.bellman import build_epsilon_soft_policy
from glie.utils.array_types import BoolArray, IntArray

type PolicySelector = Callable[[LogStatistics, BoolArray], IntArray]
"""Selects (S,) actions from the statistics and the mask of some steps."""


def estimate_held_out_gain(
    log: Log,
    statistics: LogStatistics,
    policy: IntArray,
    select_policy: PolicySelector,
    gamma: float,
    seed: int,
) -> Estimate:
    """Select a policy on each half of `log`, evaluate it on the other, and return the mean gain.

    Half a log selects a worse policy than the whole, so this understates the gain of `policy`,
    while the in-sample estimate overstates it. The interval spans both, plus a half-width.
    """
    if statistics.pair_counts.sum() < 4 * MIN_STEP_COUNT:
        return Estimate(None, reason="there are too few steps to hold any out")

    def estimate_gain(
        test: LogStatistics, train: LogStatistics, actions: IntArray
    ) -> ModelBasedEstimate:
        evaluation = ModelBasedEvaluation(
            test, build_epsilon_soft_policy(train.model, actions), gamma
        )
        return estimate_policy_value(
            evaluation,
            log.n_start_samples,
            ModelBasedEvaluation(test, test.behaviour_policy, gamma),
        )

    mask = log.sample_split_mask(seed)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(compute_log_statistics, (log, log), (mask, ~mask))
    first_gain, second_gain = (
        estimate_gain(second, first, select_policy(first, mask)),
        estimate_gain(first, second, select_policy(second, ~mask)),
    )
    del first, second  # together they can be as large as the log
    value, effective_size = (
        (first_gain.value + second_gain.value) / 2,
        first_gain.effective_size + second_gain.effective_size,
    )
    if reason := first_gain.reason or second_gain.reason:
        return Estimate(
            value if np.isfinite(value) else None,
            None,
            f"in half the log, {reason}",
            effective_size,
        )
    in_sample = estimate_gain(statistics, statistics, policy)
    if in_sample.reason:
        return Estimate(value, None, in_sample.reason, effective_size)
    # Sampling noise in one half affects both the policy that it selects and the one that it
    # evaluates, so the two estimates are correlated, and averaging does not narrow the interval.
    half_width = max((first_gain.half_width + second_gain.half_width) / 2, in_sample.half_width)
    low, high = sorted((value, in_sample.value))
    return Estimate(value, (low - half_width, high + half_width), None, effective_size)
