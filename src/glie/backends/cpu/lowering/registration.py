"""Binds a function that `glie.kernels` declares to its native implementation."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba.core import types
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.typing import Signature, templates

INT32, INT64 = ir.IntType(32), ir.IntType(64)

type Values = Sequence[ir.Value]
type Intrinsic = tuple[
    Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]
]
"""The signature of a call, and the function that generates its instructions."""
type Definition = Callable[..., Intrinsic]


class UserTypingError(TypingError):  # type: ignore[misc]
    """A typing error with a one-line message for users, which is reported instead of Numba's."""


def implements(declaration: Callable[..., object]) -> Callable[[Definition], Definition]:
    """Return a decorator like `numba.extending.intrinsic` that compiles calls of `declaration`.

    `numba.extending.overload` would compile a wrapper function for each signature instead.
    """

    def register(definition: Definition) -> Definition:
        template = templates.make_intrinsic_template(declaration, definition, declaration.__name__)
        templates.infer_global(declaration, types.Function(template))
        return definition

    return register
