"""Random numbers from a 64-bit state, which any struct can hold as its field `rng`.

The generator is wyrand (Wang Yi, 2019): one addition and one wide multiplication per sample.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import (
    assume_nonnegative,
    multiply_high,
    multiply_low,
    shift_right_logical,
    wrapping_add,
)
from glie.kernels.structs import Struct
from glie.utils.array_types import IntArray
from glie.utils.errors import GlieError

_INCREMENT = 0x2D358DCCAA6C78A5
_XOR_MASK = 0x8BB84B93962EACC9 - 2**64


class RandomStream(IntEnum):
    """The independent streams of one seed. Sampling from one does not affect the others."""

    LEARNER = 0
    WORLD = 1
    EVALUATION = 2


def derive_rng_states(seeds: ArrayLike, stream: int) -> IntArray:
    """Return the initial state of each seed's `stream`, decorrelated by SplitMix64's mixer."""
    z = np.asarray(seeds, np.uint64).reshape(-1)
    for multiplier in (1, stream + 1):
        z = z + np.uint64(multiplier * 0x9E3779B97F4A7C15 % 2**64)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        z = z ^ (z >> np.uint64(31))
    return z.view(np.int64)


@kernel
def random_bits(struct: Struct) -> int:
    """Advance `struct.rng`, and return 64 random bits."""
    struct.rng = state = wrapping_add(struct.rng, _INCREMENT)
    return multiply_high(state, state ^ _XOR_MASK) ^ multiply_low(state, state ^ _XOR_MASK)


def advance_rng_state(state: int) -> tuple[int, int]:
    """Return the next state (signed) and 64 random bits (unsigned): a fast Python `random_bits`."""
    state = (state + _INCREMENT) % 2**64
    product = state * (state ^ _XOR_MASK % 2**64)
    return state - (state >> 63 << 64), (product >> 64) ^ (product % 2**64)


@kernel
def random_chance(learner: Struct) -> float:
    """Sample a uniform float from the seed's random stream. For use in a kernel.

    Use it instead of `numpy.random`, with which a run is not reproducible.

    Args:
        learner: The learner, which the manual calls `me`.

    Returns:
        A number in [0, 1).
    """
    return shift_right_logical(random_bits(learner), 11) * 2.0**-53


@kernel
def random_below(learner: Struct, n: int) -> int:
    """Sample a uniform integer from the seed's random stream. For use in a kernel.

    Args:
        learner: The learner, which the manual calls `me`.
        n: The exclusive upper bound.

    Returns:
        An integer from 0 to n − 1.

    Raises:
        GlieError: If `n` is below 1.
    """
    if learner.checks_bounds:  # noqa: SIM102 (only a separate test is removed at compile time)
        if n < 1:
            raise GlieError("a kernel of the rule called random_below(me, n) with n below 1.")
    return assume_nonnegative(multiply_high(random_bits(learner), n))
