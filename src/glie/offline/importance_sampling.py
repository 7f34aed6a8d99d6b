"""Importance sampling estimators: logged returns, weighted by their likelihood ratio.

Sutton and Barto, sections 5.5 and 5.9. The doubly robust form is that of Jiang and Li (2016).
"""

from typing import NamedTuple

import numpy as np

from glie.backends.cpu.compiler import compiled
from glie.offline.estimate import Estimate, compute_effective_count, compute_interval_half_width
from glie.offline.log import UNKNOWN_STATE, Log, TransitionColumns, to_read_only
from glie.utils.array_types import BoolArray, FloatArray, IntArray

MIN_EFFECTIVE_SAMPLE_SIZE = 30
MIN_EFFECTIVE_COUNT = 4
MAX_MEAN_WEIGHT_ERROR = 0.25


class WeightedEpisodes(NamedTuple):
    """The terms of each episode, where ρₜ = Π π(A|S)/b(A|S) up to step t.

    Attributes:
        weight: ρ at the last step.
        mean_weight: The discount-weighted mean of ρₜ. Like `weight`, its expectation is 1.
        bootstrap_weight: ρ·γᵀ if it was truncated, else 0: the weight of the bootstrapped value.
        episode_return: The discounted return.
        per_decision: Σ γᵗ·ρₜ·Rₜ.
        doubly_robust: v(S₀) + Σ γᵗ·ρₜ·(Rₜ + γ·v(Sₜ₊₁) − q(Sₜ, Aₜ)).
    """

    weight: FloatArray
    mean_weight: FloatArray
    bootstrap_weight: FloatArray
    episode_return: FloatArray
    per_decision: FloatArray
    doubly_robust: FloatArray


def compute_weighted_episodes(
    log: Log,
    policy: FloatArray,
    behaviour_probability: FloatArray,
    gamma: float,
    v: FloatArray,
    q: FloatArray,
    split_mask: BoolArray,
) -> WeightedEpisodes:
    """Return the terms of each episode. A truncated one bootstraps from its last state's value.

    Args:
        behaviour_probability: The behaviour policy's probability of each logged action.
        v, q: Three stacked estimates of the policy's values: the one to bootstrap from, and the
            doubly robust baselines for the steps outside and inside `split_mask`.
    """
    totals = np.zeros((len(WeightedEpisodes._fields), log.n_episodes))
    _accumulate_episodes(
        log.to_columns(),
        to_read_only(behaviour_probability),
        log.offsets,
        split_mask,
        policy,
        gamma,
        v,
        q,
        totals,
    )
    return WeightedEpisodes(*totals)


def compute_importance_sampling_estimates(
    episodes: WeightedEpisodes, bootstrap_half_width: float | None, invalid_reason: str | None
) -> dict[str, Estimate]:
    """Return the four importance sampling estimates, by name.

    Args:
        bootstrap_half_width: The half-width of the bootstrapped values, or None if it is unknown.
        invalid_reason: A reason to give no confidence intervals.
    """
    w, g = episodes.weight, episodes.episode_return
    with np.errstate(all="ignore"):  # weights can overflow, and then there is no estimate
        mean_bootstrap_weight = float(episodes.bootstrap_weight.mean())
        if bootstrap_half_width is None and mean_bootstrap_weight > 0.01:
            invalid_reason = (
                invalid_reason
                or "episodes were truncated, and the value of the rest is too uncertain"
            )
        bias_bound = mean_bootstrap_weight * (bootstrap_half_width or 0.0)
        weighted = (w * g).sum() / w.sum()
        # A mean weight below 1 is the mass of episodes that the log lacks. The ordinary and
        # per-decision estimators impute 0 for those, and the other two impute the mean.
        return_std = float(g.std())
        return_scale = return_std + abs(float(episodes.per_decision.mean()))
        estimators = {
            "ordinary": (w * g, w, return_scale),
            "weighted": (weighted + w * (g - weighted) / w.mean(), w, return_std),
            "per-decision": (episodes.per_decision, episodes.mean_weight, return_scale),
            "doubly-robust": (episodes.doubly_robust, episodes.mean_weight, return_std),
        }
        return {
            name: _estimate_mean(
                terms,
                weight,
                bias_bound + missing_mass_scale * max(1 - float(weight.mean()), 0),
                invalid_reason,
            )
            for name, (terms, weight, missing_mass_scale) in estimators.items()
        }


def _estimate_mean(
    terms: FloatArray, weight: FloatArray, bias_bound: float, invalid_reason: str | None
) -> Estimate:
    value, max_weight = float(terms.mean()), weight.max()
    effective_size = (
        float((weight / max_weight).sum() ** 2 / ((weight / max_weight) ** 2).sum())
        if max_weight
        else 0.0
    )
    if not np.isfinite(value):
        cause = "the weights overflow" if max_weight else "every logged episode has weight 0"
        return Estimate(None, None, cause, None if max_weight else 0.0)
    squares = ((terms - value) / len(terms)) ** 2
    second, fourth = float(squares.sum()), float((squares**2).sum())
    if invalid_reason:
        reason = invalid_reason
    elif effective_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        reason = f"the effective sample size is only {effective_size:.3g}"
    elif abs(weight.mean() - 1) > MAX_MEAN_WEIGHT_ERROR:
        reason = f"the mean weight is {weight.mean():.3g}, but its expectation is 1"
    elif compute_effective_count(second, fourth) < MIN_EFFECTIVE_COUNT or not terms.any():
        reason = "too few episodes account for the variance"
    else:
        half_width = compute_interval_half_width(second, fourth) + bias_bound
        return Estimate(value, (value - half_width, value + half_width), None, effective_size)
    return Estimate(value, None, reason, effective_size)


@compiled
def _accumulate_episodes(
    columns: TransitionColumns,
    behaviour_probability: FloatArray,
    offsets: IntArray,
    split_mask: BoolArray,
    policy: FloatArray,
    gamma: float,
    v: FloatArray,
    q: FloatArray,
    totals: FloatArray,
) -> None:
    state, action, reward, next_state, terminated, truncated = columns
    for episode in range(len(offsets) - 1):
        ratio = discount = 1.0
        mean_ratio = episode_return = per_decision = doubly_robust = bootstrap_discount = 0.0
        for i in range(offsets[episode], offsets[episode + 1]):
            s, a, fold = state[i], action[i], 1 + split_mask[i]
            doubly_robust += discount * ratio * v[fold, s]
            ratio *= policy[s, a] / behaviour_probability[i]
            r = reward[i]
            if truncated[i] and not terminated[i]:
                bootstrap_discount = gamma * discount
                r = (
                    q[0, s, a]
                    if next_state[i] == UNKNOWN_STATE
                    else r + gamma * v[0, next_state[i]]
                )
            episode_return += discount * r
            per_decision += discount * ratio * r
            doubly_robust += discount * ratio * (r - q[fold, s, a])
            mean_ratio += (1 - gamma) * discount * ratio
            discount *= gamma
        totals[0, episode], totals[1, episode], totals[2, episode] = (
            ratio,
            mean_ratio + discount * ratio,
            bootstrap_discount * ratio,
        )
        totals[3, episode], totals[4, episode], totals[5, episode] = (
            episode_return,
            per_decision,
            doubly_robust,
        )
