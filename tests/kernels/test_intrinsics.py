"""The native lowering of each intrinsic agrees with its reference definition."""

from itertools import product

import pytest

from glie.backends.cpu.compiler import compiled
from glie.kernels import intrinsics

WORDS = [0, 1, 2, 40, -1, -8, 2**32 + 5, 0x2D358DCCAA6C78A5, 2**63 - 1, -(2**63)]
FLOATS = [0.1, -1.0, 10.0, 1 / 3]


def create_caller(operation, arity):
    return {
        1: lambda a: operation(a),
        2: lambda a, b: operation(a, b),
        3: lambda a, b, c: operation(a, b, c),
    }[arity]


@pytest.mark.parametrize(
    ("operation", "domains"),
    [
        (intrinsics.wrapping_add, [WORDS, WORDS]),
        (intrinsics.multiply_low, [WORDS, WORDS]),
        (intrinsics.multiply_high, [WORDS, WORDS]),
        (intrinsics.shift_right_logical, [WORDS, [0, 11, 63]]),
        (intrinsics.count_ones, [WORDS]),
        (intrinsics.find_lowest_set_bit, [WORDS]),
        (intrinsics.find_highest_set_bit, [WORDS[1:]]),
        (intrinsics.assume_nonnegative, [[0, 7, 2**63 - 1]]),
        (intrinsics.expect_false, [[False, True]]),
        (intrinsics.select_branchless, [[False, True], FLOATS, FLOATS]),
        (intrinsics.fused_multiply_add, [FLOATS] * 3),
    ],
)
def test_compiled_result_equals_reference(operation, domains):
    call_compiled = compiled(create_caller(operation, len(domains)))
    for arguments in product(*domains):
        assert call_compiled(*arguments) == operation(*arguments), arguments
