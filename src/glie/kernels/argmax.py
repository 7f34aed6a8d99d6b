"""Branchless maximum and random argmax over a row of action values.

A row is read in blocks of up to 64 actions, and the actions whose value is at least a threshold are
returned as a bitmask. `learner` supplies `n_actions`, `masked` and `legal`. Illegal actions are
ignored. NaN counts as at least any threshold, so a sampled index is always in range.
"""

import numpy as np

from glie.kernels.bounds import check_row
from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import (
    assume_nonnegative,
    count_ones,
    find_lowest_set_bit,
    multiply_high,
    multiply_low,
    shift_right_logical,
    wrapping_add,
)
from glie.kernels.structs import Struct
from glie.utils.array_types import BoolArray, FloatArray

ACTIONS_PER_BLOCK = 64

# Element 8 * byte + rank is the index of the set bit of `byte` that has this rank, from 0.
_SET_BIT_INDICES = (
    np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), axis=1, kind="stable")
    .astype(np.uint8)
    .ravel()
)


@kernel
def compute_masked_max(learner: Struct, values: FloatArray, state: int) -> float:
    """Return the maximum of `values` over the legal actions of `state`."""
    if learner.checks_bounds:
        check_row(learner, values, state)
    maximum = compute_block_max(learner, values, learner.legal[state], 0)
    for start in range(ACTIONS_PER_BLOCK, learner.n_actions, ACTIONS_PER_BLOCK):
        maximum = max(
            maximum,
            compute_block_max(
                learner, values, learner.legal[state], min(start, len(values) - ACTIONS_PER_BLOCK)
            ),
        )
    return maximum


@kernel
def count_at_least(learner: Struct, values: FloatArray, state: int, threshold: float) -> int:
    """Return the number of legal actions of `state` whose value is at least `threshold`."""
    count = 0
    for start in range(0, learner.n_actions, ACTIONS_PER_BLOCK):
        count += count_ones(compute_bitmask_at_least(learner, values, state, threshold, start))
    return count


@kernel
def sample_index_at_least(
    learner: Struct, values: FloatArray, state: int, threshold: float, uniform_bits: int
) -> int:
    """Return a legal action of `state` whose value is at least `threshold`.

    The action is uniformly distributed if `uniform_bits` is 64 random bits, and the first if 0.
    """
    rank = multiply_high(uniform_bits, count_at_least(learner, values, state, threshold))
    start = 0
    bitmask = compute_bitmask_at_least(learner, values, state, threshold, start)
    while learner.n_actions > ACTIONS_PER_BLOCK and rank >= count_ones(bitmask):
        rank -= count_ones(bitmask)
        start += ACTIONS_PER_BLOCK
        bitmask = compute_bitmask_at_least(learner, values, state, threshold, start)
    if learner.n_actions <= 8:
        return int(np.int64(_SET_BIT_INDICES[assume_nonnegative(8 * bitmask + rank)]))
    # The loop is unnecessary if rank is 0, or if the set bits are contiguous from bit 0, as in
    # unmasked exploration. The product merges both tests into one branch, whose outcome does not
    # depend on whether this step explores.
    if multiply_low(rank, count_ones(bitmask & wrapping_add(bitmask, 1))):
        for _ in range(rank):
            bitmask &= bitmask - 1
        rank = 0
    return assume_nonnegative(start + find_lowest_set_bit(bitmask) + rank)


@kernel
def compute_bitmask_at_least(
    learner: Struct, values: FloatArray, state: int, threshold: float, start: int
) -> int:
    """Return a bitmask whose bit i is set if action `start + i` counts in `count_at_least`."""
    if learner.checks_bounds:
        check_row(learner, values, state)
    # The last block overlaps the previous one, so that it never reads past the row.
    block_start = min(start, max(learner.n_actions - ACTIONS_PER_BLOCK, 0))
    bitmask = compute_block_bitmask(learner, values, learner.legal[state], block_start, threshold)
    return shift_right_logical(bitmask, start - block_start)


def compute_block_max(learner: Struct, values: FloatArray, legal: BoolArray, start: int) -> float:
    """Return the maximum legal value in the block at `start`. It is unspecified if one is NaN.

    This is the reference definition, which a backend lowers to vector instructions.
    """
    actions = _list_block_actions(learner, legal, start)
    return float(values[actions].astype(np.float64).max(initial=-np.inf))


def compute_block_bitmask(
    learner: Struct, values: FloatArray, legal: BoolArray, start: int, threshold: float
) -> int:
    """Return the bitmask of the legal values in the block at `start` not below `threshold`.

    This is the reference definition, which a backend lowers to vector instructions.
    """
    actions = _list_block_actions(learner, legal, start)
    return wrapping_add(0, sum(1 << a - start for a in actions if not values[a] < threshold))


def _list_block_actions(learner: Struct, legal: BoolArray, start: int) -> list[int]:
    stop = start + min(learner.n_actions, ACTIONS_PER_BLOCK)
    return [action for action in range(start, stop) if not learner.masked or legal[action]]
