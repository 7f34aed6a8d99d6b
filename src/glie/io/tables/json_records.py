"""Read a table from JSON Lines or from a JSON array of objects."""

import codecs
import contextlib

import numpy as np
import polars as pl

from glie.io.tables.raw_table import BYTES_PER_CELL, POLARS_ERRORS, RawTable, format_cell
from glie.io.text import JsonValue, PathLike, parse_json, read_bytes, read_text
from glie.utils.errors import GlieError
from glie.utils.memory import check_memory


def read_json_records(path: PathLike, encoding: str | None) -> RawTable:
    """Return the records of a file. For JSON Lines, the row numbers are line numbers."""
    name = str(path)
    # polars parses UTF-8 itself, so a well-formed file needs no decoding.
    undecoded = b"" if encoding else read_bytes(path).removeprefix(codecs.BOM_UTF8)
    if table := _read_with_polars(undecoded, name):
        return table
    text, assumptions = read_text(path, encoding=encoding)
    if text[:1000].lstrip().startswith("[") and isinstance(array := parse_json(text, name), list):
        table = _build_table(dict(enumerate(array, 1)), name)
    elif (data := text.encode()) == undecoded or not (table := _read_with_polars(data, name)):
        lines = enumerate(data.splitlines(), 1)
        records = {row: parse_json(line.decode(), name, row) for row, line in lines if line.strip()}
        table = _build_table(records, name)
    table.notes = assumptions
    return table


def _read_with_polars(data: bytes, name: str) -> RawTable | None:
    """Parse JSON Lines, or return None if polars fails or its result may be inexact.

    polars names no line in its errors, and does not count blank lines.
    """
    codes = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(codes == ord("\n"))
    brackets = np.flatnonzero((codes == ord("[")) | (codes == ord("{")))
    max_depth = np.bincount(np.searchsorted(line_ends, brackets)).max(initial=0)
    if max_depth > 64 or not data[:1000].lstrip().startswith(b"{"):
        return None  # polars overflows its stack on deep nesting
    with contextlib.suppress(*POLARS_ERRORS):
        schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        check_memory(len(schema) * len(line_ends) * BYTES_PER_CELL, f"reading {name}")
        frame = pl.read_ndjson(data, schema=schema)
        # In a column with strings, polars turns a list into "[1, 2]", not into the label "1,2".
        is_exact = not any(map(_may_have_rounded_integer, frame)) and not any(
            column.str.contains(r"^[\[{]").any() for column in frame if column.dtype == pl.String
        )
        if is_exact and frame.height == len(line_ends) + (not data.endswith(b"\n")):
            return RawTable.from_frame(frame.columns, frame, first_row=1)
    return None


def _may_have_rounded_integer(column: pl.Series) -> bool:
    """Return whether polars may have merged distinct ids by converting them to floats.

    It converts integers that exceed 64 bits or share a column with a float.
    """
    if isinstance(column.dtype, pl.Struct):
        return any(map(_may_have_rounded_integer, column.struct.unnest()))
    if isinstance(column.dtype, pl.List):
        return _may_have_rounded_integer(column.explode(empty_as_null=False))
    if column.dtype == pl.String:  # in a column with strings, the rounded float is then formatted
        return column.str.contains(r"^-?[0-9]{19}|^-?[0-9.]+e\+?[0-9]{2,}$").any()
    return column.dtype.is_float() and (column.abs() >= 2**53).any()


def _build_table(record_by_row: dict[int, JsonValue], name: str) -> RawTable:
    records: list[dict[str, JsonValue]] = []
    for row, record in record_by_row.items():
        if not isinstance(record, dict):
            raise GlieError(f'{name}, row {row}: each row must be an object, as in {{"state": 0}}.')
        records.append(record)
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_memory(len(keys) * len(records) * BYTES_PER_CELL, f"reading {name}")
    try:
        columns = [
            pl.Series([format_cell(record.get(key)) for record in records], dtype=pl.String)
            for key in keys
        ]
    except UnicodeError as error:
        raise GlieError(f"{name} has a \\u escape that is an unpaired surrogate.") from error
    except RecursionError:
        raise GlieError(f"{name}: the JSON is nested too deeply.") from None
    row_numbers = np.array(list(record_by_row), np.int32)
    return RawTable([key.strip() for key in keys], columns, row_numbers, has_json_numbers=True)
