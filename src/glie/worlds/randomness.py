"""Detects user code that draws random numbers, and isolates the global random generators."""

import contextlib
import gc
import pickle
import random
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

import numpy as np

from glie.utils.errors import GlieError

MAX_VISITED_OBJECTS = 10_000
MAX_REFERENCES_PER_OBJECT = 500
MIN_REPEATED_CALLS, MAX_REPEATED_CALLS, REPEAT_TIMEOUT_SECONDS = 8, 1_000, 0.02
# These packages never draw from a generator unless their caller does.
_OPAQUE_PACKAGES = ("glie", "gymnasium", "numba", "numpy", "random")

type Generator = random.Random | np.random.RandomState | np.random.BitGenerator
type GlobalRandomState = tuple[tuple[object, ...], Any]


class DeterminismCheck:
    """Rejects functions that draw random numbers while they are tabulated inside a `with` block.

    A single draw from a global generator, or from one that the functions refer to, changes its
    state. Other sources, such as a generator created in each call, need `compare_repeated_calls`.

    Args:
        functions: The user's functions. Other objects are ignored.
        name: The subject of the error message, such as "outcomes()".
        advice: The fix that the error message gives.
    """

    def __init__(self, functions: Iterable[object], name: str, advice: str) -> None:
        self._name, self._advice = name, advice
        user_functions = [f for f in functions if callable(f) and _get_package(f) != "glie"]
        self._generators = (
            [*get_global_generators(), *find_generators(user_functions)] if user_functions else []
        )
        self._initial_states = list(map(serialize_state, self._generators))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None or isinstance(error, GlieError):  # a draw may be the cause of the error
            self.check_generators()

    def check_generators(self) -> None:
        """Raise if the state of any generator has changed."""
        if list(map(serialize_state, self._generators)) != self._initial_states:
            raise self._build_error("draws random numbers") from None

    def compare_repeated_calls(self, call: Callable[[int], object], call_count: int) -> None:
        """Raise if `call(index)` is not repeatable, for a sample of `range(call_count)`."""
        if not self._generators:
            return
        deadline = time.perf_counter() + REPEAT_TIMEOUT_SECONDS
        for repeat in range(MAX_REPEATED_CALLS):
            if repeat >= MIN_REPEATED_CALLS and time.perf_counter() > deadline:
                break
            index = repeat * (2**61 - 1) % call_count  # a prime stride visits every index
            first, second = call(index), call(index)
            if first != second and _format_by_value(first) != _format_by_value(second):
                raise self._build_error("gives different results for the same arguments")

    def _build_error(self, cause: str) -> GlieError:
        return GlieError(
            f"{self._name} {cause}, so the model would contain one sample instead of the "
            f"distribution. {self._advice}"
        )


def get_global_generators() -> Sequence[Generator]:
    """Return the generators behind the functions of `random` and `np.random`."""
    return vars(random)["_inst"], vars(np.random.mtrand)["_rand"]


def get_global_random_state() -> GlobalRandomState:
    """Return the state of `random` and of `np.random`."""
    return random.getstate(), np.random.get_state(legacy=False)


def set_global_random_state(state: GlobalRandomState) -> None:
    """Restore a result of `get_global_random_state`."""
    random.setstate(state[0])
    np.random.set_state(state[1])


def seed_global_generators(seed: int) -> None:
    """Seed `random` and `np.random`."""
    for generator in get_global_generators():
        generator.seed(seed)  # type: ignore[union-attr]


@contextlib.contextmanager
def preserve_global_random_state() -> Iterator[None]:
    """Restore the state of `random` and `np.random` on exit."""
    state = get_global_random_state()
    try:
        yield
    finally:
        set_global_random_state(state)


def serialize_state(generator: Generator) -> bytes:
    """Return the state of `generator` in a form that can be compared."""
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.state)


def find_generators(roots: Iterable[object]) -> list[Generator]:
    """Search breadth first through the closures, globals and attributes that `roots` refer to."""
    generators: list[Generator] = []
    queue = deque(roots)
    visited = {id(root): root for root in queue}
    while queue:
        value: Any = queue.popleft()
        value_type = type(value)  # isinstance would evaluate the __class__ of a lazy proxy
        if issubclass(value_type, random.Random | np.random.RandomState | np.random.BitGenerator):
            if not issubclass(value_type, random.SystemRandom):  # which has no state
                generators.append(value)
        elif len(visited) < MAX_VISITED_OBJECTS:
            for reference in islice(_iter_references(value), MAX_REFERENCES_PER_OBJECT):
                if id(reference) not in visited and type(reference) not in (int, float, str):
                    visited[id(reference)] = reference
                    queue.append(reference)
    return generators


def _iter_references(value: Any) -> Iterator[object]:
    if issubclass(type(value), ModuleType) or type(value).__name__.startswith("cython_function"):
        return
    if type(value) is not FunctionType:
        if not (issubclass(type(value), type) and _get_package(value) in _OPAQUE_PACKAGES):
            yield from gc.get_referents(value)
        return
    yield from (value.__closure__, value.__defaults__, value.__kwdefaults__)
    if _get_package(value) in _OPAQUE_PACKAGES:
        return
    # Of the globals, and of the modules among them, only the names in the code are followed.
    names = _list_names(value.__code__)
    namespaces = [value.__globals__]
    for namespace in namespaces:
        for member in (namespace[name] for name in names if name in namespace):
            if not issubclass(type(member), ModuleType):
                yield member
            elif all(vars(member) is not queued for queued in namespaces):
                namespaces.append(vars(member))


def _list_names(code: CodeType) -> list[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _list_names(inner))]


def _get_package(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _format_by_value(result: object) -> str:
    """Return a `repr` that is equal for NaNs and for objects that differ only in identity."""
    return re.sub(r" at 0x\w+", "", repr(result))
