"""Reduces the search for the best ε-soft policy to an MDP whose transitions do the exploration."""

import math
from fractions import Fraction

import numpy as np

from glie.utils.array_types import FloatArray, IntArray
from glie.utils.labels import Labels
from glie.utils.memory import check_memory
from glie.worlds.mdp.model import MDP, Outcomes


def split_discount(gamma: float) -> tuple[float, float]:
    """Return a half-step discount g and a termination probability d with g²·(1 − d) = `gamma`.

    √γ is rounded, and the values amplify that error by 1 / (1 − γ), so d compensates for it.
    """
    root = math.sqrt(gamma)
    if Fraction(root) ** 2 < gamma:
        root = math.nextafter(root, 1)
    return root, float(1 - Fraction(gamma) / Fraction(root) ** 2) if root else 0.0


def build_epsilon_soft_mdp(mdp: MDP, epsilon: float, termination_probability: float) -> MDP:
    """Return that MDP (Sutton and Barto, section 5.4), with two half steps to keep it sparse.

    The chance node 2S + s leads to state s, where the agent acts, or with probability ε to state
    S + s, whose only action is the uniform mixture of all legal ones. `split_discount` gives the
    discount of each half step, and the `termination_probability` of the chance node.
    """
    offsets, next_state, probability, reward, terminated = mdp.outcomes
    n, n_actions = mdp.legal.shape
    check_memory(60 * (len(reward) + mdp.legal.size), "the best ε-soft policy of this world")
    state_outcome_counts = np.diff(offsets[::n_actions])
    nonterminal_states = np.flatnonzero(~mdp.terminal)
    branch_probabilities = np.array([1 - epsilon, epsilon, termination_probability])
    branch_probabilities[:2] *= 1 - termination_probability
    branch_targets = (
        nonterminal_states[:, None] + n * np.flatnonzero(branch_probabilities)
    ).ravel()
    counts = np.zeros((3, n, n_actions), np.int64)
    counts[0] = np.diff(offsets).reshape(n, n_actions)
    counts[1, :, 0], counts[2, nonterminal_states, 0] = (
        state_outcome_counts,
        np.count_nonzero(branch_probabilities),
    )
    uniform_probability = probability / np.repeat(mdp.legal.sum(axis=1), state_outcome_counts)
    outcomes = Outcomes(
        np.concatenate(([0], counts.cumsum())),
        np.concatenate((next_state + 2 * n, next_state + 2 * n, branch_targets)).astype(np.int32),
        np.concatenate(
            (
                probability,
                uniform_probability,
                np.tile(branch_probabilities[branch_probabilities > 0], len(nonterminal_states)),
            )
        ),
        np.concatenate((reward, reward, np.zeros(len(branch_targets)))),
        np.concatenate((terminated, terminated, branch_targets >= 2 * n)),
    )
    return MDP(
        outcomes,
        np.concatenate((np.zeros(2 * n), mdp.start)),
        name=mdp.name,
        state_labels=Labels(3 * n, lambda s: mdp.state_labels[s % n]),
        action_labels=mdp.action_labels,
    )


def project_epsilon_soft_solution(
    v: FloatArray, policy: IntArray, epsilon: float
) -> tuple[FloatArray, IntArray]:
    """Map the values and actions of `build_epsilon_soft_mdp` to the original states."""
    v_greedy, v_uniform, _ = v.reshape(3, -1)
    mean = v_uniform if epsilon == 1 else (1 - epsilon) * v_greedy + epsilon * v_uniform
    return mean.copy(), policy[: len(mean)].copy()
