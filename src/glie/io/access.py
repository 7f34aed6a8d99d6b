"""Prevent an output of a command from replacing one of its inputs or another output.

A scope is one command or one top-level call. Every reader calls `register_input`, and every writer
calls `check_not_input`. Outputs are declared before any input is read, so that a conflict is
refused at the read, before any long work. Outside a scope nothing is tracked.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from glie.utils.errors import GlieError

PathLike = str | os.PathLike[str]


@dataclass
class _Scope:
    """The resolved paths that a command or call uses.

    Attributes:
        inputs: The paths that have been read.
        outputs: For each declared output, the option that names it and the unresolved path.
        updating: The paths inside an `allow_update` block.
    """

    inputs: set[Path] = field(default_factory=set)
    outputs: dict[Path, tuple[str, PathLike]] = field(default_factory=dict)
    updating: list[Path] = field(default_factory=list)


_call_scope = ContextVar[_Scope | None]("file_scope", default=None)
_command_scopes: list[_Scope] = []  # not a ContextVar, which worker threads would not inherit


@contextlib.contextmanager
def track_command_files() -> Iterator[None]:
    """Open the scope of a command, shared by all threads of the process."""
    _command_scopes.append(_Scope())
    try:
        yield
    finally:
        _command_scopes.pop()


@contextlib.contextmanager
def track_call_files() -> Iterator[None]:
    """Open the scope of a library call. A nested call joins the enclosing scope."""
    token = _call_scope.set(_get_scope() or _Scope())
    try:
        yield
    finally:
        _call_scope.reset(token)


def declare_outputs(paths: Mapping[str, PathLike | None]) -> None:
    """Declare the files that the scope will write, by the option that names each."""
    outputs = {option: path for option, path in paths.items() if path is not None}
    for (option, path), (other_option, other_path) in itertools.combinations(outputs.items(), 2):
        if is_same_file(path, other_path):
            raise GlieError(
                f"{option} and {other_option} both name {path}. Give each its own file."
            )
    if scope := _get_scope():
        for option, path in outputs.items():
            check_not_input(path, option)
            scope.outputs[_resolve_path(path)] = option, path


def register_input(path: PathLike) -> None:
    """Record that the scope reads `path`: a file, or a directory with all of its files."""
    scope, source = _get_scope(), _resolve_path(path)
    if scope is None or any(is_same_file(source, other) for other in scope.updating.copy()):
        return
    for target, (option, output) in scope.outputs.copy().items():
        if _replaces_input(target, source):
            raise _build_conflict_error(option, output)
    scope.inputs.add(source)


def check_not_input(path: PathLike, option: str = "the output") -> None:
    """Raise a `GlieError` if the scope has read the output `path`."""
    scope, target = _get_scope(), _resolve_path(path)
    if scope and any(_replaces_input(target, source) for source in scope.inputs.copy()):
        raise _build_conflict_error(option, path)


@contextlib.contextmanager
def allow_update(path: PathLike | None) -> Iterator[None]:
    """Do not register `path` as an input within the block, which reads it only to update it."""
    if path is None or (scope := _get_scope()) is None:
        yield
        return
    scope.updating.append(target := _resolve_path(path))
    try:
        yield
    finally:
        scope.updating.remove(target)


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Return whether two paths, which need not exist, name one file through any links."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return _resolve_path(first) == _resolve_path(second)


def _get_scope() -> _Scope | None:
    return _command_scopes[-1] if _command_scopes else _call_scope.get()


def _resolve_path(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _replaces_input(target: Path, source: Path) -> bool:
    return os.path.isfile(target) and (
        target.is_relative_to(source) or is_same_file(target, source)
    )


def _build_conflict_error(option: str, path: PathLike) -> GlieError:
    return GlieError(f"{option} would replace {path}, which is an input. Choose another name.")
