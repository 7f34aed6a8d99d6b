"""Parses a text map, and the legend that defines its symbols."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from glie.utils.array_types import Int32Array
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.utils.validation import check_float
from glie.worlds.grid.layout import CellType


@dataclass(frozen=True)
class CellSpec:
    """The definition of a symbol.

    Attributes:
        cell_type: How the cell is drawn, and whether it is a wall or a start.
        reward: The reward of entering it, or None for the step reward.
        terminates: Whether entering it terminates the episode.
        restarts: Whether entering it returns the agent to a start, as the cliff does.
    """

    cell_type: CellType
    reward: float | None = None
    terminates: bool = False
    restarts: bool = False


DEFAULT_CELL_SPECS = {
    "floor": CellSpec(CellType.FLOOR),
    "wall": CellSpec(CellType.WALL),
    "start": CellSpec(CellType.START),
    "goal": CellSpec(CellType.GOAL, 1.0, terminates=True),
    "hazard": CellSpec(CellType.HAZARD, -1.0, terminates=True),
}
DEFAULT_LEGEND = {
    "S": "start",
    ".": "floor",
    "F": "floor",
    "#": "wall",
    "G": "goal",
    "X": "hazard",
    "H": "hazard",
}
LEGEND_KEYS = ("kind", "reward", "ends", "restart")
COUNT_BLOCK_SIZE = 1 << 16

type LegendEntry = str | float | Mapping[str, object] | None
"""The name of a cell kind, a reward, or a mapping with any of `LEGEND_KEYS`."""


class TextMap:
    """The symbols of a map and their definitions.

    The arrays are built on first use, so that a caller can check `counts` against the memory limit.

    Attributes:
        cell_specs: The `CellSpec` of each symbol on the map.
        counts: The number of cells with each symbol.
    """

    def __init__(
        self,
        text: str | Iterable[str],
        legend: Mapping[str, LegendEntry],
        floor_symbols: Collection[str],
        name: str,
    ) -> None:
        """Parse `text`. The `floor_symbols` are floor unless they have another definition."""
        self._name = name
        self._lines = _split_lines(text)
        self._rows = self._parse_rows()
        self.counts = _count_symbols("".join(self._rows))
        self.cell_specs = self._resolve_symbols(_parse_legend(legend), floor_symbols)

    @cached_property
    def symbols(self) -> NDArray[np.str_]:
        """(rows, columns) characters."""
        return np.array(self._rows).view("U1").reshape(len(self._rows), -1)

    @cached_property
    def symbol_indices(self) -> Int32Array:
        """(rows, columns), each cell's index in `cell_specs`."""
        codes = list(map(ord, self.cell_specs))
        return np.searchsorted(codes, self.symbols.view(np.uint32)).astype(np.int32)

    @cached_property
    def cell_types(self) -> NDArray[np.int8]:
        """(rows, columns), each cell's `CellType`."""
        cell_types = [cell.cell_type for cell in self.cell_specs.values()]
        return np.array(cell_types, np.int8)[self.symbol_indices]

    def count_cells(self, predicate: Callable[[CellSpec], bool]) -> int:
        """Count the cells whose `CellSpec` satisfies `predicate`."""
        return sum(
            self.counts[symbol] for symbol, cell in self.cell_specs.items() if predicate(cell)
        )

    def create_cell_error(self, row: int, column: int, problem: str) -> GlieError:
        """Return an error at a cell, with the line and column that a text editor shows."""
        line = self._lines[self._first_line + row]
        if self._is_space_separated:
            column = [match.start() for match in re.finditer(r"\S", line)][column]
        else:
            column += len(line) - len(line.lstrip())
        return GlieError(
            f"{self._name}, line {self._first_line + row + 1}, column {column + 1}: {problem}"
        )

    def _parse_rows(self) -> list[str]:
        """Return the rows of symbols without whitespace, after checking that they are aligned."""
        if not (nonblank := [i for i, line in enumerate(self._lines) if line.strip()]):
            raise GlieError(f"{self._name}: the map is empty. Give one such as S..G")
        self._first_line = nonblank[0]
        rows = [line.strip() for line in self._lines[nonblank[0] : nonblank[-1] + 1]]
        self._is_space_separated = not any(re.search(r"\S\S", row) for row in rows)
        if self._is_space_separated:
            rows = ["".join(row.split()) for row in rows]
        for i, row in enumerate(rows):
            if len(row.split(maxsplit=1)) > 1 and (blank := re.search(r"\s", row)):
                raise self.create_cell_error(
                    i, blank.start(), "a blank is not a cell. Write . for floor."
                )
            if len(row) != len(rows[0]):
                raise GlieError(
                    f"{self._name}, line {self._first_line + i + 1}: the map is ragged. This row "
                    f"has {len(row)} cells and the first has {len(rows[0])}; make them equal."
                )
        return rows

    def _resolve_symbols(
        self, legend: dict[str, CellSpec], floor_symbols: Collection[str]
    ) -> dict[str, CellSpec]:
        """Return the definition of each symbol on the map, in code point order."""
        specs, problems = {}, {}
        for symbol in sorted(self.counts):
            other_case, default_name = symbol.swapcase(), DEFAULT_LEGEND.get(symbol.upper())
            if symbol in legend:
                specs[symbol] = legend[symbol]
            # If the legend defines "g" and the map also contains "G", then "G" remains a goal.
            elif other_case in legend and not (
                symbol in DEFAULT_LEGEND and other_case in self.counts
            ):
                specs[symbol] = legend[other_case]
            elif symbol in floor_symbols and symbol not in DEFAULT_LEGEND:
                specs[symbol] = DEFAULT_CELL_SPECS["floor"]
            elif symbol in "Ff" and "." in self.counts:
                problems[symbol] = (
                    f'"{symbol}" is ambiguous in a map that also has ".": it could be floor or a '
                    "finish. Write . for floor and G for a goal, or define it in a legend."
                )
            elif default_name:
                specs[symbol] = DEFAULT_CELL_SPECS[default_name]
            else:
                quoted = f'"{symbol}"' if symbol.isprintable() else f"U+{ord(symbol):04X}"
                problems[symbol] = (
                    f"unknown symbol {quoted}. Use S (start), . (floor), # (wall), G (goal), "
                    "X or H (hazard), or define it in a legend."
                )
        if problems:
            if len(self._lines) == 1 and os.path.isfile(self._lines[0]):
                raise _build_path_error(self._lines[0])
            cells = "".join(self._rows)
            first_index = min(map(cells.index, problems))
            row, column = divmod(first_index, len(self._rows[0]))
            raise self.create_cell_error(row, column, problems[cells[first_index]])
        return specs


def _count_symbols(cells: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for first in range(0, len(cells), COUNT_BLOCK_SIZE):
        block = cells[first : first + COUNT_BLOCK_SIZE].encode("utf-32-le", "surrogatepass")
        histogram = np.bincount(np.frombuffer(block, "<u4"))
        counts.update({chr(code): int(histogram[code]) for code in np.flatnonzero(histogram)})
    return counts


def _build_path_error(path: object) -> GlieError:
    return GlieError(f'"{path}" is a path, not the text of a map. Read it with glie.make(path).')


def _split_lines(text: str | Iterable[str]) -> list[str]:
    if isinstance(text, os.PathLike):
        raise _build_path_error(text)
    try:
        text = text if isinstance(text, str) else "\n".join(text)
    except TypeError:
        raise GlieError("a map must be text, or a list of rows of text.") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _parse_legend(legend: Mapping[str, LegendEntry]) -> dict[str, CellSpec]:
    if not isinstance(legend, Mapping):
        raise GlieError('legend must map symbols to definitions, as in {"G": {"reward": 10}}.')
    specs = {}
    for symbol, entry in legend.items():
        if not isinstance(symbol, str) or len(symbol) != 1 or symbol.isspace():
            raise GlieError(f"legend: a symbol must be one visible character, not {symbol!r}.")
        try:
            specs[symbol] = _parse_legend_entry(entry, DEFAULT_LEGEND.get(symbol.upper(), "floor"))
        except GlieError as error:
            raise GlieError(f'legend, symbol "{symbol}": {error}') from None
    return specs


def _parse_legend_entry(entry: LegendEntry, default_type_name: str) -> CellSpec:
    if not isinstance(entry, Mapping):
        entry = {"kind" if isinstance(entry, str) else "reward": entry}
    for key, value in entry.items():
        if key not in LEGEND_KEYS:
            raise create_unknown_name_error("key", key, LEGEND_KEYS)
        if key in ("ends", "restart") and not isinstance(value, bool):
            raise GlieError(f"{key} must be true or false, not {value!r}.")
    type_name = entry.get("kind", default_type_name)
    if not isinstance(type_name, str) or type_name not in DEFAULT_CELL_SPECS:
        raise create_unknown_name_error("kind", type_name, DEFAULT_CELL_SPECS)
    default, restarts = DEFAULT_CELL_SPECS[type_name], bool(entry.get("restart"))
    terminates = bool(entry.get("ends", default.terminates and not restarts))
    cell_type, reward = default.cell_type, entry.get("reward", default.reward)
    reward = None if reward is None else check_float("reward", reward)
    if terminates and restarts:
        raise GlieError("a cell cannot both end the episode and restart. Choose one.")
    if (terminates or restarts) and cell_type in (CellType.START, CellType.WALL):
        raise GlieError(f"a {type_name} cannot end the episode or restart. Give it another kind.")
    if (terminates or restarts) and cell_type == CellType.FLOOR:
        cell_type = CellType.HAZARD if restarts or (reward or 0) < 0 else CellType.GOAL
    return CellSpec(cell_type, reward, terminates, restarts)
