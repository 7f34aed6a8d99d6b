"""Validation of learning state loaded from a file, whose indices compiled code does not check."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glie.utils.array_types import IntArray
from glie.utils.errors import GlieError
from glie.utils.validation import MAX_COUNT


class CorruptFileError(GlieError):
    """A saved file is inconsistent. The caller adds the file's name and the fix to the message."""


def check_integrity(condition: object, problem: str) -> None:
    """Raise `CorruptFileError(problem)` unless every element of `condition` is true."""
    if not np.asarray(condition).all():
        raise CorruptFileError(problem)


class StateValidator:
    """Validates the saved arrays of all seeds, whose shapes and dtypes are already checked.

    `saved["visits"]` has the seed as its first axis, and `saved["queue.pair"]` is a field of a
    table. A resizable list is the concatenation of each seed's rows.

    Attributes:
        validated_names: The names whose range has been checked.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays = arrays
        self.validated_names: set[str] = set()

    def __getitem__(self, name: str) -> NDArray[Any]:
        table, _, field = name.partition(".")
        return self.arrays[table][field] if field else self.arrays[table]

    def within(self, name: str, low: int, end: ArrayLike) -> None:
        """Check that each element of `name` is in [low, end). `end` may be an array."""
        values = self[name]
        check_integrity((values >= low) & (values < end), f'"{name}" is out of range')
        self.validated_names.add(name)

    def check_counts(self, *names: str) -> None:
        """Check that each element is a count from 0 to `MAX_COUNT`, the domain of a schedule."""
        for name in names:
            self.within(name, 0, MAX_COUNT + 1)

    def check_consistency(self, condition: ArrayLike, name: str) -> None:
        """Check `condition`, an invariant that relates `name` to the other arrays."""
        check_integrity(condition, f'"{name}" does not agree with the other arrays')

    def get_row_indices(self, name: str) -> IntArray:
        """Return the index of each row of the list `name` within its own seed's rows."""
        lengths = self[f"n_{name}"]
        starts: IntArray = np.repeat(lengths.cumsum() - lengths, lengths)
        return np.arange(len(starts)) - starts

    def check_state_action_indices(self) -> None:
        """Check that every `state`, `next_state` and `action` field is an index into Q, or -1."""
        _, n_states, n_actions = self["q"].shape
        for name, table in self.arrays.items():
            for field, end in ("state", n_states), ("next_state", n_states), ("action", n_actions):
                if field in (table.dtype.names or ()):
                    self.within(f"{name}.{field}", -1, end)
