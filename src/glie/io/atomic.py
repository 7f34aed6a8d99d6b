"""Atomic file writes, which replace an existing file only on request."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from glie.io.access import PathLike, check_not_input
from glie.io.temporary import create_temporary_directory
from glie.utils.errors import GlieError


def check_writable(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise the error that `write_atomically` would raise for `path`, before any long work."""
    file = Path(path)
    if file.is_dir():
        raise GlieError(f"{file} is a directory. Name a file.")
    if not file.parent.is_dir():
        raise GlieError(f"cannot write {file}: the directory {file.parent} does not exist.")
    check_not_input(file)
    if file.exists() and not overwrite:
        raise _build_exists_error(file)
    if file.exists() and not file.is_file():
        raise GlieError(f"{file} is not a regular file. Choose another name.")


@contextlib.contextmanager
def write_atomically(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    The path is in a private directory, in which the block may create other files too.
    """
    file = Path(path)
    try:
        check_writable(file, overwrite=overwrite)
        target = file.resolve()  # replace the target of a symbolic link, not the link
        with create_temporary_directory(target.parent) as directory:
            temporary_path = directory / target.name
            yield temporary_path
            with temporary_path.open("rb+") as stream:
                os.fsync(stream.fileno())
            if overwrite:
                _copy_permissions(target, temporary_path)
            else:
                target.touch(exist_ok=False)  # another process may have created it since the check
            temporary_path.replace(target)
    except FileExistsError:
        raise _build_exists_error(file) from None
    except OSError as error:
        raise GlieError(f"cannot write {file}: {_describe_os_error(error)}.") from error


@contextlib.contextmanager
def convert_polars_errors() -> Iterator[None]:
    """Convert a failure of polars' Parquet writer to an `OSError` for `write_atomically`."""
    from polars.exceptions import ComputeError

    try:
        yield
    except ComputeError as error:
        raise OSError(str(error)) from error


def _describe_os_error(error: OSError) -> str:
    """Return the system's message. polars includes the errno only in its message text."""
    if match := re.search(r"\(os error (\d+)\)", str(error)):
        return os.strerror(int(match[1]))
    return error.strerror or str(error)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, owner and mode of `source`, if it exists, as far as the system permits."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            status = source.stat()
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with contextlib.suppress(OSError):  # FAT and some network file systems have no modes
        shutil.copymode(source, destination)


def _build_exists_error(file: Path) -> GlieError:
    return GlieError(
        f"{file} already exists. Choose another name, or replace it with --overwrite "
        "(overwrite=True in Python)."
    )
