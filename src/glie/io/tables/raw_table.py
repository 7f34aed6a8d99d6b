"""A table as parsed from a file, before its columns are matched to roles."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from glie.io.tables.column_schema import ColumnSchema
from glie.utils.array_types import Int32Array
from glie.utils.errors import GlieError

MAX_HEADER_SEARCH_ROWS = 100
MAX_COLUMNS = 20_000
BYTES_PER_CELL = 32

# A corrupt file can make polars panic, and PanicException does not derive from Exception.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


@dataclass
class RawTable:
    """Headers and columns.

    Attributes:
        row_numbers: The number of each row as an editor or spreadsheet shows it.
        separator: The cell separator of a text file, or "" for other formats.
        notes: The assumptions made in reading.
        has_json_numbers: Whether text cells hold JSON numbers, in which a point is always decimal.
    """

    headers: list[str]
    columns: list[pl.Series]
    row_numbers: Int32Array
    separator: str = ""
    notes: list[str] = field(default_factory=list)
    has_json_numbers: bool = False

    @classmethod
    def from_frame(
        cls,
        headers: Sequence[str],
        frame: pl.DataFrame,
        first_row: int,
        separator: str = "",
        assumptions: Sequence[str] = (),
    ) -> RawTable:
        """Create a table whose rows are numbered consecutively from `first_row`."""
        row_numbers = np.arange(first_row, first_row + frame.height, dtype=np.int32)
        return cls(
            [header.strip() for header in headers],
            frame.get_columns(),
            row_numbers,
            separator,
            list(assumptions),
        )


def normalize_value(value: object) -> object:
    """Convert to built-in types, with tuples for sequences, so that equal states format equally.

    >>> normalize_value([np.int64(1), np.array([2.0, 0.5]), np.True_])
    (1, (2, 0.5), True)
    """
    if isinstance(value, np.floating):
        value = float(str(value))  # the shortest decimal, so that float32(0.1) is 0.1
    elif isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if isinstance(value, tuple | list | np.ndarray):
        return tuple(map(normalize_value, value))
    if isinstance(value, dict):
        return {key: normalize_value(value[key]) for key in sorted(value, key=str)}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def format_cell(value: object) -> str | None:
    """Format a cell, which may be a list or a record, independently of the order of its keys.

    >>> format_cell([0, 1]), format_cell({"y": 2, "x": [0, 1], "z": None})
    ('0,1', 'x=(0,1),y=2')
    """

    def format_item(item: object) -> str:
        return f"({format_cell(item)})" if isinstance(item, list | dict) else str(item)

    if isinstance(value, dict):
        return ",".join(
            f"{key}={format_item(value[key])}" for key in sorted(value) if value[key] is not None
        )
    if isinstance(value, list):
        return ",".join(map(format_item, value))
    if isinstance(value, tuple | np.ndarray):
        value = normalize_value(value)
    return None if value is None else str(value)


def find_header_row(rows: Sequence[Sequence[str]], schema: ColumnSchema, name: str) -> int:
    """Return the index of the first row that names the most required columns."""

    def score_row(index: int) -> tuple[int, int]:
        required_count = schema.count_required_columns(rows[index])
        cell_count = sum(bool(cell.strip()) for cell in rows[index])
        # If no column is recognised, the error message shows the first row with three cells.
        return required_count, min(cell_count, 2 if required_count else 3)

    if not any(cell.strip() for row in rows for cell in row):
        raise GlieError(
            f"{name} is empty, or has no header in its first {MAX_HEADER_SEARCH_ROWS} rows. "
            "A table needs a header followed by data rows."
        )
    index = max(range(len(rows)), key=score_row)
    if len(rows[index]) > MAX_COLUMNS:
        raise GlieError(f"{name} has {len(rows[index]):,} columns. The limit is {MAX_COLUMNS:,}.")
    return index
