"""The interpretations of a log's time column: as timestamps, calendar dates or plain numbers."""

import contextlib
from typing import NamedTuple

import polars as pl

from glie.io.tables.column_schema import normalize_header
from glie.io.tables.formula_escaping import ERROR_VALUE_PATTERN
from glie.io.tables.reader import InputTable, is_blank, to_strings
from glie.utils.array_types import IntArray

_SAMPLE_SIZE = 100
_MIN_UNIX_TIME = 10**9
_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}.*)?$"
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_DAY, _MONTH = r"(?<day>[0-9]{1,2})", r"(?<month>[0-9]{1,2}|[a-z]{3,9})"
_DAY_2, _MONTH_2 = r"(?<day>[0-9]{2})", r"(?<month>[0-9]{2})"
_YEAR_2, _YEAR_4 = r"(?<year>[0-9]{2})", r"(?<year>(?:19|20)[0-9]{2})"
_YEAR = r"(?<year>[0-9]{4}|[0-9]{2})"
_SEPARATOR = r"[-./, ]+"
_TIME_OF_DAY = (
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r"\s*(?<meridiem>[ap]m)?"
)
_COMPLETE_DATES = (
    *(_SEPARATOR.join(fields) for fields in
      [(_YEAR_4, _MONTH, _DAY), (_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR)]),
    _YEAR_4 + _MONTH_2 + _DAY_2, _DAY + _MONTH_2 + _YEAR_4, _MONTH + _DAY_2 + _YEAR_4,
)  # fmt: skip
# These wrap around at midnight or at the new year, or could equally be ordinary numbers.
_PARTIAL_DATES = (
    *(_SEPARATOR.join(fields) + r"\.?" for fields in
      [(_DAY, _MONTH), (_MONTH, _DAY), (_YEAR_4, _MONTH), (_MONTH, _YEAR_4)]),
    _YEAR_2 + _MONTH_2 + _DAY_2, _DAY + _MONTH_2 + _YEAR_2, _MONTH + _DAY_2 + _YEAR_2,
    _YEAR_4 + _MONTH_2, _MONTH + _YEAR_4, "",
)  # fmt: skip


class Timeline(NamedTuple):
    """One interpretation of a time column.

    Attributes:
        ranks: The dense rank of each row's time.
        is_reliable: Whether the values alone justify reordering rows. Numbers that may be
            durations do not, nor do dates that lack a year or a day.
        is_numeric: Whether the values were interpreted as plain numbers.
    """

    ranks: IntArray
    is_reliable: bool
    is_numeric: bool = False


def parse_timelines(table: InputTable) -> list[Timeline]:
    """Return every interpretation that fits the whole time column, any numeric one first."""
    column = table.get_column("time")
    table.check_not_missing("time", is_blank(column))
    is_explicit, header = "time" in table.explicit_roles, normalize_header(table.get_header("time"))
    if column.dtype in (pl.Date, pl.Datetime):
        return [Timeline(_rank_values(column), True)]
    if column.dtype == pl.Duration:
        return [Timeline(_rank_values(column), is_explicit, True)]
    if column.dtype == pl.Time:
        return [Timeline(_rank_values(column), False)]
    if not column.dtype.is_numeric():
        column = to_strings(column).str.strip_chars()
        if (timestamps := _parse_iso_dates(column)) is not None:
            return [Timeline(_rank_values(timestamps), True)]
    timelines = [
        Timeline(_rank_values(times), pattern in _COMPLETE_DATES)
        for pattern in (*_COMPLETE_DATES, *_PARTIAL_DATES)
        if _parse_dates(column.head(_SAMPLE_SIZE), pattern) is not None
        and (times := _parse_dates(column, pattern)) is not None
    ]
    numbers = _parse_plain_numbers(column)
    if numbers is None:
        table.check_no_error_values("time", column.str.contains(ERROR_VALUE_PATTERN).to_numpy())
    elif not (timelines and header == "date"):
        is_reliable = is_explicit or header != "time" or _is_unix_time(numbers)
        timelines.insert(0, Timeline(_rank_values(numbers), is_reliable, True))
    return timelines


def _rank_values(values: pl.Series) -> IntArray:
    return values.to_physical().rank("dense").cast(pl.Int64).to_numpy()


def _is_unix_time(numbers: pl.Series) -> bool:
    values = numbers.cast(pl.Float64).to_numpy()
    return bool(values.min() >= max(_MIN_UNIX_TIME, values.max() / 2))


def _parse_plain_numbers(column: pl.Series) -> pl.Series | None:
    if column.dtype.is_numeric():
        return column
    # Integers come first, because a float would lose the last digits of nanoseconds.
    numbers = column.cast(pl.Int64, strict=False)
    if numbers.has_nulls():
        numbers = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return None if numbers.has_nulls() else numbers


def _parse_iso_dates(text: pl.Series) -> pl.Series | None:
    if text.str.contains(_ISO_DATE).all():
        with contextlib.suppress(pl.exceptions.ComputeError):  # no format fits
            timestamps = text.str.to_datetime(strict=False, time_zone="UTC")
            return None if timestamps.has_nulls() else timestamps
    return None


def _parse_dates(column: pl.Series, pattern: str) -> pl.Series | None:
    """Return sort keys in seconds, or None unless every cell is `pattern` and an optional time."""
    text, regex = to_strings(column).str.to_lowercase(), f"^{pattern}(?:[t, ]*{_TIME_OF_DAY})?$"
    if not text.str.contains(regex).all():
        return None
    fields = text.str.extract_groups(regex).struct.unnest()
    defaults = {name: pl.lit("1") for name in ("year", "month", "day") if name not in fields}
    month_numbers = {name: str(number) for number, name in enumerate(_MONTH_NAMES, 1)}
    month = pl.col("month").str.head(3).replace(month_numbers).cast(pl.Int64, strict=False)
    year, day = pl.col("year").cast(pl.Int64), pl.col("day").cast(pl.Int64)
    year = pl.when(year < 100).then(1969 + (year - 69) % 100).otherwise(year)  # as strptime's %y
    hour, minute, second = (
        pl.col(name).cast(pl.Float64).fill_null(0) for name in ("hour", "minute", "second")
    )
    meridiem = pl.col("meridiem")
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    days = ((year - 2000) * 12 + month) * 31 + day
    key = pl.when(month.is_between(1, 12) & day.is_between(1, 31)).then(
        ((days * 24 + hour) * 60 + minute) * 60 + second
    )
    keys = fields.with_columns(**defaults).select(key).to_series()
    return None if keys.has_nulls() else keys
