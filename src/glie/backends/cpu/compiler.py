"""Compiles entry points: functions that Python calls, which release the GIL and are cached on disk.

All compilation goes through this module, so importing it registers the lowering of `glie.kernels`.
"""

import logging
import re
import threading
from collections.abc import Callable, Mapping
from functools import cache, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import cast

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from glie.backends.cpu.disk_cache import DiskCache
from glie.backends.cpu.lowering import argmax, intrinsics, registration, structs  # noqa: F401
from glie.backends.cpu.simulator_types import RNG_STRUCT_TYPE
from glie.kernels.decorators import NUMBA_OPTIONS
from glie.kernels.fingerprint import FingerprintError, compute_fingerprint

COMPILE_ERRORS = (NumbaError, UnsupportedBytecodeError)
_LIBRARY_DIRECTORIES = Path(numba.__file__).parent, Path(__file__).parents[2]
_logger = logging.getLogger("glie")


class CompiledFunction[**P, R]:
    """An entry point. It compiles on first use, when all the names that it reads are defined."""

    def __init__(self, function: Callable[P, R], options: Mapping[str, object]) -> None:
        self._function = cast(FunctionType, function)
        self._options = options
        self._dispatcher: Callable[P, R] | None = None
        self._lock = threading.Lock()
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._dispatcher or self.dispatcher)(*args, **kwargs)

    @property
    def dispatcher(self) -> Callable[P, R]:
        """Numba's dispatcher, for Python loops in which the overhead of `__call__` matters."""
        with self._lock:
            if self._dispatcher is None:
                self._dispatcher = _create_dispatcher(self._function, self._options)
            return self._dispatcher


def compiled[**P, R](function: Callable[P, R]) -> CompiledFunction[P, R]:
    """Make `function` an entry point. Compiled code cannot call it: share code as a `kernel`."""
    return CompiledFunction(function, {})


def compiled_with_options[**P, R](
    **options: object,
) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]:
    """Return `compiled` with further `options` for `numba.njit`, such as `fastmath`."""
    return lambda function: CompiledFunction(function, options)


def summarize_compile_error(error: Exception) -> str:
    """Return one line with the innermost cause of a Numba error, and its source location."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Failed in nopython mode pipeline")[2]
    locations = re.findall(r'File "([^"]+)", line (\d+)', text)
    user_locations = [
        (path, line)
        for path, line in locations
        if not any(map(Path(path).resolve().is_relative_to, _LIBRARY_DIRECTORIES))
    ]
    if user_error := re.search(rf"{registration.UserTypingError.__name__}: (.*)", text):
        reason, locations = user_error[1], user_locations
    elif call := re.search(r">>> (.*)", text):
        reason = f"there is no compiled form of {call[1]}"
    else:
        lines = (line.strip() for line in text.splitlines())
        reason = next((line for line in lines if line and not line.startswith("(step")), "unknown")
    reason = re.sub(r"struct_[0-9a-f]{20}", "me", reason).rstrip(".:")[
        : None if user_error else 200
    ]
    if re.match("NRT required|Only accept returning of array", reason):
        reason = "a kernel cannot make arrays or lists, even temporary ones; write a loop instead"
    if not locations:
        return f"{reason}."
    path, line = (user_locations or locations)[0]
    return f"{reason} ({Path(path).name}, line {line})."


@cache
def _compute_toolchain_digest() -> str:
    """Return a digest of the inputs to compilation that a function does not reference by name.

    Numba finds typing and lowering code through its registries, so this hashes the whole package.
    It also hashes the samplers, which `get_rng` reaches through its return type.
    """
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    versions = numba.__version__, np.__version__
    return compute_fingerprint(
        versions, numba.config.BOUNDSCHECK, NUMBA_OPTIONS, sources, RNG_STRUCT_TYPE
    )


def _create_dispatcher(
    function: FunctionType, options: Mapping[str, object]
) -> numba.core.dispatcher.Dispatcher:
    jit = numba.njit(**{"nogil": True, **NUMBA_OPTIONS, **options})
    try:
        digest = compute_fingerprint(_compute_toolchain_digest(), function, options)
    except FingerprintError as error:
        _logger.debug(
            "%s is not cached: it references %s, which has no digest", function.__name__, error
        )
        return jit(function)
    # The name determines the cache file and the machine code's symbol, so variants never collide.
    renamed = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    renamed.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = jit(renamed)
    try:
        dispatcher._cache = DiskCache(renamed)
    except (RuntimeError, OSError) as error:
        _logger.info("%s is not cached: no writable cache directory: %r", function.__name__, error)
    return dispatcher
