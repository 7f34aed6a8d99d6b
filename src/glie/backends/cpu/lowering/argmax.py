"""Lowers the block operations of `glie.kernels.argmax` to vector instructions."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from llvmlite import ir
from numba.core import types, typing
from numba.core.base import BaseContext
from numba.core.errors import TypingError

from glie.backends.cpu.lowering.registration import INT32, INT64, Intrinsic, Values, implements
from glie.kernels.argmax import ACTIONS_PER_BLOCK, compute_block_bitmask, compute_block_max
from glie.kernels.structs import StructType

_MAX_LANES = 4


@implements(compute_block_max)
def _define_block_max(
    typing_context: typing.Context,
    learner: StructType,
    values: types.Array,
    legal: types.Array,
    start: types.Type,
) -> Intrinsic:
    return types.float64(learner, values, legal, types.int64), _emit_block_max


@implements(compute_block_bitmask)
def _define_block_bitmask(
    typing_context: typing.Context,
    learner: StructType,
    values: types.Array,
    legal: types.Array,
    start: types.Type,
    threshold: types.Type,
) -> Intrinsic:
    return types.int64(learner, values, legal, types.int64, types.float64), _emit_block_bitmask


def _emit_block_max(
    context: BaseContext, builder: ir.IRBuilder, signature: typing.Signature, args: Values
) -> ir.Value:
    def emit_max(a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    vectors = [
        builder.select(is_legal, vector, vector.type(-np.inf))
        for _, vector, is_legal in _load_block(context, builder, signature, args)
    ]
    while len(vectors) > 1:  # a pairwise reduction has the shortest dependency chain
        vectors = [reduce(emit_max, vectors[i : i + 2]) for i in range(0, len(vectors), 2)]
    maxima, lane_count = vectors[0], vectors[0].type.count
    for distance in (2, 1):
        if distance < lane_count:
            swapped_lanes = [lane ^ distance for lane in range(lane_count)]
            maxima = emit_max(maxima, _shuffle_lanes(builder, maxima, swapped_lanes))
    return builder.extract_element(maxima, INT64(0))


def _emit_block_bitmask(
    context: BaseContext, builder: ir.IRBuilder, signature: typing.Signature, args: Values
) -> ir.Value:
    bitmask = INT64(0)
    for offset, vector, is_legal in _load_block(context, builder, signature, args):
        lane_count = vector.type.count
        thresholds = _shuffle_lanes(
            builder, builder.insert_element(vector, args[4], INT64(0)), [0] * lane_count
        )
        is_selected = builder.and_(builder.fcmp_unordered(">=", vector, thresholds), is_legal)
        bits = builder.zext(builder.bitcast(is_selected, ir.IntType(lane_count)), INT64)
        bitmask = builder.or_(bitmask, builder.shl(bits, INT64(offset)))
    return bitmask


def _load_block(
    context: BaseContext, builder: ir.IRBuilder, signature: typing.Signature, args: Values
) -> Iterator[tuple[int, ir.Value, ir.Value]]:
    """Yield (offset, float64 values, legality) vectors that cover a block. The last may overlap."""
    constants, row_type = signature.args[0].constants, signature.args[1]
    if row_type.ndim != 1:
        raise TypingError(f"a row of action values must have 1 dimension, not {row_type.ndim}")
    width = min(constants["n_actions"], ACTIONS_PER_BLOCK)
    lane_count = min(_MAX_LANES, 1 << width.bit_length() - 1)
    double_vector_type = ir.VectorType(ir.DoubleType(), lane_count)

    def load_vector(argument_index: int, offset: int, element_type: ir.Type) -> ir.Value:
        array_type, array = signature.args[argument_index], args[argument_index]
        data = context.make_array(array_type)(context, builder, array).data
        address = builder.gep(data, [builder.add(args[3], INT64(offset))])
        pointer_type = ir.VectorType(element_type, lane_count).as_pointer()
        return builder.load(builder.bitcast(address, pointer_type), align=1)

    for start in range(0, width, lane_count):
        offset = min(start, width - lane_count)
        is_legal = ir.VectorType(ir.IntType(1), lane_count)(1)
        if constants["masked"]:
            flags = load_vector(2, offset, ir.IntType(8))
            is_legal = builder.icmp_unsigned("!=", flags, flags.type(0))
        vector = load_vector(1, offset, context.get_data_type(row_type.dtype))
        if not isinstance(row_type.dtype, types.Float):
            convert = builder.sitofp if getattr(row_type.dtype, "signed", False) else builder.uitofp
            vector = convert(vector, double_vector_type)
        elif vector.type != double_vector_type:
            vector = builder.fpext(vector, double_vector_type)
        yield offset, vector, is_legal


def _shuffle_lanes(builder: ir.IRBuilder, vector: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(lanes))(lanes))
