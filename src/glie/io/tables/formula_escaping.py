"""Spreadsheet conventions: error values, and escaping text that would run as a formula."""

import re

ERROR_VALUE_PATTERN = r"^#(N/A|NAME\?|(REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC)!|GETTING_DATA)$"
"""Matches the result of a formula that failed."""

# Apostrophes are matched too, so that a label which starts with one reads back unchanged.
_FORMULA_PREFIX = r"'*[=+\-@\t\r]"
_NEEDS_ESCAPE = re.compile(rf"(?!-[0-9]+(\.[0-9]+)?\Z){_FORMULA_PREFIX}")

ESCAPED_FORMULA_PATTERN = rf"^'({_FORMULA_PREFIX})"
"""Matches an escaped cell. Replacing the match by its group unescapes it."""


def escape_formula(label: str) -> str:
    """Prefix `label` with an apostrophe if a spreadsheet would evaluate it as a formula.

    >>> [escape_formula(label) for label in ("=1+1", "-3", "left")]
    ["'=1+1", '-3', 'left']
    """
    return f"'{label}" if _NEEDS_ESCAPE.match(label) else label
