"""Behaviour policies. Each exploration method gives a learner three kernels:

- `compute_action_probabilities(state)` writes π(·|state) to `learner.action_probabilities`;
- `select_action(state)` samples an action from π;
- `policy_value(state)` returns Σ π(a|state)·Q(state, a).

The first defines π. The other two are derived from it, unless the method has a faster form.
"""

import math

import numpy as np

from glie.kernels.argmax import compute_masked_max, count_at_least, sample_index_at_least
from glie.kernels.bounds import check_state
from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import expect_false, select_branchless
from glie.kernels.learner import Learner, best_action, best_value
from glie.kernels.random import random_bits, random_chance
from glie.kernels.schedule_tables import CLOCK_STEP, CLOCK_VISIT, evaluate_schedule
from glie.utils.array_types import FloatArray


@kernel
def compute_exploration_rate(learner: Learner, state: int) -> float:
    """Return ε, the temperature or the UCB coefficient for the next action in `state`."""
    if learner.checks_bounds:
        check_state(learner, state)
    if not learner.explore_varies:
        return float(learner.explore_high)
    # An episodic rule's policy is fixed during an episode.
    count = learner.steps - learner.age if learner.episodic else learner.steps
    if expect_false(learner.explore_clock != CLOCK_STEP):
        count = (
            learner.state_visits[state]
            if learner.explore_clock == CLOCK_VISIT
            else learner.episodes
        )
    return evaluate_schedule(
        learner.explore_pieces, learner.explore_low, learner.explore_high, count + 1
    )


@kernel
def compute_epsilon_greedy_probabilities(learner: Learner, state: int) -> None:
    epsilon = compute_exploration_rate(learner, state)
    write_epsilon_greedy_probabilities(learner, learner.q[state], state, epsilon)


@kernel
def select_epsilon_greedy_action(learner: Learner, state: int) -> int:
    # One draw is enough: its low 32 bits decide whether to explore, and its high bits the action.
    bits = random_bits(learner)
    explores = (bits & 0xFFFFFFFF) * 2.0**-32 < compute_exploration_rate(learner, state)
    threshold = select_branchless(explores, -np.inf, best_value(learner, state))
    return sample_index_at_least(
        learner, learner.q[state], state, threshold, bits if learner.random_ties or explores else 0
    )


@kernel
def compute_epsilon_greedy_value(learner: Learner, state: int) -> float:
    """Return ε·mean Q(state, ·) + (1 − ε)·max Q(state, ·) over the legal actions."""
    if learner.checks_bounds:
        check_state(learner, state)
    total, n_legal = 0.0, 0
    for action in range(learner.n_actions):
        if not learner.masked or learner.legal[state, action]:
            total += learner.q[state, action]
            n_legal += 1
    epsilon = compute_exploration_rate(learner, state)
    return epsilon * (total * (1 / n_legal)) + (1 - epsilon) * best_value(learner, state)


@kernel
def compute_softmax_probabilities(learner: Learner, state: int) -> None:
    """Write probabilities proportional to exp(Q/τ). Subtracting max Q prevents overflow."""
    inverse_temperature = 1 / max(compute_exploration_rate(learner, state), 1e-300)
    max_q, total = best_value(learner, state), 0.0
    for action in range(learner.n_actions):
        learner.action_probabilities[action] = weight = (
            math.exp((learner.q[state, action] - max_q) * inverse_temperature)
            if learner.legal[state, action]
            else 0.0
        )
        total += weight
    for action in range(learner.n_actions):
        learner.action_probabilities[action] /= total


@kernel
def compute_ucb_probabilities(learner: Learner, state: int) -> None:
    _write_upper_bounds(learner, state)
    write_epsilon_greedy_probabilities(learner, learner.action_probabilities, state, 0.0)


@kernel
def select_ucb_action(learner: Learner, state: int) -> int:
    _write_upper_bounds(learner, state)
    return best_action(learner, learner.action_probabilities, state)


@kernel
def _write_upper_bounds(learner: Learner, state: int) -> None:
    """Write Q + c·√(ln n(s) / n(s, a)), or ∞ for an untried action, to `action_probabilities`."""
    c, log_n = compute_exploration_rate(learner, state), math.log(learner.state_visits[state] + 1)
    q, visits, bounds = learner.q[state], learner.visits[state], learner.action_probabilities
    for action in range(learner.n_actions):
        n = visits[action]
        bounds[action] = select_branchless(n == 0, np.inf, q[action] + math.sqrt(c**2 * log_n / n))


@kernel
def compute_fixed_policy_probabilities(learner: Learner, state: int) -> None:
    """Write `learner.behaviour[state]`, normalized over the legal actions."""
    if learner.checks_bounds:
        check_state(learner, state)
    total = 0.0
    for action in range(learner.n_actions):
        learner.action_probabilities[action] = (
            learner.behaviour[state, action] * learner.legal[state, action]
        )
        total += learner.action_probabilities[action]
    for action in range(learner.n_actions):
        learner.action_probabilities[action] /= total


@kernel
def sample_action_from_probabilities(learner: Learner, state: int) -> int:
    """Sample by inverting the cumulative distribution, without branches."""
    learner.compute_action_probabilities(state)
    remainder = random_chance(learner)
    selected = sample_index_at_least(learner, learner.action_probabilities, state, -np.inf, 0)
    for action in range(learner.n_actions):
        selected = select_branchless(
            (remainder >= 0) & (learner.action_probabilities[action] > 0), action, selected
        )
        remainder -= learner.action_probabilities[action]
    return selected


@kernel
def compute_expected_q_value(learner: Learner, state: int) -> float:
    """Return Σ π(a|state)·Q(state, a)."""
    if learner.checks_bounds:
        check_state(learner, state)
    learner.compute_action_probabilities(state)
    total = 0.0
    for action in range(learner.n_actions):
        total += learner.action_probabilities[action] * learner.q[state, action]
    return total


@kernel
def write_epsilon_greedy_probabilities(
    learner: Learner, values: FloatArray, state: int, epsilon: float
) -> None:
    """Give each of the m legal actions ε/m, and divide 1 − ε among those that maximize `values`."""
    max_value = compute_masked_max(learner, values, state)
    uniform_part = epsilon / count_at_least(learner, values, state, -np.inf)
    greedy_part = (1 - epsilon) / (
        count_at_least(learner, values, state, max_value) if learner.random_ties else 1
    )
    for action in range(learner.n_actions):
        is_greedy = learner.legal[state, action] and not values[action] < max_value
        learner.action_probabilities[action] = (
            uniform_part + greedy_part
            if is_greedy
            else (uniform_part if learner.legal[state, action] else 0.0)
        )
        if is_greedy and not learner.random_ties:
            greedy_part = 0.0


def _create_policy_kernels(
    compute_action_probabilities: object,
    select_action: object = sample_action_from_probabilities,
    policy_value: object = compute_expected_q_value,
) -> dict[str, object]:
    return {
        "compute_action_probabilities": compute_action_probabilities,
        "select_action": select_action,
        "policy_value": policy_value,
    }


KERNELS_BY_EXPLORATION_SETTING = {
    "epsilon": _create_policy_kernels(
        compute_epsilon_greedy_probabilities,
        select_epsilon_greedy_action,
        compute_epsilon_greedy_value,
    ),
    "temperature": _create_policy_kernels(compute_softmax_probabilities),
    "ucb": _create_policy_kernels(compute_ucb_probabilities, select_ucb_action),
}
FIXED_POLICY_KERNELS = _create_policy_kernels(compute_fixed_policy_probabilities)
