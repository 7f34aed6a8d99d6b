"""Decorators for functions that compiled code can call."""

from collections.abc import Callable
from types import FunctionType
from typing import Protocol

from numba.extending import register_jitable

# No function is called through a C pointer, and the wrapper would add about 14% to compile time.
NUMBA_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = {**NUMBA_OPTIONS, "forceinline": True, "_nrt": False}


class Kernel[**P, R](Protocol):
    """A function that compiled code can call. As a class attribute, it does not bind `self`."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


def kernel[**P, R](function: Callable[P, R]) -> Kernel[P, R]:
    """Mark a function as a kernel, which Numba compiles and inlines into the training loop.

    A kernel may use numbers, tuples, loops, `math`, indexing and other kernels. It cannot allocate
    arrays or lists, which excludes `row * 2` and `row.max()`. Division by zero gives an infinity
    or NaN. Global variables are read when a run or an agent is created.

    A kernel on a `Rule` receives the `Learner`, which the manual calls `me`, instead of `self`.
    Every index in a user-defined kernel is bounds-checked, and one out of range stops the run with
    a `GlieError`. A negative index counts from the end, as in Python, but glie's own kernels reject
    a negative state or action.

    Args:
        function: A function in the subset of Python that Numba's nopython mode supports.

    Returns:
        `function` itself, which is compiled on first use.
    """
    function.__dict__["is_kernel"] = True
    if is_user_kernel(function):
        register_user_kernel(function)
    else:
        register_jitable(**_KERNEL_OPTIONS)(function)
    return function


def is_user_kernel(value: object) -> bool:
    """Return whether `value` is a kernel that is defined outside glie."""
    is_kernel = isinstance(value, FunctionType) and hasattr(value, "is_kernel")
    return is_kernel and not str(value.__module__).startswith("glie.")


def register_user_kernel(function: Callable[..., object]) -> None:
    """Register `function` as a kernel whose array accesses are bounds-checked."""
    register_jitable(**_KERNEL_OPTIONS, boundscheck=True)(function)


def register_simulator_function(function: Callable[..., object]) -> None:
    """Register a user-defined function that may allocate, and raises errors as Python does."""
    options = {"boundscheck": True, "_nrt": True, "error_model": "python"}
    register_jitable(**_KERNEL_OPTIONS | options)(function)


def register_sampling_method(function: Callable[..., object], *, inline: bool) -> None:
    """Register a method of a simulator's `rng`, which may allocate."""
    register_jitable(**_KERNEL_OPTIONS | {"forceinline": inline, "_nrt": True})(function)
