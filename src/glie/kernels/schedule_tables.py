"""Schedules as piecewise cubic lookup tables, which compiled code evaluates.

`pow` and `exp` cost more than a whole learning step. A table has 1,024 pieces for each doubling of
the count, and is exact up to a count of 2,048 and within 1e-12 above. A table is data, so a new
schedule requires no compilation.
"""

from functools import lru_cache
from typing import Protocol

import numpy as np

from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import assume_nonnegative, find_highest_set_bit, fused_multiply_add
from glie.utils.array_types import FloatArray
from glie.utils.validation import MAX_COUNT

CLOCK_CONSTANT, CLOCK_VISIT, CLOCK_STEP, CLOCK_EPISODE, CLOCK_HORIZON = range(5)
_CLOCK_BY_NAME = {
    "visit": CLOCK_VISIT,
    "step": CLOCK_STEP,
    "episode": CLOCK_EPISODE,
    "horizon": CLOCK_HORIZON,
}

_PIECE_BITS = 10
_PIECES_PER_DOUBLING = 2**_PIECE_BITS
_INTERPOLATION_NODES = np.linspace(0, 1, 4)


class ScheduleLike(Protocol):
    """The part of `glie.Schedule` that a table is built from."""

    @property
    def clock(self) -> str | None: ...
    @property
    def bounds(self) -> tuple[float, float]: ...
    def curve(self, n: FloatArray, /) -> FloatArray: ...
    def __hash__(self) -> int: ...


def build_schedule_fields(
    name: str, rate: float | ScheduleLike, ceiling: float = 1.0
) -> dict[str, object]:
    """Return the struct settings, prefixed by `name`, that describe `rate` clipped to `ceiling`."""
    if isinstance(rate, int | float):
        clock, low, high, pieces = CLOCK_CONSTANT, rate, rate, np.zeros((1, 4))
    else:
        clock, (low, high), pieces = _CLOCK_BY_NAME[str(rate.clock)], rate.bounds, _fit_pieces(rate)
    return {
        f"{name}_clock": clock,
        # Testing a separate flag is faster than a fourth case of the clock.
        f"{name}_varies": clock != CLOCK_CONSTANT,
        f"{name}_low": float(low),
        f"{name}_high": float(min(high, ceiling)),
        f"{name}_pieces": pieces,
    }


@kernel
def evaluate_schedule(pieces: FloatArray, low: float, high: float, count: int) -> float:
    """Return the schedule's value at `count`, clipped to [low, high]. A count of 0 is read as 1."""
    # The piece covers 2**shift counts.
    shift = find_highest_set_bit(count | _PIECES_PER_DOUBLING) - _PIECE_BITS
    piece = assume_nonnegative(shift * _PIECES_PER_DOUBLING + (count >> shift))
    x = float(count & ((1 << shift) - 1))
    value = fused_multiply_add(x, pieces[piece, 3], pieces[piece, 2])
    value = fused_multiply_add(x, fused_multiply_add(x, value, pieces[piece, 1]), pieces[piece, 0])
    value = value if value > low else low
    return value if value < high else high


@lru_cache(maxsize=16)
def _fit_pieces(schedule: ScheduleLike) -> FloatArray:
    """Return the (pieces, 4) polynomial coefficients, in order of increasing degree."""
    piece = np.arange((MAX_COUNT.bit_length() - _PIECE_BITS + 1) * _PIECES_PER_DOUBLING)
    shift = np.maximum(piece // _PIECES_PER_DOUBLING - 1, 0)
    counts = np.ldexp(piece - shift * _PIECES_PER_DOUBLING + _INTERPOLATION_NODES[:, None], shift)
    values = schedule.curve(np.maximum(counts, 1))
    # Fitting the differences from the first node keeps that node's value exact.
    vandermonde = np.vander(_INTERPOLATION_NODES[1:], 4, increasing=True)[:, 1:]
    values[1:] = np.einsum("ij,jk->ik", np.linalg.inv(vandermonde), values[1:] - values[0])
    return np.ascontiguousarray(np.ldexp(values.T, -shift[:, None] * np.arange(4)))
