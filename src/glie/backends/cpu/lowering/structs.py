"""Typing and lowering of `StructType` and of the functions in `glie.kernels.structs`."""

from collections.abc import Mapping, Sequence

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, imputils, ir_utils, rewrites, types, typing
from numba.core import ir as numba_ir
from numba.core.base import BaseContext
from numba.core.typing import templates
from numba.extending import models, register_model

from glie.backends.cpu.lowering.registration import (
    INT64,
    Intrinsic,
    UserTypingError,
    Values,
    implements,
)
from glie.kernels.structs import StructType, append_row, get_struct, has_full_list
from glie.utils.errors import GlieError
from glie.utils.formatting import format_labels


class _BoundKernel(types.BoundFunction):  # type: ignore[misc]
    """The type of `struct.name` for a kernel, which receives the struct as its first argument."""

    def __init__(self, function: types.Function, this: StructType, name: str) -> None:
        self.function, self.this, self.typing_key = function, this, function.typing_key
        types.Type.__init__(self, f"{this}.{name}")

    @property
    def key(self) -> str:
        return str(self.name)

    def get_call_type(
        self, context: typing.Context, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> typing.Signature:
        return self.function.get_call_type(context, (self.this, *args), kws).as_method()

    def get_impl_key(self, signature: typing.Signature) -> object:
        return self.function.get_impl_key(signature.as_function())

    def get_call_signatures(self) -> object:
        return self.function.get_call_signatures()

    __reduce__ = StructType.__reduce__


register_model(StructType)(models.OpaqueModel)
register_model(_BoundKernel)(models.OpaqueModel)


@templates.infer_getattr
class _StructAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:
        if name in struct.kernels:
            return _BoundKernel(self.context.resolve_value_type(struct.kernels[name]), struct, name)
        if name in struct.constants:
            return numba.typeof(struct.constants[name])
        if name in struct.tables:
            return _get_table_type(struct, name)
        return _get_field_type(struct, name)


@rewrites.register_rewrite("before-inference")
class _FoldBooleanConstants(rewrites.Rewrite):  # type: ignore[misc]
    """Replaces reads of a struct argument's boolean constants by their values.

    Numba then prunes the dead branches before type inference, which shortens compilation.
    """

    def __init__(self, state: object) -> None:
        super().__init__(state)
        self.constants_by_argument = {
            index: argument_type.constants
            for index, argument_type in enumerate(getattr(state, "args", None) or ())
            if isinstance(argument_type, StructType)
        }

    def match(self, function: numba_ir.FunctionIR, block: numba_ir.Block, *_: object) -> bool:
        self.function, self.block, self.matches = function, block, []
        for assignment in block.find_insts(numba_ir.Assign) if self.constants_by_argument else ():
            if isinstance(assignment.value, numba_ir.Expr) and assignment.value.op == "getattr":
                owner = ir_utils.guard(ir_utils.get_definition, function, assignment.value.value)
                if isinstance(owner, numba_ir.Arg):
                    constants = self.constants_by_argument.get(owner.index, {})
                    if isinstance(value := constants.get(assignment.value.attr), bool):
                        self.matches.append((assignment, value))
        return bool(self.matches)

    def apply(self) -> numba_ir.Block:
        for assignment, value in self.matches:
            assignment.value = numba_ir.Const(value, assignment.loc)
        self.function._definitions = ir_utils.build_definitions(self.function.blocks)
        return self.block


def _get_field_type(struct: StructType, name: str) -> types.Type | None:
    is_field = name in (struct.record_dtype.names or ())
    return numba.from_dtype(struct.record_dtype[name]) if is_field else None


def _get_table_type(struct: StructType, name: str) -> types.Array:
    dtype, row_shape = struct.tables[name]
    return types.Array(numba.from_dtype(dtype), 1 + len(row_shape), "C")


def _get_field_pointer(
    context: BaseContext, builder: ir.IRBuilder, struct: StructType, pointer: ir.Value, name: str
) -> ir.Value:
    dtype, offset, *_ = dict(struct.record_dtype.fields or {})[name]
    pointer_type = context.get_data_type(numba.from_dtype(dtype)).as_pointer()
    return builder.bitcast(builder.gep(pointer, [INT64(offset)]), pointer_type)


@imputils.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _load_attribute(
    context: BaseContext, builder: ir.IRBuilder, struct: StructType, pointer: ir.Value, name: str
) -> ir.Value:
    if name in struct.constants:
        return context.get_constant(numba.typeof(struct.constants[name]), struct.constants[name])
    if name not in struct.tables:
        field_pointer = _get_field_pointer(context, builder, struct, pointer, name)
        return context.unpack_value(builder, _get_field_type(struct, name), field_pointer)
    dtype, row_shape = struct.tables[name]
    array = context.make_array(_get_table_type(struct, name))(context, builder)
    address = _load_attribute(context, builder, struct, pointer, f"{name}_address")
    length = _load_attribute(context, builder, struct, pointer, f"{name}_length")
    context.populate_array(
        array,
        data=builder.inttoptr(address, array.data.type),
        shape=[length, *map(INT64, row_shape)],
        strides=[INT64(stride) for stride in np.empty((1, *row_shape), dtype).strides],
        itemsize=INT64(dtype.itemsize),
        meminfo=None,
    )
    return array._getvalue()


@imputils.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _store_attribute(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: typing.Signature,
    args: Values,
    name: str,
) -> None:
    struct, value_type = signature.args
    if (field_type := _get_field_type(struct, name)) is None:
        raise numba.TypingError(f"{name} cannot be assigned: only scalars and table elements can")
    value = context.cast(builder, args[1], value_type, field_type)
    field_pointer = _get_field_pointer(context, builder, struct, args[0], name)
    context.pack_value(builder, field_type, value, field_pointer)


@implements(get_struct)
def _define_get_struct(
    typing_context: typing.Context,
    struct_type: types.TypeRef,
    buffer: types.Array,
    index: types.Type,
) -> Intrinsic:
    struct = struct_type.instance_type

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> ir.Value:
        data = context.make_array(buffer)(context, builder, args[1]).data
        offset = builder.mul(args[2], INT64(struct.record_dtype.itemsize))
        return builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])

    return struct(struct_type, buffer, types.int64), emit


@implements(append_row)
def _define_append_row(
    typing_context: typing.Context, learner: types.Type, name: types.Type
) -> Intrinsic:
    if not isinstance(learner, StructType):
        raise UserTypingError(f"the first argument of append_row must be me, not {learner}")
    list_names = learner.constants.get("list_names", ())
    if (list_name := getattr(name, "literal_value", None)) not in list_names:
        raise UserTypingError(
            "the name passed to append_row must be a string literal that names a "
            "Table(..., grows=True) in the rule's memory(), which has "
            + (format_labels(list_names, len(list_names)) or "none")
        )
    row_type = numba.from_dtype(learner.tables[str(list_name)][0])
    overflow_message = (
        f"a kernel of the rule used an index out of range: me.{list_name} has no free row. Call "
        f"append_row at most once a step, and keep me.n_{list_name} from 0 to len(me.{list_name})."
    )

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> ir.Value:
        count_pointer = _get_field_pointer(context, builder, learner, args[0], f"n_{list_name}")
        count = builder.load(count_pointer)
        if learner.constants["checks_bounds"]:
            capacity = _load_attribute(context, builder, learner, args[0], f"{list_name}_length")
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", count, capacity)):
                context.call_conv.return_user_exc(builder, GlieError, (overflow_message,))
        builder.store(builder.add(count, INT64(1)), count_pointer)
        address = _load_attribute(context, builder, learner, args[0], f"{list_name}_address")
        rows = builder.inttoptr(address, context.get_data_type(row_type).as_pointer())
        return context.unpack_value(builder, row_type, builder.gep(rows, [count]))

    return row_type(learner, name), emit


@implements(has_full_list)
def _define_has_full_list(typing_context: typing.Context, struct: StructType) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> ir.Value:
        is_full = cgutils.false_bit
        for name in struct.constants["list_names"]:
            count = _load_attribute(context, builder, struct, args[0], f"n_{name}")
            capacity = _load_attribute(context, builder, struct, args[0], f"{name}_length")
            is_full = builder.or_(is_full, builder.icmp_signed("==", count, capacity))
        return is_full

    return types.boolean(struct), emit
