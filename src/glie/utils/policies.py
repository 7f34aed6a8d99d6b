"""Vectorized construction of policies from tables of action values."""

from functools import reduce

import numpy as np

from glie.utils.array_types import BoolArray, FloatArray


def compute_greedy_mask(q: FloatArray, legal: BoolArray | None = None) -> BoolArray:
    """Return a mask of the legal actions that maximize `q` along its last axis."""
    values = q if legal is None else np.where(legal, q, -np.inf)
    # If a row contains NaN, all its actions tie.
    is_greedy: BoolArray = ~(values < _reduce_actions(np.maximum, values))
    return is_greedy if legal is None else is_greedy & legal


def compute_uniform_policy(mask: BoolArray) -> FloatArray:
    """Return the uniform policy over the actions in `mask`. A row with no action is all 0."""
    policy = mask.astype(np.float64)
    policy /= np.maximum(_reduce_actions(np.add, policy), 1)
    return policy


def compute_epsilon_greedy_policy(
    q: FloatArray, epsilon: float, legal: BoolArray | None = None
) -> FloatArray:
    """Return the policy that gives ε/m to each of m legal actions, plus 1 − ε to the greedy.

    >>> compute_epsilon_greedy_policy(np.array([2.0, 1.0, 1.0]), 0.1, np.array([False, True, True]))
    array([0. , 0.5, 0.5])
    """
    greedy = compute_uniform_policy(compute_greedy_mask(q, legal))
    if epsilon == 0:
        return greedy
    uniform = 1 / q.shape[-1] if legal is None else compute_uniform_policy(legal)
    return (1 - epsilon) * greedy + epsilon * uniform


def _reduce_actions(operation: np.ufunc, values: FloatArray) -> FloatArray:
    # NumPy reduces a short last axis several times slower than it combines whole columns.
    if values.shape[-1] <= 8:
        return np.asarray(reduce(operation, np.moveaxis(values, -1, 0)))[..., None]
    return np.asarray(operation.reduce(values, axis=-1, keepdims=True))
