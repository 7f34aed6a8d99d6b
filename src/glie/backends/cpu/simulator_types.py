"""Numba support for the values of a simulator: its `rng`, its states and its string actions."""

import numbers
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types, typing
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.extending import intrinsic, models, overload, register_model

from glie.backends.cpu.lowering.registration import (
    INT64,
    Intrinsic,
    UserTypingError,
    Values,
    implements,
)
from glie.kernels.decorators import register_sampling_method
from glie.kernels.distributions import Distributions
from glie.kernels.random import random_below, random_chance
from glie.kernels.structs import Struct, StructType
from glie.kernels.variates import get_rng

type _Implementation = Callable[..., object] | None
"""The result of an overload: the function to compile, or None if the types do not match."""
type _Overload = Callable[..., _Implementation]


def _overload_inline(function: Callable[..., object]) -> Callable[[_Overload], object]:
    """Return `numba.extending.overload(function)`, with inlining and bounds checks."""
    options = {"forceinline": True, "_nrt": True, "boundscheck": True}
    return overload(function, options, strict=False, prefer_literal=True)  # type: ignore[no-any-return]


def _sample_item(rng: Struct, items: object, p: object) -> Any:
    """Declare `Random.choice` for compiled code, in which `items` is dispatched on its type."""


@_overload_inline(_sample_item)
def _overload_sample_item(rng: StructType, items: types.Type, p: types.Type) -> _Implementation:
    if isinstance(items, types.Integer):
        return lambda rng, items, p: rng._sample_index(items, p)
    if isinstance(items, types.RangeType):  # Numba cannot index a range
        return lambda rng, items, p: items.start + items.step * rng._sample_index(len(items), p)
    if isinstance(items, types.Tuple):  # a tuple of literals: Numba retries with non-literal types
        return None
    return lambda rng, items, p: items[rng._sample_index(len(items), p)]


def _register_rng_methods() -> dict[str, object]:
    methods = {
        name: method
        for name, method in vars(Distributions).items()
        if isinstance(method, FunctionType) and name not in Distributions.__abstractmethods__
    } | {"choice": lambda rng, items, p=None: _sample_item(rng, items, p)}
    for name, method in methods.items():
        register_sampling_method(method, inline=name not in ("gamma", "beta"))
    return methods | {"random": random_chance, "_sample_below": random_below}


RNG_STRUCT_TYPE = StructType("rng", np.dtype([("rng", np.int64)]), {}, {}, _register_rng_methods())
"""The compiled counterpart of `glie.Random`."""


@implements(get_rng)
def _define_get_rng(typing_context: typing.Context, struct: types.Type) -> Intrinsic:
    if not isinstance(struct, StructType):
        raise UserTypingError(f"the first argument of a random_* function must be me, not {struct}")
    offset = dict(struct.record_dtype.fields or {})["rng"][1]

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> ir.Value:
        return builder.gep(args[0], [INT64(offset)])

    return RNG_STRUCT_TYPE(struct), emit


def infer_state_type(states: Sequence[Any]) -> types.Type:
    """Return the Numba type that holds all of `states`: numbers, or tuples of one structure."""
    if all(isinstance(state, numbers.Integral | np.bool_) for state in states):
        return types.int64
    if all(isinstance(state, numbers.Real | np.bool_) for state in states):
        return types.float64
    if not all(isinstance(state, tuple) and len(state) == len(states[0]) > 0 for state in states):
        raise TypingError("the state is not a number, or a tuple of numbers with a fixed length")
    element_types = [infer_state_type(column) for column in zip(*states, strict=True)]
    return types.BaseTuple.from_types(element_types, type(states[0]))


def flatten_state(state: Any, state_type: types.Type) -> list[int]:
    """Return the memory representation of `state`: one 64-bit word per number."""
    if isinstance(state_type, types.BaseTuple):
        elements = zip(state, state_type, strict=True)
        return [word for element in elements for word in flatten_state(*element)]
    return [np.array(state, state_type.name).view(np.int64).item()]


def unflatten_state(words: list[int], state_type: types.Type) -> object:
    """Invert `flatten_state`, removing the state's words from the front of `words`."""
    if isinstance(state_type, types.BaseTuple):
        elements = [unflatten_state(words, element_type) for element_type in state_type]
        return tuple.__new__(getattr(state_type, "instance_class", tuple), elements)
    return np.int64(words.pop(0)).view(state_type.name).item()


def _is_lossless_cast(source: types.Type, target: types.Type) -> bool:
    if isinstance(target, types.BaseTuple):
        has_same_length = isinstance(source, types.BaseTuple) and len(source) == len(target)
        return has_same_length and all(map(_is_lossless_cast, source, target))
    is_integer = isinstance(source, types.Integer | types.Boolean | types.IntEnumMember)
    return is_integer or (target == types.float64 and isinstance(source, types.Float))


def _emit_cast(
    context: BaseContext,
    builder: ir.IRBuilder,
    value: ir.Value,
    source: types.Type,
    target: types.Type,
) -> ir.Value:
    if not isinstance(target, types.BaseTuple):
        return context.cast(builder, value, source, target)
    elements = zip(cgutils.unpack_tuple(builder, value), source, target, strict=True)
    return context.make_tuple(
        builder, target, [_emit_cast(context, builder, *element) for element in elements]
    )


@intrinsic  # type: ignore[untyped-decorator]
def cast_losslessly(
    typing_context: typing.Context, target_type: types.TypeRef, value: types.Type
) -> Intrinsic:
    """Return `value` as `target_type`. Compilation fails if the cast could truncate a float."""
    target = target_type.instance_type
    if not _is_lossless_cast(value, target):
        raise UserTypingError(
            f"a state may be {value} where {target} was expected; use int() for integer "
            "components, and 0.0 for hidden components that can be floats"
        )
    return target(target_type, value), lambda context, builder, _, args: _emit_cast(
        context, builder, args[1], value, target
    )


def _get_state_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    words: ir.Value,
    state_type: types.Type,
) -> ir.Value:
    data = context.make_array(array_type)(context, builder, words).data
    return builder.bitcast(data, context.get_data_type(state_type).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load_state(
    typing_context: typing.Context, state_type: types.TypeRef, words: types.Array
) -> Intrinsic:
    """Return the state of type `state_type` that the array `words` holds."""
    state = state_type.instance_type

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> ir.Value:
        pointer = _get_state_pointer(context, builder, words, args[1], state)
        return context.unpack_value(builder, state, pointer)

    return state(state_type, words), emit


@intrinsic  # type: ignore[untyped-decorator]
def store_state(typing_context: typing.Context, state: types.Type, words: types.Array) -> Intrinsic:
    """Write `state` to the array `words`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: Values) -> None:
        pointer = _get_state_pointer(context, builder, words, args[1], state)
        context.pack_value(builder, state, args[0], pointer)

    return types.none(state, words), emit


class StringEnumType(types.Type):  # type: ignore[misc]
    """One of `members`, stored as its index, so that `action == "left"` compares integers."""

    def __init__(self, members: tuple[str, ...]) -> None:
        self.members = members
        super().__init__(f"one of {members!r}")


register_model(StringEnumType)(
    lambda manager, enum_type: models.PrimitiveModel(manager, enum_type, INT64)
)


@intrinsic  # type: ignore[untyped-decorator]
def make_string_enum(
    typing_context: typing.Context, enum_type: types.TypeRef, index: types.Type
) -> Intrinsic:
    """Return the member of `enum_type` at `index`."""
    signature = enum_type.instance_type(enum_type, types.int64)
    return signature, lambda context, builder, _, args: args[1]


@intrinsic  # type: ignore[untyped-decorator]
def _get_member_index(typing_context: typing.Context, member: StringEnumType) -> Intrinsic:
    return types.int64(member), lambda context, builder, _, args: args[0]


@_overload_inline(operator.eq)
def _overload_equal(a: types.Type, b: types.Type) -> _Implementation:
    if not isinstance(a, StringEnumType):
        return (lambda a, b: b == a) if isinstance(b, StringEnumType) else None
    members = a.members
    if isinstance(b, types.StringLiteral):
        index = members.index(b.literal_value) if b.literal_value in members else -1
        return lambda a, b: _get_member_index(a) == index
    return (lambda a, b: members[_get_member_index(a)] == b) if b == types.unicode_type else None


@_overload_inline(operator.ne)
def _overload_not_equal(a: types.Type, b: types.Type) -> _Implementation:
    is_enum = isinstance(a, StringEnumType) or isinstance(b, StringEnumType)
    return (lambda a, b: not a == b) if is_enum else None  # noqa: SIM201


@_overload_inline(operator.getitem)
def _overload_getitem(mapping: types.Type, key: types.Type) -> _Implementation:
    """Compile `MOVES[action]` and `COSTS["fuel"]` for a dict that was cloned as a named tuple."""
    keys = getattr(getattr(mapping, "instance_class", None), "dict_keys", ())
    if isinstance(key, types.StringLiteral) and key.literal_value in keys:
        index = keys.index(key.literal_value)
        return lambda mapping, key: mapping[index]
    if isinstance(key, StringEnumType) and set(key.members) <= set(keys):
        indices = tuple(map(keys.index, key.members))
        return lambda mapping, key: mapping[indices[_get_member_index(key)]]
    return None
