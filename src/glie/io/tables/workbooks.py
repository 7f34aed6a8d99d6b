"""Read a `RawTable` from an Excel or OpenDocument workbook."""

from __future__ import annotations

import io
import re
import zipfile
from typing import TYPE_CHECKING

import polars as pl

from glie.io.tables.column_schema import ColumnSchema
from glie.io.tables.raw_table import (
    BYTES_PER_CELL,
    MAX_HEADER_SEARCH_ROWS,
    RawTable,
    find_header_row,
)
from glie.io.text import PathLike, quote_value, quote_values, read_bytes
from glie.utils.errors import GlieError, import_optional_dependency
from glie.utils.memory import check_memory

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')
_ERROR_VALUES = {
    "Error(Div0)": "#DIV/0!",
    "Error(GettingData)": "#GETTING_DATA",
    "Error(NA)": "#N/A",
    "Error(Name)": "#NAME?",
    "Error(Null)": "#NULL!",
    "Error(Num)": "#NUM!",
    "Error(Ref)": "#REF!",
}


def read_workbook(path: PathLike, schema: ColumnSchema) -> RawTable:
    """Return the cells of the first visible sheet that has the required columns."""
    excel = import_optional_dependency("fastexcel", "excel")
    import_optional_dependency("pyarrow", "excel")  # fastexcel reports error cells only through it
    data = read_bytes(path)
    if data.startswith(b"PK"):
        _check_workbook_size(data, str(path))
    try:
        workbook = excel.read_excel(data)
        sheet, first_rows, assumptions = _select_sheet(workbook, schema, str(path))
        header_index = find_header_row(first_rows, schema, str(path))
        texts = _read_texts(
            workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
        )
        numbers = workbook.load_sheet(
            sheet, header_row=None, skip_rows=0, dtypes="float"
        ).to_polars()
    except excel.FastExcelError as error:
        raise GlieError(f"{path} is not a readable workbook: {quote_value(error)}.") from error
    # As text, fastexcel rounds numbers to nine decimals. As numbers, it loses labels like 007.
    frame = texts.select(
        pl.when(text.cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(text)
        .alias(text.name)
        for text, number in zip(texts, numbers, strict=True)
    )
    return RawTable.from_frame(
        first_rows[header_index],
        frame[header_index + 1 :],
        first_row=header_index + 2,
        assumptions=assumptions,
    )


def _select_sheet(
    workbook: ExcelReader, schema: ColumnSchema, name: str
) -> tuple[str, list[tuple[str, ...]], list[str]]:
    """Return the name of the sheet to read, its first rows, and notes on the selection."""
    first_rows_by_sheet, visible = {}, []
    for sheet_name in workbook.sheet_names:
        sheet = workbook.load_sheet(
            sheet_name, header_row=None, skip_rows=0, dtypes="string", n_rows=MAX_HEADER_SEARCH_ROWS
        )
        first_rows_by_sheet[sheet_name] = sheet.to_polars().fill_null("").rows()
        if sheet.visible == "visible":
            visible.append(sheet_name)
    matching = [
        sheet_name
        for sheet_name, first_rows in first_rows_by_sheet.items()
        if any(map(schema.is_header, first_rows))
    ]
    if matching and set(matching).isdisjoint(visible):
        raise GlieError(
            f"{name}: only the hidden sheet {quote_value(matching[0])} has the required columns. "
            "Unhide it, or name the columns of a visible sheet with --columns."
        )
    if not visible:
        raise GlieError(f"{name} has no visible sheets. Save it again, or as CSV.")
    selected = max(
        visible,
        key=lambda key: max(
            map(schema.count_required_columns, first_rows_by_sheet[key]), default=-1
        ),
    )
    others = [sheet_name for sheet_name in matching if sheet_name != selected]
    assumptions = (
        [f"Only the sheet {quote_value(selected)} was read, not {quote_values(others)}."]
        if others
        else []
    )
    return selected, first_rows_by_sheet[selected], assumptions


def _read_texts(sheet: ExcelSheet) -> pl.DataFrame:
    """Return the sheet as text, with error cells as Excel shows them rather than as null."""
    batch, cell_errors = sheet.to_arrow_with_errors()
    errors_by_column: dict[int, dict[int, str]] = {}
    for error in cell_errors.errors if cell_errors else ():
        row, column = error.offset_position
        text = next((text for key, text in _ERROR_VALUES.items() if key in error.detail), "#VALUE!")
        errors_by_column.setdefault(column, {})[row] = text
    frame = pl.DataFrame(batch)
    return frame.with_columns(
        frame.to_series(column).scatter(list(errors), list(errors.values()))
        for column, errors in errors_by_column.items()
    )


def _check_workbook_size(data: bytes, name: str) -> None:
    """Check memory first, since fastexcel allocates each sheet's whole range or else aborts."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            prefixes = [
                archive.open(member).read(4096)
                for member in members
                if "sheets/" in member.filename
            ]
    except Exception as error:  # a corrupt archive can raise any exception
        raise GlieError(f"{name} is not a readable workbook: {quote_value(error)}.") from error
    check_memory(
        4 * sum(member.file_size for member in members), f"reading {name}", "Save it as CSV"
    )
    for match in filter(None, map(_LAST_CELL.search, prefixes)):
        letters, rows = match[1].decode(), int(match[2])
        width = sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters)))
        description = f"{name} has a sheet that extends to the cell {letters}{rows}, so reading it"
        check_memory(width * rows * BYTES_PER_CELL, description, "Delete any stray cells")
