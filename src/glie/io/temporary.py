"""Temporary directories beside an output, and the removal of those that a killed process left.

A writer holds a lock on a file in its directory. The operating system releases the lock when the
process ends, so a directory whose lock can be acquired is abandoned.
"""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_NAME_PATTERN = f".glie-{'[0-9a-f]' * 12}-{'?' * 8}"


@contextlib.contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a private directory in `parent`, and remove it after the block."""
    remove_abandoned_directories(parent)
    while True:
        directory = parent / f".glie-{secrets.token_hex(6)}-{secrets.token_hex(4)}"
        directory.mkdir(0o700)
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            try:
                lock_file = stack.enter_context(_open_lock_file(directory))
                _acquire_lock(lock_file)
                os.stat(lock_file.name)
            except (FileNotFoundError, BlockingIOError):  # fmt: skip
                continue  # another process found the directory before it was locked
            except OSError:
                pass  # the file system has no locks, so no other process can acquire this one
            yield directory
            return


def remove_abandoned_directories(parent: Path) -> None:
    """Remove the temporary directories in `parent` that no running process uses."""
    for directory in parent.glob(_NAME_PATTERN):
        if directory.is_symlink():
            continue
        with contextlib.suppress(OSError):
            with _open_lock_file(directory) as lock_file:
                _acquire_lock(lock_file)
                shutil.rmtree(directory, ignore_errors=True)
            shutil.rmtree(directory)  # Windows and NFS keep a file while it is open


def _open_lock_file(directory: Path) -> BinaryIO:
    return (directory / f"{directory.name}.lock").open("ab")


def _acquire_lock(file: BinaryIO) -> None:
    """Lock `file` until it is closed, or raise `BlockingIOError` if it is already locked."""
    if sys.platform == "win32":
        import msvcrt

        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
