"""One exact step of ε-greedy policy improvement."""

import numpy as np
from numpy.typing import ArrayLike

from glie.solvers.bellman import compute_bellman_backup, find_best_actions
from glie.solvers.policy_evaluation import evaluate
from glie.utils.array_types import FloatArray
from glie.utils.policies import compute_epsilon_greedy_policy
from glie.utils.validation import check_float
from glie.worlds.mdp.model import MDP


def improve(
    mdp: MDP, policy: ArrayLike, *, epsilon: float, gamma: float | None = None
) -> FloatArray:
    """Return the ε-greedy improvement of an array `policy`. See `glie.improve`."""
    epsilon = check_float("epsilon", epsilon, 0, 1)
    evaluation = evaluate(mdp, policy, gamma=gamma)
    q, rounding_error = compute_bellman_backup(
        mdp, evaluation.v, evaluation.gamma, np.zeros(mdp.n_states)
    )
    q[np.isnan(q)] = -np.inf
    # Actions within the rounding error are tied. With γ = 1, a self-transition that won by rounding
    # alone would make the policy improper.
    is_best = find_best_actions(mdp, q, rounding_error, 2 * evaluation.v_error_bound)
    return compute_epsilon_greedy_policy(is_best.astype(np.float64), epsilon, mdp.legal)
