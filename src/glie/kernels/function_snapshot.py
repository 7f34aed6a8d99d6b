"""Clones of user-defined functions, bound to the current values of their globals.

Numba reads a global when it first compiles a function, and reuses that machine code for the rest of
the process. A digest of the original function could therefore describe other values than those in
the machine code. The globals of a clone never change, so its digest and its machine code agree.
"""

import sys
from collections.abc import Mapping
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from glie.kernels.decorators import is_user_kernel, register_user_kernel
from glie.kernels.fingerprint import compute_process_digest
from glie.utils.bytecode import get_cell_contents, iterate_instructions, list_names

_LIBRARIES = {"glie", "numba", "numpy", "scipy", "pandas", "polars", *sys.stdlib_module_names}
_snapshot_by_digest: dict[str, dict[str, object]] = {}


class FunctionCloner:
    """Clones user-defined functions and the values that they reference.

    Attributes:
        clones: The clone of each original function.
    """

    def __init__(self) -> None:
        self.clones: dict[FunctionType, FunctionType] = {}

    def clone(self, value: Any, attribute_names: tuple[str, ...] = ()) -> Any:
        """Return the clone of `value`. The clone of a module has only `attribute_names`."""
        if is_user_function(value):
            return self.clones.get(value) or self._clone_function(value)
        if isinstance(value, ModuleType) and _is_user_module(value.__name__):
            module = ModuleType(value.__name__)
            for name in (name for name in attribute_names if hasattr(value, name)):
                remaining_names = tuple(other for other in attribute_names if other != name)
                setattr(module, name, self.clone(getattr(value, name), remaining_names))
            return module
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.clone, value))
        return value.copy() if isinstance(value, np.ndarray) else value

    def add_name_suffix(self, digest: str) -> None:
        """Make the name of each clone unique, since machine code is linked by name."""
        for function in self.clones.values():
            function.__qualname__ += f"_{digest}"

    def _clone_function(self, function: FunctionType) -> FunctionType:
        code, original_cells = function.__code__, function.__closure__ or ()
        names = list_names(code)
        # Numba's disk cache imports the module that __name__ names, so it must be importable.
        namespace: dict[str, object] = {"__name__": __name__}
        cells = tuple(CellType() for _ in original_cells)
        clone = self.clones[function] = FunctionType(code, namespace, None, None, cells)
        clone.__defaults__ = function.__defaults__ and tuple(map(self.clone, function.__defaults__))
        clone.__kwdefaults__ = function.__kwdefaults__
        loaded_names = {
            instruction.argval
            for instruction in iterate_instructions(code)
            if instruction.opname == "LOAD_GLOBAL"
        }
        for name in sorted(loaded_names & function.__globals__.keys()):
            namespace[name] = self.clone(function.__globals__[name], names)
        for cell, original_cell in zip(cells, original_cells, strict=True):
            cell.cell_contents = self.clone(get_cell_contents(original_cell), names)
        return clone


class _KernelCloner(FunctionCloner):
    """Clones kernels and `numba.njit` functions.

    Attributes:
        is_complete: False if a function is compiled by other means, such as `numba.vectorize` or
            `numba.extending.overload`. Numba looks it up by identity, so it cannot be cloned.
    """

    is_complete = True

    def clone(self, value: Any, attribute_names: tuple[str, ...] = ()) -> Any:
        if numba.extending.is_jitted(value) and is_user_function(value.py_func):
            # Explicit signatures convert the arguments, so a clone without them would differ.
            if value._can_compile:
                return numba.jit(locals=value.locals, **value.targetoptions)(
                    super().clone(value.py_func)
                )
        elif is_user_kernel(value) or not is_user_function(getattr(value, "__wrapped__", value)):
            return super().clone(value, attribute_names)
        self.is_complete = False
        return value


def snapshot_kernels(kernels: Mapping[str, object]) -> Mapping[str, object]:
    """Return `kernels` with the user-defined ones cloned. Equal code and globals share clones."""
    cloner = _KernelCloner()
    snapshot = {name: cloner.clone(function) for name, function in kernels.items()}
    digest = compute_process_digest(snapshot)
    if digest not in _snapshot_by_digest:
        cloner.add_name_suffix(digest)
        for original, clone in cloner.clones.items():
            if is_user_kernel(original):
                register_user_kernel(clone)
            if not cloner.is_complete:
                clone.__dict__["is_opaque"] = True  # excludes it from the disk cache
        _snapshot_by_digest[digest] = snapshot
    return _snapshot_by_digest[digest]


def is_user_function(value: object) -> bool:
    """Return whether `value` is a Python function from outside glie and the known libraries."""
    return isinstance(value, FunctionType) and _is_user_module(value.__module__)


def _is_user_module(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES
