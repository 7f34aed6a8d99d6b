"""The positions of a world's states on a map, and the other data that a renderer needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glie.utils.array_types import FloatArray, Int32Array

DIRECTIONS = {
    "up": (-1, 0),
    "down": (1, 0),
    "left": (0, -1),
    "right": (0, 1),
    "up-left": (-1, -1),
    "up-right": (-1, 1),
    "down-left": (1, -1),
    "down-right": (1, 1),
    "stay": (0, 0),
}


class CellType(IntEnum):
    """The category of a cell, which determines how it is drawn."""

    FLOOR = 0
    WALL = 1
    START = 2
    GOAL = 3
    HAZARD = 4


class Teleport(NamedTuple):
    """Every action in the cell `source` leads to the cell `target`, with `reward`."""

    source: tuple[int, int]
    target: tuple[int, int]
    reward: float


@dataclass(frozen=True, eq=False)
class GridLayout:
    """The map of a grid world. Every cell except a wall is a state, indexed in row-major order.

    Attributes:
        symbols: (rows, columns), the character of each cell.
        kinds: (rows, columns), the `CellType` of each cell.
        directions: The (row, column) displacement that each action intends.
        rewards: The reward of entering a cell, for the symbols that override the step reward.
        wind: (rows, columns, 2), the (row, column) displacement on leaving each cell, or None.
        teleports: The cells in which every action leads to a fixed cell.
        state_cells: `cells`, if the states are not in row-major order: after the walls have moved
            during a run. It may include walls, as states that are never entered.
        state_indices: (rows, columns), the state of each cell, or −1 for a wall.
        cells: (states, 2), the row and column of each state.
    """

    symbols: NDArray[np.str_]
    kinds: NDArray[np.int8]
    directions: tuple[tuple[int, int], ...]
    rewards: Mapping[str, float] = field(default_factory=dict)
    wind: Int32Array | None = None
    teleports: tuple[Teleport, ...] = ()
    state_cells: Int32Array | None = None
    state_indices: Int32Array = field(init=False)
    cells: Int32Array = field(init=False)

    def __post_init__(self) -> None:
        is_state = self.kinds != CellType.WALL
        state_indices = np.full(self.shape, -1, np.int32)
        cells = np.argwhere(is_state) if self.state_cells is None else self.state_cells
        state_indices[cells[:, 0], cells[:, 1]] = np.arange(len(cells), dtype=np.int32)
        state_indices[~is_state] = -1
        object.__setattr__(self, "state_indices", state_indices)
        object.__setattr__(self, "cells", cells.astype(np.int32, order="C"))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return self.kinds.shape[0], self.kinds.shape[1]

    @property
    def text(self) -> str:
        """The map as text, with one line per row."""
        return "\n".join(map("".join, self.symbols.tolist()))

    def format_state_label(self, state: int) -> str:
        """Format the position of a state.

        Args:
            state: A state index.

        Returns:
            The label "row,column".
        """
        row, column = self.cells[state].tolist()
        return f"{row},{column}"

    def to_grid(self, values: ArrayLike) -> FloatArray:
        """Arrange per-state values on the map.

        Args:
            values: A (states, ...) array.

        Returns:
            A (rows, columns, ...) array, with NaN on walls.
        """
        grid_values: FloatArray = np.asarray(values, np.float64)[self.state_indices]
        grid_values[self.state_indices < 0] = np.nan
        return grid_values
