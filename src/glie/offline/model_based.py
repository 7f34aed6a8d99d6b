"""Model-based policy evaluation, with a confidence interval by the delta method.

To first order, each logged step changes the value by w·δ, where δ is its TD error and w is the
policy's occupancy of its pair divided by the pair's count. The variance is the sum of the squares.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from glie.offline.estimate import Estimate, compute_effective_count, compute_interval_half_width
from glie.offline.sufficient_statistics import LogStatistics, WeightedTarget
from glie.solvers.markov.chain import build_policy_chains
from glie.solvers.markov.linear_system import compute_values_and_visits
from glie.solvers.policy_evaluation import find_recurrent_states
from glie.utils.array_types import FloatArray

MIN_STEP_COUNT = 30
MIN_EFFECTIVE_REWARD_COUNT = 8
MAX_UNSUPPORTED_FRACTION = 0.2
MAX_CENSORING_PROBABILITY = 0.05
_MIN_CYCLE_SAMPLES = 5
_RELATIVE_ROUNDING_ERROR = 1e-9


class ModelBasedEvaluation:
    """A policy's values in an estimated model. The behaviour policy replaces untried actions.

    Attributes:
        v, q: The values, with 0 for untried pairs.
        occupancy: (S, A) the expected discounted number of steps.
        unsupported_occupancy: The part of that total in which the behaviour policy was substituted.
        censoring_probability: The discounted probability of reaching a successor-only state.
        sample_weight: (S, A) the weight w of one logged step of each pair.
    """

    def __init__(self, statistics: LogStatistics, policy: FloatArray, gamma: float) -> None:
        model = statistics.model
        self.statistics, self.gamma = statistics, gamma
        supported_policy = np.where(model.legal, policy, 0.0)
        self._is_behaviour = policy is statistics.behaviour_policy
        is_episodic = model.outcomes.terminated.sum() > len(statistics.censored_outcomes)
        if is_episodic and not self._is_behaviour:
            # In an episodic task, a recurrent class with few samples is a sampling artefact.
            recurrent_states = find_recurrent_states(
                model, self._fill_with_behaviour(supported_policy)
            )
            supported_policy[recurrent_states] *= (
                statistics.pair_counts[recurrent_states] >= _MIN_CYCLE_SAMPLES
            )
        self.policy = self._fill_with_behaviour(supported_policy)
        chains = build_policy_chains(model, self.policy[None])
        v, visits = np.empty((2, model.n_states))
        v[chains.state], visits[chains.state] = compute_values_and_visits(
            chains.chain, chains.reward, model.start[chains.state], gamma
        )
        with np.errstate(invalid="ignore"):
            self.start_value = float(model.start[model.start > 0] @ v[model.start > 0])
        self.v = np.nan_to_num(v, posinf=0, neginf=0)
        # With γ = 1, a zero-reward recurrent class has infinite occupancy and contributes nothing.
        visits = np.nan_to_num(visits, posinf=0) * ~model.terminal
        self.occupancy = visits[:, None] * self.policy
        self.unsupported_occupancy = float(visits @ (1 - supported_policy.sum(axis=1)).clip(0))
        self.censoring_probability = gamma * float(
            (self.occupancy * statistics.censoring_probability).sum()
        )
        self.sample_weight = self.occupancy / np.maximum(statistics.pair_counts, 1)

    @cached_property
    def _target_moments(self) -> tuple[FloatArray, FloatArray]:
        return self.statistics.compute_target_moments(self.v, self.gamma)

    @property
    def q(self) -> FloatArray:
        return self._target_moments[0]

    @property
    def pooled_variance(self) -> float:
        return self.statistics.compute_pooled_variance(self._target_moments[1])

    @property
    def unsupported_fraction(self) -> float:
        return self.unsupported_occupancy / max(float(self.occupancy.sum()), 1e-300)

    @property
    def effective_size(self) -> float:
        """(Σ w)² / Σ w² over the logged steps."""
        return float(
            self.occupancy.sum() ** 2 / max((self.occupancy * self.sample_weight).sum(), 1e-300)
        )

    @property
    def unsupported_bias_bound(self) -> float:
        """A bias allowance: the RMS advantage per untried step, and max |v| per censored exit."""
        n = self.statistics.pair_counts
        advantage = np.sqrt((n * (self.q - self.v[:, None]) ** 2).sum() / n.sum())
        return float(
            self.unsupported_occupancy * advantage
            + (self.censoring_probability + _RELATIVE_ROUNDING_ERROR) * np.abs(self.v).max()
        )

    @property
    def action_influence(self) -> FloatArray:
        """(S, A) the influence of one logged action on the estimated behaviour policy's value."""
        return np.asarray(self._is_behaviour * self.sample_weight * (self.q - self.v[:, None]))

    def impute_q(self) -> FloatArray:
        """Return `q`, with the value of the state for each untried action."""
        return np.where(self.statistics.pair_counts > 0, self.q, self.v[:, None])

    def _fill_with_behaviour(self, supported_policy: FloatArray) -> FloatArray:
        missing_mass = (1 - supported_policy.sum(axis=1, keepdims=True)).clip(0)
        return np.asarray(supported_policy + missing_mass * self.statistics.behaviour_policy)


class ModelBasedEstimate(NamedTuple):
    """A value, or a difference of two, in an estimated model.

    Attributes:
        half_width: Half the width of its 95% confidence interval.
        reason: Why that interval is unreliable, or None.
    """

    value: float
    half_width: float
    effective_size: float
    reason: str | None

    @property
    def estimate(self) -> Estimate:
        interval = (
            None if self.reason else (self.value - self.half_width, self.value + self.half_width)
        )
        value = None if np.isnan(self.value) else self.value
        return Estimate(value, interval, self.reason, self.effective_size)


def estimate_policy_value(
    policy: ModelBasedEvaluation, n_starts: int, behaviour: ModelBasedEvaluation | None = None
) -> ModelBasedEstimate:
    """Estimate the value of `policy`, or its gain over `behaviour`, from `n_starts` starts."""
    statistics, n = policy.statistics, policy.statistics.pair_counts
    value, v, weight = policy.start_value, policy.v, policy.sample_weight
    baseline, action_variance, bias_bound = (
        None,
        policy.action_influence**2,
        policy.unsupported_bias_bound,
    )
    if behaviour:
        value, v = value - behaviour.start_value, v - behaviour.v
        weight = weight - behaviour.sample_weight
        bias_bound += behaviour.unsupported_bias_bound
        baseline = WeightedTarget(behaviour.sample_weight, behaviour.v)
        action_variance = (policy.action_influence - behaviour.action_influence) ** 2
    _, second, fourth = statistics.compute_weighted_moments(
        WeightedTarget(policy.sample_weight, policy.v), baseline, policy.gamma
    )
    # Each pair's mean costs one degree of freedom, which the pooled variance replaces.
    imputed_variance = weight**2 * policy.pooled_variance
    start = statistics.model.start
    start_variance = ((v - start @ v) / n_starts) ** 2
    half_width = compute_interval_half_width(
        float(
            (second + imputed_variance + n * action_variance).sum()
            + n_starts * start @ start_variance
        ),
        float(
            (fourth + imputed_variance**2 + n * action_variance**2).sum()
            + n_starts * start @ start_variance**2
        ),
    )
    # Cross-fitting already protects a gain against rare rewards: both halves must contain them.
    reason = _diagnose_unreliable_estimate(policy, value) or (
        None if behaviour else diagnose_rare_rewards(statistics)
    )
    return ModelBasedEstimate(value, half_width + bias_bound, policy.effective_size, reason)


def diagnose_rare_rewards(statistics: LogStatistics) -> str | None:
    """Return a reason to give no interval if a few steps dominate the variance of the rewards."""
    n = statistics.pair_counts
    mean, second, fourth = statistics.compute_weighted_moments(
        WeightedTarget(np.ones(n.shape), np.zeros(len(n))), None, 0.0
    )
    squared_deviation = (mean - (n * mean).sum() / n.sum()) ** 2
    powers = (
        second + n * squared_deviation,
        fourth + 6 * squared_deviation * second + n * squared_deviation**2,
    )
    if (
        compute_effective_count(*(float(table.sum()) for table in powers))
        < MIN_EFFECTIVE_REWARD_COUNT
    ):
        return "too few steps account for the variance of the rewards"
    return None


def _diagnose_unreliable_estimate(policy: ModelBasedEvaluation, value: float) -> str | None:
    statistics = policy.statistics
    if statistics.pair_counts.sum() < MIN_STEP_COUNT:
        return "there are too few steps"
    if not np.isfinite(value):
        return "with γ = 1, an episode may not terminate"
    if policy.unsupported_fraction > MAX_UNSUPPORTED_FRACTION:
        return f"{policy.unsupported_fraction:.0%} of the policy's steps have too few samples"
    if policy.censoring_probability > MAX_CENSORING_PROBABILITY:
        return "the policy often reaches states in which no action was logged"
    if not (statistics.reward_variance or statistics.reward_moments[0].any()):
        return "every reward is 0"
    return None
