"""Off-policy evaluation: the value of a target policy, from a log of a behaviour policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glie.offline.estimate import Estimate
from glie.offline.importance_sampling import (
    compute_importance_sampling_estimates,
    compute_weighted_episodes,
)
from glie.offline.log import Log
from glie.offline.model_based import (
    ModelBasedEvaluation,
    diagnose_rare_rewards,
    estimate_policy_value,
)
from glie.offline.sufficient_statistics import compute_log_statistics
from glie.utils.array_types import BoolArray, FloatArray
from glie.utils.formatting import format_count, format_key_value_rows, format_labels, format_setting

ESTIMATOR_NAMES = ("ordinary", "weighted", "per-decision", "model-based", "doubly-robust")
MAX_UNSUPPORTED_FRACTION = 0.01
"""Above this fraction of untried steps, estimated probabilities conceal the missing weight."""


@dataclass(frozen=True, eq=False, repr=False)
class LogEvaluation:
    """Five off-policy estimates of a policy's start value, as `glie.evaluate_log` returns them.

    Index it by estimator, as in `evaluation["weighted"]`, for an `Estimate` with a `value`, a 95%
    `interval`, the `reason` if there is no interval, and an `effective_size`. With ρₜ the product
    of π(A|S)/b(A|S) up to step t, ρ its last value and G the return, the estimators are:

    - "ordinary": the mean of ρ·G. It suits very short episodes.
    - "weighted": Σ ρ·G / Σ ρ, which is undefined if every ρ is 0. It suits short episodes.
    - "per-decision": the mean of Σ γᵗ·ρₜ·Rₜ. It suits early rewards.
    - "model-based": the exact value in the estimated model. It suits long episodes and policies far
      from the behaviour, and is the only one that works without marked episodes.
    - "doubly-robust": the mean of v(S₀) + Σ γᵗ·ρₜ·(Rₜ + γ·v(Sₜ₊₁) − q(Sₜ, Aₜ)), with v and q from
      the other half of the log. It suits policies near the behaviour.

    A truncated episode bootstraps from the model's value, so all five estimate the same quantity.
    The effective sample size is (Σ w)² / Σ w² over episodes, or over steps for "model-based".

    The four importance sampling estimators give no interval if that size is under 30, if the mean
    weight is more than 0.25 from 1, if a few episodes dominate the variance, or if b is estimated
    and over 1% of the policy's steps take untried actions. A mean weight below 1 widens their
    intervals. No estimator gives one if fewer than about eight steps dominate the reward variance.

    Attributes:
        log: The log that was used.
        gamma: The discount factor.
        estimates: The `Estimate` of each estimator, by name.
        behaviour: The value of the logged behaviour policy in the estimated model.
        chances: "logged" if b is the log's probability column, or "estimated" if it is each state's
            action frequencies.
        untried_share: The fraction of the policy's discounted steps that lack samples in the log.
        notes: The assumptions and warnings that apply.
    """

    log: Log
    gamma: float
    estimates: Mapping[str, Estimate]
    behaviour: Estimate
    chances: str
    untried_share: float
    notes: tuple[str, ...]

    def __getitem__(self, method: str) -> Estimate:
        return self.estimates[method]

    def get_summary_rows(self) -> list[tuple[str, str]]:
        """Return the (name, value) rows that are printed above the estimates."""
        source = "logged" if self.chances == "logged" else "estimated from action frequencies"
        return [
            ("log", f"{self.log.format_description()}, γ = {format_setting(self.gamma)}"),
            ("action probabilities", source),
            ("behaviour's value", str(self.behaviour)),
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the data that `glie evaluate-log --json` prints."""
        return {
            **self.log.to_dict(),
            "gamma": self.gamma,
            "behaviour_chances": self.chances,
            "behaviour": self.behaviour.to_dict(),
            "estimates": {name: estimate.to_dict() for name, estimate in self.estimates.items()},
            "untried_share": self.untried_share,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        rows = [(name, str(estimate)) for name, estimate in self.estimates.items()]
        return format_key_value_rows(
            [*self.get_summary_rows(), *rows, *(("note", note) for note in self.notes)]
        )


def evaluate_log(log: Log, policy: FloatArray, gamma: float, seed: int = 0) -> LogEvaluation:
    """Evaluate an (S, A) `policy`. In a state whose row is all 0, it follows the behaviour."""
    statistics, n_starts = compute_log_statistics(log.check_transitions()), log.n_start_samples
    messages, frequencies = [*log.notes, *statistics.notes], log.compute_action_frequencies()
    is_unspecified = np.asarray(~policy.any(axis=1) & frequencies.any(axis=1))
    if is_unspecified.any():
        names = [log.state_labels[s] for s in np.flatnonzero(is_unspecified).tolist()]
        messages.append(
            f"The policy gives no action in {format_count(len(names), 'state')}, where the logged "
            f"behaviour policy was used instead: {format_labels(names)}."
        )
    policy = np.where(is_unspecified[:, None], frequencies, policy)
    evaluation = ModelBasedEvaluation(statistics, policy, gamma)
    model_estimate = estimate_policy_value(evaluation, n_starts)
    if evaluation.unsupported_fraction > 1e-6:
        messages.append(
            f"{evaluation.unsupported_fraction:.2%} of the policy's steps take an action with too "
            "few samples in the log. The model uses the behaviour policy for those steps."
        )
    if log.episodic:
        invalid_reason = diagnose_rare_rewards(statistics)
        if log.chance is None and evaluation.unsupported_fraction > MAX_UNSUPPORTED_FRACTION:
            invalid_reason = "the probabilities are estimated, and the policy takes untried actions"
        behaviour_probability = (
            frequencies[log.state, log.action] if log.chance is None else log.chance
        )
        episodes = compute_weighted_episodes(
            log,
            policy,
            behaviour_probability,
            gamma,
            *_estimate_fold_values(log, evaluation, policy, seed),
        )
        estimates = compute_importance_sampling_estimates(
            episodes, None if model_estimate.reason else model_estimate.half_width, invalid_reason
        )
        if truncation_count := int(np.count_nonzero(log.truncated & ~log.terminated)):
            messages.append(
                f"The return of {format_count(truncation_count, 'truncated episode')} was "
                "bootstrapped from the model's value."
            )
    else:
        estimates = dict.fromkeys(
            ESTIMATOR_NAMES, Estimate(None, reason="the log does not mark its episodes")
        )
    estimates["model-based"] = model_estimate.estimate
    return LogEvaluation(
        log,
        gamma,
        {name: estimates[name] for name in ESTIMATOR_NAMES},
        estimate_policy_value(
            ModelBasedEvaluation(statistics, statistics.behaviour_policy, gamma), n_starts
        ).estimate,
        "estimated" if log.chance is None else "logged",
        evaluation.unsupported_fraction,
        tuple(messages),
    )


def _estimate_fold_values(
    log: Log, evaluation: ModelBasedEvaluation, policy: FloatArray, seed: int
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return the policy's v and q from the whole log and from each half, and the split mask.

    The doubly robust estimator is unbiased only if an episode's baseline is fitted without it.
    """
    split_mask = log.sample_split_mask(seed)

    def compute_fold_q(mask: BoolArray) -> FloatArray:
        if not log.has_complete_steps(mask):
            return np.zeros(policy.shape)
        statistics = compute_log_statistics(log, mask)
        return ModelBasedEvaluation(statistics, policy, evaluation.gamma).impute_q()

    q = np.stack([evaluation.impute_q(), compute_fold_q(split_mask), compute_fold_q(~split_mask)])
    return (policy * q).sum(axis=2), q, split_mask
