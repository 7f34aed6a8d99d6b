"""Load an object from a user's Python file, which is executed only when named as "file.py:name"."""

import contextlib
import hashlib
import importlib.util
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from glie.io.access import register_input
from glie.io.text import read_bytes
from glie.utils.errors import GlieError, create_unknown_name_error

MAX_SOURCE_BYTES = 50_000_000


def is_python_reference(source: str) -> bool:
    """Return whether `source` names a Python file, with or without an object in it.

    >>> is_python_reference("shop.py:world"), is_python_reference("C:/maps/maze.txt")
    (True, False)
    """
    return source.lower().endswith(".py") or source.rpartition(":")[0].lower().endswith(".py")


def load_object(source: str) -> Any:
    """Execute the file in "problem.py:name" as a module, and return its attribute `name`.

    The module's output is redirected to standard error. It can import files in its directory.
    """
    path, _, name = source.rpartition(":")
    if not path.lower().endswith(".py") or not name.isidentifier():
        file = source if source.lower().endswith(".py") else path or "problem.py"
        raise GlieError(f'specify which object in the Python file to use, as in "{file}:world".')
    module = _execute_module(path)
    if not hasattr(module, name):
        public_names = [
            key
            for key, value in vars(module).items()
            if not key.startswith("_") and not isinstance(value, ModuleType)
        ]
        hint = 'Code under if __name__ == "__main__" is not executed.'
        raise GlieError(f"{path}: {create_unknown_name_error('name', name, public_names, hint)}")
    return getattr(module, name)


def call_user_function[T](
    function: Callable[..., T], source: str, options: Mapping[str, object]
) -> T:
    """Call the result of `load_object(source)`, reporting any exception at its source line."""
    for value in options.values():  # the function may open such a file without glie's readers
        if isinstance(value, str | os.PathLike) and os.path.isfile(value):
            register_input(value)
    try:
        return function(**options)
    except Exception as error:
        path = source.rpartition(":")[0]
        raise _build_source_error(error, path, Path(path).resolve()) from error


def _execute_module(path: str) -> ModuleType:
    source_code, file = read_bytes(path, MAX_SOURCE_BYTES), Path(path).resolve()
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # last, so that a random.py there shadows nothing
    # Numba looks up a function's module by name. An edit changes the name, which forces a reload.
    name = f"_glie_problem_{hashlib.sha256(bytes(file) + source_code).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file.with_suffix(".py"))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    linecache.checkcache(str(file))
    try:
        # The loader's exec_module caches bytecode, and would miss an edit within the same second.
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(source_code, file, "exec"), vars(module))
    except BaseException as error:
        del sys.modules[name]
        if isinstance(error, Exception | SystemExit):
            raise _build_source_error(error, path, file) from error
        raise
    return module


def _build_source_error(error: BaseException, path: str, resolved_path: Path) -> GlieError:
    """Describe `error` at the innermost traceback frame in the user's file."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == str(resolved_path)
    ]
    line, code = (frames[-1].lineno, frames[-1].line) if frames else (None, None)
    message = str(error) if isinstance(error, GlieError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and not frames:
        line, code, message = error.lineno, error.text, f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        message = 'the file exits on import. Move the call under if __name__ == "__main__":'
    location = f"{path}, line {line}" if line else path
    return GlieError(f"{location}: {message}" + (f"\n    {code.strip()[:200]}" if code else ""))
