"""The paths that command-line arguments refer to."""

import os
from pathlib import Path


def redact_path(argument: str) -> str:
    """Remove directory names, which may include the user name, from an argument.

    An absolute path, alone or as in "/home/me/problem.py:world", becomes relative to the working
    directory. If it lies outside that directory, only the file name remains.
    """
    parts = argument.split(":")
    prefixes = (":".join(parts[:count]) for count in range(len(parts), 0, -1))
    path = next(filter(os.path.exists, prefixes), None) if os.path.isabs(argument) else None
    if path is None or not (file := Path(os.path.abspath(path))).name:
        return argument
    working_directory = Path.cwd()
    is_inside = working_directory.name and file.is_relative_to(working_directory)
    redacted = str(file.relative_to(working_directory)) if is_inside else file.name
    return redacted + argument.removeprefix(path)
