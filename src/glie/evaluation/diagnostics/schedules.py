"""The current values of a run's schedules, and whether they meet the convergence conditions.

Step sizes converge if Σα = ∞ and Σα² < ∞ (Robbins and Monro, 1951).
"""

import numpy as np
from numpy.typing import ArrayLike

from glie.kernels.learner import compute_inverse_horizons
from glie.rules.schedules import GeometricDecay, PowerDecay, Schedule
from glie.training.trainer import Trainer
from glie.utils.array_types import FloatArray, IntArray


def get_current_rate(
    trainer: Trainer, name: str, indices: IntArray, visits: IntArray
) -> FloatArray:
    """Return α or ε for `visits`, whose first axis is the seeds at `indices`.

    The result is 0 if the rule has no setting `name`.
    """
    rate = trainer.rule.get_schedule(name) if name in trainer.rule.settings else 0.0
    if not isinstance(rate, Schedule):
        return np.broadcast_to(rate, visits.shape)
    counts: ArrayLike = visits
    if rate.clock == "horizon":
        inverse_horizons = compute_inverse_horizons(trainer.runner.learners[0])[indices]
        counts = 1 + np.floor((visits - 1).T * inverse_horizons).T
    elif rate.clock != "visit":
        clock = trainer.steps if rate.clock == "step" else trainer.episodes
        counts = clock[indices].reshape(-1, *[1] * (visits.ndim - 1))
    return np.broadcast_to(np.minimum(rate(np.maximum(counts, 1)), 1), visits.shape)


def get_schedule_limit(rate: float | Schedule) -> float:
    """Return the limit of `rate` as its count tends to infinity."""
    if isinstance(rate, PowerDecay | GeometricDecay):
        decays = rate.power > 0 if isinstance(rate, PowerDecay) else rate.factor < 1
        return rate.floor if decays else rate.bounds[1]
    return float(rate(2.0**62)) if isinstance(rate, Schedule) else rate


def is_step_size_summable(trainer: Trainer) -> bool:
    """Return whether Σα is finite, so that Q may converge to the wrong values."""
    alpha = trainer.rule.settings.get("alpha", 1.0)
    if isinstance(alpha, PowerDecay):
        return alpha.power > 1 and not alpha.floor
    return get_schedule_limit(alpha) == 0


def is_squared_step_size_sum_infinite(trainer: Trainer) -> bool:
    """Return whether Σα² is infinite, so that the noise in Q need not vanish."""
    alpha = trainer.rule.settings.get("alpha", 0.0)
    if isinstance(alpha, PowerDecay):
        return alpha.power <= 0.5 or alpha.floor > 0
    return get_schedule_limit(alpha) > 0


def has_persistent_exploration(trainer: Trainer) -> bool:
    """Return whether the behaviour policy is not greedy in the limit."""
    name = trainer.rule.exploration_setting
    return name != "ucb" and get_schedule_limit(trainer.rule.settings.get(name, 0.0)) > 1e-9


def has_low_exploration(trainer: Trainer) -> bool:
    """Return whether ε is small almost from the start."""
    epsilon = trainer.rule.settings.get("epsilon", 1.0)
    return bool((epsilon(10) if isinstance(epsilon, Schedule) else epsilon) < 0.5)


def format_rule_setting(trainer: Trainer, name: str) -> str:
    """Return "name=value", as the user would write it."""
    return f"{name}={trainer.rule.json_settings[name]}"
