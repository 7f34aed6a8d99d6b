"""Clones a simulator's functions, converting the values that they read to types Numba supports."""

import contextlib
import dataclasses
import numbers
import random
from collections import namedtuple
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from glie.kernels.function_snapshot import FunctionCloner
from glie.utils.bytecode import get_cell_contents, iterate_instructions

_GENERATOR_TYPES = (random.Random, np.random.RandomState, np.random.Generator)
_MAX_TUPLE_LENGTH = 32  # indexing a tuple compiles to a switch with one case per element


class SimulatorCloner(FunctionCloner):
    """Clones functions, with their lists, sets, dicts and dataclasses as tuples or arrays.

    Numba needs each helper function to be registered, and does not accept those containers as
    constants. Working on clones leaves the user's objects unmodified.

    Attributes:
        dict_keys: The keys of each cloned dict. A clone holds them only as a class attribute,
            which its digest does not cover.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dict_keys: list[tuple[str, ...]] = []

    def clone(self, value: Any, attribute_names: tuple[str, ...] = ()) -> Any:
        value = getattr(value, "py_func", value) if callable(value) else value
        if type(value) is dict and value and all(type(key) is str for key in value):
            self.dict_keys.append(tuple(value))
            dict_class: Any = namedtuple("Dict", [f"item{i}" for i in range(len(value))])  # type: ignore[misc]
            dict_class.dict_keys = tuple(value)  # type: ignore[attr-defined]
            return dict_class(*map(self.clone, value.values()))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            field_names = [field.name for field in dataclasses.fields(value)]
            record_class: Any = namedtuple(type(value).__name__, field_names, rename=True)  # type: ignore[misc]
            return record_class(*(self.clone(getattr(value, name)) for name in field_names))
        if type(value) in (set, frozenset):
            return tuple(value)
        if type(value) in (list, tuple):
            return freeze_constant(value)
        return super().clone(value, attribute_names)

    def find_unseeded_rng_calls(self) -> Iterator[str]:
        """Yield the name and location of each use of a generator that glie does not seed.

        The search is static, so it also finds calls that the checker's rollouts never execute.
        """
        for function in self.clones:
            code, value, dotted_name = function.__code__, None, ""
            cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
            for instruction in iterate_instructions(code):
                opname, name = instruction.opname, instruction.argval
                if opname == "LOAD_GLOBAL":
                    value, dotted_name = function.__globals__.get(name), name
                elif opname == "LOAD_DEREF" and name in cells:
                    value, dotted_name = get_cell_contents(cells[name]), name
                elif opname == "LOAD_ATTR" and isinstance(value, (ModuleType, *_GENERATOR_TYPES)):
                    value, dotted_name = getattr(value, name, None), f"{dotted_name}.{name}"
                else:
                    value = None
                if isinstance(getattr(value, "__self__", None), _GENERATOR_TYPES):
                    line = instruction.positions and instruction.positions.lineno
                    yield f"{dotted_name} ({Path(code.co_filename).name}, line {line})"


def freeze_constant(value: Any) -> Any:
    """Return an array as a copy, and a list as a tuple or an array with one numeric type."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) not in (list, tuple):
        return value
    is_long = len(value) > _MAX_TUPLE_LENGTH
    if value and all(isinstance(item, numbers.Real) for item in value):
        if (type(value) is list or is_long) and (array := np.array(value)).dtype != object:
            return array if is_long else tuple(array.tolist())
    elif value and (is_long or all(type(item) is list for item in value)):
        with contextlib.suppress(ValueError):  # raised for a ragged list
            if (array := np.array(value)).dtype.kind in "bif":
                return array
    return tuple(map(freeze_constant, value))
