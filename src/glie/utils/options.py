"""Parsing of KEY=VALUE command-line options."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from glie.utils.errors import GlieError

_KEYWORD_VALUES = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """Return the number, boolean, None or container that `text` denotes, or else `text`.

    >>> [parse_value(text) for text in ("0.5", "1e6", "false", "[1, 2]", "8x8", "1/k", "0,1")]
    [0.5, 1000000.0, False, [1, 2], '8x8', '1/k', '0,1']
    """
    text = text.strip()
    if text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):  # fmt: skip
        return text
    return text if isinstance(value, tuple) and not text.startswith("(") else value


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """Return the parsed values by key, with hyphens in keys replaced by underscores.

    >>> parse_options(["map-name=8x8", "slip=0.2"])
    {'map_name': '8x8', 'slip': 0.2}
    """
    options = {}
    for pair in pairs:
        key, separator, value = pair.partition("=")
        if not (separator and key.strip()):
            raise GlieError(f'write an option as KEY=VALUE, not "{pair}".')
        options[key.strip().replace("-", "_")] = parse_value(value)
    return options


def split_options(text: str) -> list[str]:
    """Split `text` at each comma that precedes a `KEY=`.

    >>> split_options("n=3,initial_q=[1,2], alpha=0.9^k:floor=0.1")
    ['n=3', 'initial_q=[1,2]', ' alpha=0.9^k:floor=0.1']
    """
    return re.split(r",(?=\s*[A-Za-z_][\w-]*\s*=)", text) if text else []
