"""On-policy rules converge to the best exploring policy, which need not be optimal."""

import contextlib
from collections.abc import Iterator

import numpy as np

from glie.evaluation.diagnostics import advice
from glie.evaluation.diagnostics.control import ControlAnalysis
from glie.evaluation.diagnostics.findings import DetectedFault, format_value, select_example_seed
from glie.evaluation.diagnostics.schedules import (
    format_rule_setting,
    get_current_rate,
    has_persistent_exploration,
)
from glie.evaluation.grade import Grade
from glie.solvers.bellman import build_epsilon_soft_policy
from glie.solvers.dispatch import solve
from glie.solvers.policy_evaluation import compute_start_values
from glie.utils.array_types import BoolArray
from glie.utils.errors import GlieError
from glie.utils.formatting import format_setting


def detect_on_policy_bias(
    analysis: ControlAnalysis, seed_mask: BoolArray
) -> Iterator[DetectedFault]:
    """Report the seeds that have reached that policy, and those that exploration holds back."""
    trainer, grade, rule = analysis.trainer, analysis.grade, analysis.trainer.rule
    if rule.off_policy or rule.exploration_setting == "ucb" or not seed_mask.any():
        return
    if rule.exploration_setting == "temperature" or getattr(rule.epsilon, "clock", None) == "visit":
        with np.errstate(invalid="ignore"):
            mask = seed_mask & (grade.greedy_value - grade.behaviour_value > analysis.gap_tolerance)
        if has_persistent_exploration(trainer) and mask.any():
            yield report_persistent_exploration(grade, mask, select_example_seed(mask, grade.gap))
        return
    n = len(seed_mask)
    epsilons = get_current_rate(trainer, "epsilon", np.arange(n), np.zeros(n, np.int64))
    if (epsilon := float(np.median(epsilons[seed_mask]))) > 0:
        mask = seed_mask & np.isclose(epsilons, epsilon, 0.25)
        with contextlib.suppress(GlieError):  # with γ = 1, an ε-soft policy may never terminate
            yield from _detect_epsilon_soft_bias(analysis, mask, epsilon)


def _detect_epsilon_soft_bias(
    analysis: ControlAnalysis, seed_mask: BoolArray, epsilon: float
) -> Iterator[DetectedFault]:
    trainer, grade, model = analysis.trainer, analysis.grade, analysis.model
    optimal_value, tolerance = analysis.optimum.value, analysis.gap_tolerance
    soft = solve(model, gamma=trainer.gamma, epsilon=epsilon, tolerance=tolerance / 100 + 1e-6)
    greedy_value = compute_start_values(
        model, build_epsilon_soft_policy(model, soft.policy)[None], trainer.gamma
    )[0][0]
    if (bias := optimal_value - greedy_value) <= tolerance:
        return
    threshold = soft.start_value - max(tolerance, (optimal_value - soft.start_value) / 10)
    converged = seed_mask & (grade.behaviour_value >= threshold) & ~grade.trapped
    is_constant = isinstance(trainer.rule.epsilon, float)
    target = (
        "the best policy that explores with "
        f"ε = {format_setting(epsilon) if is_constant else format_value(epsilon)}. That is worth "
        f"{format_value(soft.start_value)}, and {format_value(greedy_value)} when followed "
        f"greedily; the optimum is {format_value(optimal_value)}."
    )
    fix = advice.suggest_off_policy_rule(trainer)
    if converged.any():
        index = select_example_seed(converged, grade.gap)
        evidence = (
            f"at a behaviour value of {format_value(grade.behaviour_value[index])}, "
            f"{trainer.rule.name} has reached its own target, {target}"
        )
        yield DetectedFault("own-target", converged, index, evidence, fix)
    biased = seed_mask & ~converged & (grade.gap < 4 * bias)
    if has_persistent_exploration(trainer) and biased.any():
        evidence = (
            f"with {format_rule_setting(trainer, 'epsilon')} the policy never becomes greedy, so "
            f"at best {trainer.rule.name} learns {target}"
        )
        yield DetectedFault("not-greedy", biased, select_example_seed(biased), evidence, fix)


def report_persistent_exploration(grade: Grade, seed_mask: BoolArray, index: int) -> DetectedFault:
    trainer = grade.trainer
    evidence = (
        f"with {format_rule_setting(trainer, trainer.rule.exploration_setting)} the policy never "
        f"becomes greedy, and {trainer.rule.name} learns the values of the behaviour policy. That "
        f"is worth {format_value(grade.behaviour_value[index])}, and the greedy one "
        f"{format_value(grade.greedy_value[index])}."
    )
    return DetectedFault(
        "not-greedy", seed_mask, index, evidence, advice.suggest_off_policy_rule(trainer)
    )
