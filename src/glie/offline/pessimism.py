"""Pessimistic policy selection, which keeps sampling noise from choosing the actions.

Each pair has a penalty of `caution` standard errors of R + γ·v(S′). In a copy of the model, the
pair terminates with the worst possible return at the probability that lowers its value by that
penalty, and the copy is solved exactly. Uncertainty about later steps thus penalizes earlier ones.
Unlike a penalty on each reward, this never makes a bad termination preferable to continuing.
"""

import warnings

import numpy as np

from glie.backends.cpu.compiler import compiled
from glie.offline.sufficient_statistics import LogStatistics
from glie.solvers.certificate import replace_outcomes
from glie.solvers.dispatch import solve
from glie.solvers.policy_evaluation import evaluate
from glie.solvers.solution import Solution
from glie.utils.array_types import BoolArray, FloatArray, Int32Array, IntArray
from glie.utils.policies import compute_greedy_mask
from glie.worlds.mdp.model import MDP, Outcomes

DEFAULT_CAUTION = 2.5
VARIANCE_PRIOR_SAMPLES = 2
"""A pair's variance is shrunk towards the pooled variance with the weight of this many samples."""
LOW_SAMPLE_COUNT, SAMPLE_COUNT_RATIO = 2, 5
BASELINE_ERROR_FRACTION = 0.5
"""The fraction of a state's smallest standard error that is not penalized: no action avoids it."""
_MAX_POOLING_WEIGHT = 5
_COARSE_TOLERANCE, _FINE_TOLERANCE = 1e-3, 1e-8  # relative to the largest reward
_MAX_GAMMA = 1 - 1e-4  # keeps the value of every cycle finite


def select_pessimistic_policy(statistics: LogStatistics, gamma: float, caution: float) -> IntArray:
    """Return the optimal policy at `caution` standard errors. Ties go to the action tried most.

    With `caution` 0 it is the model's optimum, but successor-only states have the worst return.
    """
    if not caution and not len(statistics.censored_outcomes):
        return solve(statistics.model, gamma=gamma).policy
    gamma = min(gamma, _MAX_GAMMA)
    worst_return, scale = (
        _compute_worst_return(statistics, gamma),
        _compute_reward_scale(statistics),
    )
    failure_probability, allowed = (
        np.zeros(statistics.pair_counts.shape),
        statistics.pair_counts > 0,
    )
    if caution:
        allowed = compute_support_mask(statistics.pair_counts)
        supported_model = statistics.model
        if not np.array_equal(allowed, supported_model.legal):
            supported_model = _build_pessimistic_mdp(
                statistics, allowed, failure_probability, 0.0, gamma
            )
        q, error = _compute_q_with_standard_errors(
            statistics, _solve_quietly(supported_model, gamma, _COARSE_TOLERANCE * scale).v, gamma
        )
        min_error = np.where(allowed, error, error.max()).min(axis=1, keepdims=True)
        penalty = caution * (error - BASELINE_ERROR_FRACTION * min_error)
        np.divide(
            penalty,
            np.maximum(q - worst_return, error) + penalty,
            out=failure_probability,
            where=penalty > 0,
        )
    solution = _solve_quietly(
        _build_pessimistic_mdp(statistics, allowed, failure_probability, worst_return, gamma),
        gamma,
        _FINE_TOLERANCE * scale,
    )
    return np.asarray((solution.best_actions * statistics.pair_counts).argmax(axis=1))


def select_pessimistic_policy_from_q(
    statistics: LogStatistics, q: FloatArray, gamma: float, caution: float
) -> IntArray:
    """Return the actions that maximize `q` minus `caution` standard errors of a one-step target."""
    legal = statistics.model.legal
    allowed = compute_support_mask(statistics.pair_counts) if caution else legal
    v = np.where(allowed, q, -np.inf).max(axis=1)
    v[statistics.model.terminal] = 0
    lower_bound = q - caution * _compute_q_with_standard_errors(statistics, v, gamma)[1]
    if len(statistics.censored_outcomes):  # remove the bias of valuing successor-only states at 0
        gamma = min(gamma, _MAX_GAMMA)
        pessimistic_model = _build_pessimistic_mdp(
            statistics, legal, np.zeros(q.shape), _compute_worst_return(statistics, gamma), gamma
        )
        solution = _solve_quietly(
            pessimistic_model, gamma, _FINE_TOLERANCE * _compute_reward_scale(statistics)
        )
        lower_bound[legal] += (
            solution.q[legal] - evaluate(statistics.model, solution.policy, gamma=gamma).q[legal]
        )
    return np.asarray(
        (compute_greedy_mask(lower_bound, allowed) * statistics.pair_counts).argmax(axis=1)
    )


def compute_support_mask(pair_counts: IntArray) -> BoolArray:
    """Return the pairs that may be selected: one or two samples never beat five times as many.

    No variance can be estimated from so few, so no penalty would be safe.
    """
    return np.asarray(
        (pair_counts > LOW_SAMPLE_COUNT)
        | (SAMPLE_COUNT_RATIO * pair_counts > pair_counts.max(axis=1, keepdims=True))
    )


def _compute_worst_return(statistics: LogStatistics, gamma: float) -> float:
    """Return the value of the worst outcome repeated indefinitely, or 0 if none is negative."""
    worst_return = min(statistics.model.outcomes.reward.min(), 0.0)
    # The factor makes an action with known outcomes win a tie.
    return float(1.001 * worst_return / (1 - min(gamma, _MAX_GAMMA)))


def _compute_reward_scale(statistics: LogStatistics) -> float:
    reward = statistics.model.outcomes.reward
    return float(max(reward.max(), -reward.min())) or 1.0


def _compute_q_with_standard_errors(
    statistics: LogStatistics, v: FloatArray, gamma: float
) -> tuple[FloatArray, FloatArray]:
    """Return each pair's mean of R + γ·v(S′), and its standard error."""
    q, squared_deviations = statistics.compute_target_moments(v, gamma)
    n = np.maximum(statistics.pair_counts, 1)
    # The weights are capped, because the most frequent action often has the least variance.
    pooling_weight = np.minimum(n - 1, _MAX_POOLING_WEIGHT)
    pooled = (pooling_weight * squared_deviations / np.maximum(n - 1, 1)).sum() / max(
        pooling_weight.sum(), 1
    )
    return q, np.sqrt(
        (squared_deviations + VARIANCE_PRIOR_SAMPLES * pooled)
        / (n - 1 + VARIANCE_PRIOR_SAMPLES)
        / n
    )


def _solve_quietly(model: MDP, gamma: float, tolerance: float) -> Solution:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return solve(model, gamma=gamma, tolerance=tolerance)  # these values are never reported


def _build_pessimistic_mdp(
    statistics: LogStatistics,
    allowed: BoolArray,
    failure_probability: FloatArray,
    worst_return: float,
    gamma: float,
) -> MDP:
    """Return the MDP of `allowed` pairs that give `worst_return` with `failure_probability`."""
    model = statistics.model
    outcomes, is_censored = model.outcomes, np.zeros(len(model.outcomes.reward), np.bool_)
    is_censored[statistics.censored_outcomes] = True
    offsets = np.append(
        0,
        np.cumsum(
            (np.diff(outcomes.offsets) + (failure_probability.ravel() > 0)) * allowed.ravel()
        ),
    )
    new_outcomes = Outcomes(
        offsets, *(np.empty(offsets[-1], column.dtype) for column in outcomes[1:])
    )
    _fill_pessimistic_outcomes(
        *outcomes, is_censored, failure_probability.ravel(), worst_return, gamma, new_outcomes
    )
    return replace_outcomes(model, new_outcomes)


@compiled
def _fill_pessimistic_outcomes(
    offsets: IntArray,
    next_state: Int32Array,
    probability: FloatArray,
    reward: FloatArray,
    terminated: BoolArray,
    is_censored: BoolArray,
    failure_probability: FloatArray,
    worst_return: float,
    gamma: float,
    new_outcomes: Outcomes,
) -> None:
    for pair in range(len(failure_probability)):
        index, end = (
            np.uint64(new_outcomes.offsets[pair]),
            np.uint64(new_outcomes.offsets[pair + 1]),
        )
        if index == end:
            continue
        for o in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])):
            new_outcomes.next_state[index], new_outcomes.terminated[index] = (
                next_state[o],
                terminated[o],
            )
            new_outcomes.probability[index] = probability[o] * (1 - failure_probability[pair])
            new_outcomes.reward[index] = reward[o] + gamma * worst_return * is_censored[o]
            index += np.uint64(1)
        if index < end:
            new_outcomes.next_state[index], new_outcomes.terminated[index] = 0, True
            new_outcomes.probability[index], new_outcomes.reward[index] = (
                failure_probability[pair],
                worst_return,
            )
