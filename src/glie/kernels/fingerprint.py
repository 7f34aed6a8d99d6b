"""Digests of the code and constants that a compiled function depends on.

Numba's disk cache checks only the source file of the outermost function, so it goes stale when a
kernel in another file changes. A digest covers every function and constant that the code can reach,
and becomes part of the cache file's name.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum, EnumType
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType

import numba
import numpy as np

from glie.utils.bytecode import get_cell_contents, list_names

_SCALAR_TYPES = (NoneType, type(...), int, float, complex, str, bytes, slice, np.generic, np.dtype)
_LIBRARIES = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}


class FingerprintError(Exception):
    """The code references an object whose content cannot be hashed, so it must not be cached."""


def compute_fingerprint(*values: object) -> str:
    """Return a short digest of `values`, and of all the code and constants that they reference.

    Raises:
        FingerprintError: If they reference an opaque object.
    """
    return Hasher().compute_digest(values)


def compute_process_digest(*values: object) -> str:
    """Return a digest that identifies opaque objects by address, so is valid in this process."""
    return _ProcessHasher().compute_digest(values)


class Hasher:
    """Serializes a graph of values and functions as far as compiled code can depend on it.

    Saved runs hold digests made by a subclass, so the serialized form must not change.
    """

    def __init__(self) -> None:
        # Holding each value keeps its id from being reused during the traversal.
        self._visited: dict[int, tuple[int, object]] = {}

    def compute_digest(self, *values: object) -> str:
        digest = hashlib.sha256()
        for token in self.serialize(values):
            digest.update(token.encode(errors="surrogatepass") + b"\0")
        return digest.hexdigest()[:20]

    def is_library(self, module: str | None) -> bool:
        """Return whether the functions and classes of `module` are identified by name alone."""
        return (module or "").partition(".")[0] in _LIBRARIES

    def serialize(self, value: object) -> Iterator[str]:
        if isinstance(value, Enum):
            yield from self.serialize((value.name, type(value)))
        elif isinstance(value, _SCALAR_TYPES):
            yield repr(value)
        elif isinstance(value, CodeType):
            yield from self.serialize(
                (value.co_code, value.co_exceptiontable, value.co_names, value.co_consts)
            )
            yield repr(value.co_varnames[: value.co_argcount + value.co_kwonlyargcount])
        elif isinstance(value, tuple):
            yield f"tuple {len(value)}"
            for item in value if type(value) is tuple else (type(value), *value):
                yield from self.serialize(item)
        elif isinstance(value, set | frozenset):
            yield f"set {len(value)}"
            yield from sorted(type(self)().compute_digest(item) for item in value)
        elif id(value) in self._visited:
            yield f"reference {self._visited[id(value)][0]}"
        else:
            self._visited[id(value)] = len(self._visited), value
            yield from self._serialize_object(value)

    def _serialize_object(self, value: object) -> Iterator[str]:
        if isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape}"
            if value.dtype.hasobject:
                yield from self.serialize(value.tolist())
            else:
                yield hashlib.sha256(value.tobytes()).hexdigest()
        elif isinstance(value, list | dict):
            yield from self.serialize(tuple(value.items() if isinstance(value, dict) else value))
        elif isinstance(value, numba.types.Type):
            yield from self.serialize(getattr(value, "definition", value.name))
        elif isinstance(value, FunctionType) and not self.is_library(value.__module__):
            yield value.__qualname__
            if hasattr(value, "is_opaque"):
                yield from self.serialize_opaque(value)
            defaults = value.__defaults__, value.__kwdefaults__
            yield from self.serialize((value.__code__, defaults, self.list_references(value)))
        elif isinstance(value, type):
            yield value.__qualname__
            yield from self.serialize_class(value)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):  # njit or an intrinsic
            yield from self.serialize((wrapped, getattr(value, "targetoptions", None)))
        elif isinstance(value, FunctionType | BuiltinFunctionType | np.ufunc):
            yield f"{getattr(value, '__module__', None)} {value.__name__}"
        else:
            yield from self.serialize_instance(value)

    def serialize_class(self, cls: type) -> Iterator[str]:
        """Yield what compiled code can read: an enum's members, or a named tuple's fields."""
        if isinstance(cls, EnumType):
            members: dict[str, Enum] = dict(cls.__members__)
            yield from self.serialize({name: member.value for name, member in members.items()})
        elif hasattr(cls, "_fields"):
            yield from self.serialize((cls._fields, getattr(cls.__new__, "__defaults__", None)))
        elif hasattr(cls, "class_type") or not (  # a jitclass has class_type
            self.is_library(cls.__module__) or issubclass(cls, BaseException)
        ):
            yield from self.serialize_opaque(cls)

    def serialize_instance(self, instance: object) -> Iterator[str]:
        if self.is_library(type(instance).__module__) and callable(instance):
            yield getattr(instance, "__name__", type(instance).__name__)
        elif type(instance).__module__.startswith("llvmlite"):
            yield str(instance)
        else:
            yield from self.serialize_opaque(instance)

    def serialize_opaque(self, value: object) -> Iterator[str]:
        raise FingerprintError(getattr(value, "__qualname__", type(value).__name__))

    def list_references(self, function: FunctionType) -> list[object]:
        """Return the values that `function` reads from its closure, globals and named modules."""
        names = list_names(function.__code__)
        references = [get_cell_contents(cell) for cell in function.__closure__ or ()]
        references += [function.__globals__[name] for name in names if name in function.__globals__]
        modules: list[object] = []
        for item in references:  # extended during iteration, to follow dotted names such as a.b.c
            is_module = isinstance(item, ModuleType) and not self.is_library(item.__name__)
            if is_module and item not in modules:
                modules.append(item)
                references += [getattr(item, name) for name in names if hasattr(item, name)]
        return references


class _ProcessHasher(Hasher):
    def serialize_opaque(self, value: object) -> Iterator[str]:
        yield f"address {id(value)}"
