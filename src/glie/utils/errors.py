"""The exception that users see, and constructors for its common messages."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class GlieError(ValueError):
    """An invalid argument, input file or user-defined function.

    The message names the cause and the fix. It is a subclass of `ValueError`.
    """


def create_unknown_name_error(
    category: str, name: object, choices: Iterable[str], hint: str = ""
) -> GlieError:
    """Return the error for a `name` that is not in `choices`, suggesting the closest match."""
    choice_by_key = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(str(name).casefold(), choice_by_key, n=1, cutoff=0.6)
    if matches:
        suggestion = f'Did you mean "{choice_by_key[matches[0]]}"?'
    elif 0 < len(choice_by_key) <= 25:
        suggestion = f"Choose from {', '.join(choice_by_key.values())}."
    else:
        suggestion = ""
    return GlieError(" ".join(filter(None, [f'unknown {category} "{name}".', suggestion, hint])))


def import_optional_dependency(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise a `GlieError` that names the `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GlieError(
            f"this needs {module.partition('.')[0]}, which is not installed. "
            f'In the glie source directory, run: pip install ".[{extra}]" (the extra glie[{extra}])'
        ) from error
