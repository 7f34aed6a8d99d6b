"""Lowers `glie.kernels.intrinsics` to LLVM instructions."""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils, types, typing
from numba.core.base import BaseContext

from glie.backends.cpu.lowering.registration import INT32, INT64, Intrinsic, Values, implements
from glie.kernels import intrinsics

_INT128 = ir.IntType(128)
_UNARY, _BINARY = types.int64(types.int64), types.int64(types.int64, types.int64)


def _lower(
    declaration: Callable[..., object], signature: typing.Signature, emit: Callable[..., ir.Value]
) -> None:
    """Compile calls of `declaration` with a fixed `signature` as `emit(builder, *arguments)`."""
    intrinsic = signature, lambda context, builder, _, args: emit(builder, *args)
    # Numba binds the arguments to the definition's parameters, so it cannot take *args.
    definition_by_arity: dict[int, Callable[..., Intrinsic]] = {
        1: lambda typing_context, a: intrinsic,
        2: lambda typing_context, a, b: intrinsic,
        3: lambda typing_context, a, b, c: intrinsic,
    }
    implements(declaration)(definition_by_arity[len(signature.args)])


def _emit_multiply_high(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    product = builder.mul(builder.zext(a, _INT128), builder.zext(b, _INT128))
    return builder.trunc(builder.lshr(product, _INT128(64)), INT64)


def _emit_assume_nonnegative(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    builder.assume(builder.icmp_signed(">=", value, INT64(0)))
    return value


def _emit_expect_false(builder: ir.IRBuilder, condition: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(condition.type, [condition.type] * 2)
    expect = builder.module.declare_intrinsic("llvm.expect", [condition.type], function_type)
    return builder.call(expect, [condition, cgutils.false_bit])


_lower(intrinsics.wrapping_add, _BINARY, ir.IRBuilder.add)
_lower(intrinsics.multiply_low, _BINARY, ir.IRBuilder.mul)
_lower(intrinsics.multiply_high, _BINARY, _emit_multiply_high)
_lower(intrinsics.shift_right_logical, _BINARY, ir.IRBuilder.lshr)
_lower(intrinsics.count_ones, _UNARY, ir.IRBuilder.ctpop)
# The flag of cttz and ctlz is whether the result for 0 is undefined.
_lower(
    intrinsics.find_lowest_set_bit,
    _UNARY,
    lambda builder, bits: builder.cttz(bits, cgutils.false_bit),
)
_lower(
    intrinsics.find_highest_set_bit,
    _UNARY,
    lambda builder, bits: builder.sub(INT64(63), builder.ctlz(bits, cgutils.true_bit)),
)
_lower(intrinsics.assume_nonnegative, _UNARY, _emit_assume_nonnegative)
_lower(intrinsics.expect_false, types.boolean(types.boolean), _emit_expect_false)
_lower(intrinsics.fused_multiply_add, types.float64(*[types.float64] * 3), ir.IRBuilder.fma)


@implements(intrinsics.select_branchless)
def _define_select_branchless(
    typing_context: typing.Context, condition: types.Type, if_true: types.Type, if_false: types.Type
) -> Intrinsic:
    value_type = typing_context.unify_types(types.unliteral(if_true), types.unliteral(if_false))

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> ir.Value:
        select = builder.select(*args)
        select.set_metadata("unpredictable", builder.module.add_metadata([]))
        return select

    return value_type(types.boolean, value_type, value_type), emit


@implements(intrinsics.prefetch)
def _define_prefetch(
    typing_context: typing.Context, array: types.Array, flat_index: types.Type
) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, INT32(0), INT32(3), INT32(1)])  # read, all levels, data

    return types.none(array, types.int64), emit
