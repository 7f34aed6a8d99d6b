"""Standard output, standard error and exit codes."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator

from glie.utils.errors import GlieError
from glie.utils.formatting import escape_control_characters

INTERRUPTED_EXIT_CODE = 130


def print_json(data: object) -> None:
    """Print strict JSON: no NaN or infinity, and only ASCII, which suits every encoding."""
    print(json.dumps(data, allow_nan=False, indent=2))


def redirect_stdout_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Return a context in which a user-defined world or rule prints to standard error."""
    return contextlib.redirect_stdout(sys.stderr)


@contextlib.contextmanager
def print_afterwards(print_result: Callable[[], None]) -> Iterator[None]:
    """Call `print_result` after a block that writes files, even if a write failed.

    Printing comes last because a closed pipe, as in `glie … | head`, ends the command.
    """
    try:
        with redirect_stdout_to_stderr():
            yield
    except GlieError:
        with contextlib.suppress(OSError, SystemExit):  # Rich exits on a closed pipe
            print_result()
        raise
    print_result()


def print_status(message: str) -> None:
    """Print a line on standard error. A closed pipe is ignored, so that it prevents no save."""
    with contextlib.suppress(OSError):
        print(escape_control_characters(message), file=sys.stderr)
