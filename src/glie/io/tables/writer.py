"""Write a table of results as CSV, TSV or Parquet."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from glie.io.atomic import check_writable, convert_polars_errors, write_atomically
from glie.io.tables.formula_escaping import escape_formula
from glie.io.text import PathLike
from glie.utils.errors import GlieError

if TYPE_CHECKING:
    import polars as pl

SEPARATOR_BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".parquet": ""}


def check_table_path(path: PathLike, *, overwrite: bool = False, noun: str = "table") -> str:
    """Check that a table can be written to `path`. Return its separator, or "" for Parquet."""
    if (separator := SEPARATOR_BY_SUFFIX.get(Path(path).suffix.lower())) is None:
        raise GlieError(
            f"cannot write a {noun} as {path}. End the name with .csv, .tsv or .parquet."
        )
    check_writable(path, overwrite=overwrite)
    return separator


def write_table(table: pl.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write `table` atomically. In CSV and TSV, escape text that would be read as a formula."""
    import polars as pl

    separator = check_table_path(path, overwrite=overwrite)
    if separator:
        for name in table.select(pl.col(pl.String)).columns:
            escaped = {text: escape_formula(text) for text in table[name].drop_nulls().unique()}
            table = table.with_columns(table[name].replace(escaped))
        table = table.rename(escape_formula)
    with (
        write_atomically(path, overwrite=overwrite) as temporary_path,
        temporary_path.open("wb") as file,
        convert_polars_errors(),
    ):
        if separator:
            table.write_csv(file, separator=separator)
        else:
            table.write_parquet(file)
