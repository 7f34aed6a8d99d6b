"""Absorbing states with reward 0, which is how MDP toolboxes encode termination."""

import numpy as np

from glie.utils.array_types import BoolArray, FloatArray, Int32Array, IntArray

type OutcomeArrays = tuple[IntArray, Int32Array, FloatArray, FloatArray, BoolArray]
"""Offsets, next states, probabilities, rewards and termination flags, as in `Outcomes`."""


def terminate_absorbing_states[T: OutcomeArrays](
    outcomes: T, n_actions: int, start: FloatArray | None
) -> T:
    """Return `outcomes` with each absorbing state made terminal. No state's value changes.

    An absorbing state with `start` probability above 0 keeps its actions, which all terminate.
    If every start state is absorbing, there is no episode to delimit, and nothing changes.
    """
    absorbing = _find_absorbing_states(outcomes, n_actions)
    if not absorbing.any():
        return outcomes
    offsets, next_state, probability, reward, terminated = outcomes
    outcome_counts = np.diff(offsets[::n_actions])
    if absorbing[outcome_counts > 0 if start is None else start > 0].all():
        return outcomes
    retained_states = ~absorbing if start is None else ~absorbing | (start > 0)
    retained = retained_states.repeat(outcome_counts)
    pair_sizes = np.diff(offsets) * retained_states.repeat(n_actions)
    arrays = (
        np.concatenate([offsets[:1], pair_sizes.cumsum()]),
        next_state[retained],
        probability[retained],
        reward[retained],
        (terminated | absorbing[next_state])[retained],
    )
    return tuple.__new__(type(outcomes), arrays)  # constructs a plain tuple or a named tuple


def _find_absorbing_states(outcomes: OutcomeArrays, n_actions: int) -> BoolArray:
    """Mask the states whose outcomes are all self-loops with reward 0 and do not all terminate."""
    offsets, next_state, _, reward, terminated = outcomes
    first, end = offsets[:-1:n_actions], offsets[n_actions::n_actions]
    # The first and last outcomes exclude most states, so a large model is not scanned in full.
    candidates = np.flatnonzero(end > first)
    candidates = candidates[next_state[first[candidates]] == candidates]
    candidates = candidates[next_state[end[candidates] - 1] == candidates]
    counts = end[candidates] - first[candidates]
    rows = np.arange(counts.sum()) + (end[candidates] - counts.cumsum()).repeat(counts)
    states = candidates.repeat(counts)
    absorbing = np.zeros(len(first), np.bool_)
    absorbing[states[~terminated[rows]]] = True
    absorbing[states[(next_state[rows] != states) | (reward[rows] != 0)]] = False
    return absorbing
