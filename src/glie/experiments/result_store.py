"""The scores of a sweep's completed blocks, which are all that a checkpoint holds."""

import numpy as np

from glie.experiments.metrics import Scores
from glie.experiments.plan import SeedBlock, SweepPlan
from glie.utils.array_types import BoolArray, NamedArrays
from glie.utils.memory import check_memory

_BYTES_PER_SEED = 60


class ResultStore:
    """Holds (settings, seeds) arrays. Only the winners have entries for the held-out seeds.

    Attributes:
        completed: Which entries are filled in.
        optimal_values: (settings,) NaN where there is none.
    """

    def __init__(self, plan: SweepPlan) -> None:
        shape = len(plan.settings), len(plan.seeds)
        description = f"the results of {shape[0]:,} settings × {plan.n_seeds:,} seeds"
        check_memory(_BYTES_PER_SEED * shape[0] * shape[1], description, "Use fewer of either")
        self.completed = np.zeros(shape, np.bool_)
        self.optimal_values = np.full(shape[0], np.nan)
        self._columns: Scores = {}
        self._has_column: dict[str, BoolArray] = {}

    def has_block(self, block: SeedBlock) -> bool:
        return bool(self.completed[block.setting_index, block.start : block.stop].all())

    def store_block(self, block: SeedBlock, scores: Scores, optimal_value: float | None) -> None:
        index, seeds = block.setting_index, slice(block.start, block.stop)
        for name, values in scores.items():
            if name not in self._columns:
                self._has_column[name] = np.zeros(len(self.completed), np.bool_)
                self._columns[name] = np.zeros(self.completed.shape, values.dtype)
            self._columns[name][index, seeds], self._has_column[name][index] = values, True
        self.optimal_values[index] = np.nan if optimal_value is None else optimal_value
        self.completed[index, seeds] = True  # last, so that Ctrl-C never leaves a partial block

    def get_scores(self, setting_index: int, seeds: slice) -> Scores:
        """Return a setting's columns, which depend on whether its world has a model."""
        return {
            name: column[setting_index, seeds]
            for name, column in self._columns.items()
            if self._has_column[name][setting_index]
        }

    def get_state(self) -> NamedArrays:
        arrays: NamedArrays = {"done": self.completed, "optimal": self.optimal_values}
        for name, column in self._columns.items():
            arrays |= {f"column.{name}": column, f"has.{name}": self._has_column[name]}
        return arrays

    def set_state(self, arrays: NamedArrays) -> bool:
        """Load a copy of `arrays` and return True, if their keys, shapes and types are valid."""
        names = [key.removeprefix("column.") for key in arrays if key.startswith("column.")]
        shape = self.completed.shape
        expected = {"done": (shape, "b"), "optimal": (shape[:1], "f")}
        for name in names:
            expected |= {f"column.{name}": (shape, "bif"), f"has.{name}": (shape[:1], "b")}
        if expected.keys() != arrays.keys() or not all(
            arrays[key].shape == expected_shape and arrays[key].dtype.kind in dtype_kinds
            for key, (expected_shape, dtype_kinds) in expected.items()
        ):
            return False
        self.completed, self.optimal_values = arrays["done"].copy(), arrays["optimal"].copy()
        self._columns = {name: arrays[f"column.{name}"].copy() for name in names}
        self._has_column = {name: arrays[f"has.{name}"].copy() for name in names}
        return True
