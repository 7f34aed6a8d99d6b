"""Predicates for the values that a strict JSON header can hold."""

import math
from collections.abc import Iterable

_MAX_NESTING_DEPTH = 16


def is_json_scalar(value: object) -> bool:
    """Return whether `value` is a finite number, a bool, a string or None."""
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)


def is_json_serializable(values: Iterable[object]) -> bool:
    """Return whether all `values` are built-in JSON scalars, or nested lists or tuples of them."""
    items = list(values)
    for _ in range(_MAX_NESTING_DEPTH):
        if not set(map(type, items)) <= {int, float, bool, str, type(None), list, tuple}:
            return False
        if not all(math.isfinite(item) for item in items if type(item) is float):
            return False
        items = [child for item in items if isinstance(item, list | tuple) for child in item]
    return not items
