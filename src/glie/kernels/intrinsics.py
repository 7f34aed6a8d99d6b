"""Machine instructions that Numba does not expose.

Each function is the reference definition of an operation. Compiled code does not call it: a backend
lowers the call to native instructions. Integers are signed 64-bit words.
"""

import math

import numpy as np
from numpy.typing import NDArray


def wrapping_add(a: int, b: int) -> int:
    """Return a + b modulo 2⁶⁴. Numba's `+` may assume that no overflow occurs."""
    return _to_signed(int(a) + int(b))


def multiply_low(a: int, b: int) -> int:
    """Return the low 64 bits of a × b."""
    return _to_signed(int(a) * int(b))


def multiply_high(a: int, b: int) -> int:
    """Return the high 64 bits of the unsigned product a × b."""
    return _to_signed(_to_unsigned(a) * _to_unsigned(b) >> 64)


def shift_right_logical(bits: int, shift: int) -> int:
    """Return `bits >> shift`, filled with zeros. `shift` must be from 0 to 63."""
    return _to_signed(_to_unsigned(bits) >> int(shift))


def count_ones(bits: int) -> int:
    """Return the number of set bits."""
    return _to_unsigned(bits).bit_count()


def find_lowest_set_bit(bits: int) -> int:
    """Return the index of the lowest set bit, or 64 if `bits` is 0."""
    return count_ones(~int(bits) & (int(bits) - 1))


def find_highest_set_bit(bits: int) -> int:
    """Return the index of the highest set bit. `bits` must not be 0."""
    return _to_unsigned(bits).bit_length() - 1


def assume_nonnegative(value: int | np.int64) -> int:
    """Return `value`, which must not be negative, so that indexing by it skips wraparound."""
    return int(value)


def select_branchless[T](condition: bool, if_true: T, if_false: T) -> T:
    """Return one of two values without a branch, for a `condition` that is unpredictable."""
    return if_true if condition else if_false


def expect_false(condition: bool) -> bool:
    """Return `condition`, and mark the branch that it guards as unlikely."""
    return condition


def fused_multiply_add(a: float, b: float, c: float) -> float:
    """Return a × b + c with a single rounding, which is identical on every processor."""
    return math.fma(a, b, c)


def prefetch(array: NDArray[np.generic], flat_index: int) -> None:
    """Start loading an element of `array` into the cache. An index out of range is harmless."""


def _to_unsigned(value: int) -> int:
    return int(value) % 2**64


def _to_signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63
