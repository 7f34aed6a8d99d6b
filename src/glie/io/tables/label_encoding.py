"""Encode label columns as integer codes, preserving the spelling of each label."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from glie.io.tables.factorization import (
    MISSING_CODE,
    factorize_integers,
    factorize_strings,
    get_category_codes,
)
from glie.io.tables.formula_escaping import ERROR_VALUE_PATTERN, ESCAPED_FORMULA_PATTERN
from glie.io.tables.reader import InputTable, to_strings
from glie.io.text import quote_value
from glie.utils.array_types import Int32Array
from glie.utils.errors import GlieError
from glie.utils.labels import Labels

LAZY_LABEL_THRESHOLD = 100_000
"""The label count above which each label is converted to a Python string only on access."""
_NULL_LIKE = r"^(?i)(na|nan|n/a|null|none|<na>|#[a-z/0]+[!?]|#n/a)$"
_NUMPY_SCALAR = r"\bnp\.(?:(?:u?int|float)[0-9]+\(([^()]*)\)|str_\(('[^']*')\)|(True|False)_)"
_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"


def encode_labels(table: InputTable, *roles: str) -> tuple[list[Int32Array], Labels]:
    """Return the codes of each role's column, and the labels that the columns share.

    An empty cell has `MISSING_CODE`. Integer labels are sorted by value, and other labels by first
    appearance. A label that spans several columns is their cells joined by commas.
    """
    components = [
        _factorize_columns([table.columns[index] for index in indices], table)
        for indices in zip(*(table.column_indices[role] for role in roles), strict=True)
    ]
    for codes, labels in components:
        if (
            labels.dtype == pl.String
            and (is_error := labels.str.contains(ERROR_VALUE_PATTERN)).any()
        ):
            for role, role_codes in zip(roles, codes, strict=True):
                table.check_no_error_values(role, np.isin(role_codes, is_error.arg_true()))
    codes, labels = components[0]
    for next_codes, next_labels in components[1:]:
        pair_columns = []
        for role, first, second in zip(roles, codes, next_codes, strict=True):
            is_missing = first == MISSING_CODE
            table.check_not_missing(role, is_missing != (second == MISSING_CODE))
            pairs = pl.Series(first.astype(np.int64) * len(next_labels) + second)
            pair_columns.append(pairs.scatter(np.flatnonzero(is_missing), None))
        codes, keys = factorize_integers(pair_columns)
        left, right = labels[keys // len(next_labels)], next_labels[keys % len(next_labels)]
        labels = left.cast(pl.String) + "," + right.cast(pl.String)
    if len(components) > 1 and (duplicates := labels.filter(labels.is_duplicated())).len():
        raise GlieError(
            f"{table.name}: two different {roles[0]}s are both {quote_value(duplicates[0])} once "
            "their columns are joined by commas. Remove the commas from the cells."
        )
    if len(labels) > LAZY_LABEL_THRESHOLD:
        return codes, Labels(len(labels), lambda index: str(labels[index]))
    return codes, Labels.from_iterable(labels.to_list(), roles[0])


def find_label_indices(
    value: object, labels: Labels, option: str, strict: bool = True
) -> list[int]:
    """Return the indices of the states that an option names.

    Args:
        value: One label, an iterable of labels, a comma-separated string of labels, or None.
        labels: The state labels.
        option: The name of the option, for error messages.
        strict: Whether an unknown label is an error. Otherwise it is skipped.
    """
    if value is None:
        return []
    if isinstance(value, tuple) and (joined := ",".join(map(str, value))) in labels:
        value = joined
    if isinstance(value, str) and value not in labels:
        parts = [part.strip() for part in value.split(",")]
        value = parts if any(part in labels for part in parts) else value
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    try:
        texts = [
            ",".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in items
        ]
        return [labels.find(text, "state") for text in texts if strict or text in labels]
    except GlieError as error:
        raise GlieError(f"{option}: {error}") from None


def _factorize_columns(
    columns: Sequence[pl.Series], table: InputTable
) -> tuple[list[Int32Array], pl.Series]:
    """Return the codes of each column, and the labels that the columns share."""
    if all(column.dtype in (pl.Int32, pl.Int64) for column in columns):
        return factorize_integers(columns)
    raw_codes, raw_labels = zip(
        *(factorize_strings(to_strings(column)) for column in columns), strict=True
    )
    stripped = [labels.str.strip_chars() for labels in raw_labels]
    if table.separator:
        stripped = [labels.str.replace(ESCAPED_FORMULA_PATTERN, "$1") for labels in stripped]
    # str() of a tuple shows the repr of its NumPy scalars, as in "(np.int64(1), 2)".
    column_labels = _strip_float_suffixes(
        [labels.str.replace_all(_NUMPY_SCALAR, "$1$2$3") for labels in stripped]
    )
    # The composed and decomposed forms of "é" are one label, which keeps its first spelling.
    column_keys = [labels.str.normalize("NFC") for labels in column_labels]
    shared = pl.DataFrame({"label": pl.concat(column_labels), "key": pl.concat(column_keys)})
    shared = shared.filter(pl.col("key") != "").unique("key", keep="first", maintain_order=True)
    if shared["key"].str.contains(_INTEGER).all():
        shared = shared.sort(pl.col("key").cast(pl.Int64))
    else:
        _warn_of_suspicious_labels(shared["label"], table)
    codes = []
    for column_codes, keys in zip(raw_codes, column_keys, strict=True):
        shared_codes = get_category_codes(keys, shared["key"]).fill_null(MISSING_CODE)
        code_map = np.append(shared_codes, np.int32(MISSING_CODE))
        is_identity = np.array_equal(code_map[:-1], np.arange(len(keys)))
        codes.append(column_codes if is_identity else code_map[column_codes])
    return codes, shared["label"]


def _strip_float_suffixes(columns: list[pl.Series]) -> list[pl.Series]:
    """Strip ".0" from a column of 1.0 and 2.0 if another column has integers.

    pandas writes integers as floats in a column that has a missing value.
    """
    if not any(labels.str.contains(_INTEGER).all() for labels in columns):
        return columns
    return [
        labels.str.strip_suffix(".0") if labels.str.contains(r"^(-?[0-9]+\.0)?$").all() else labels
        for labels in columns
    ]


def _warn_of_suspicious_labels(labels: pl.Series, table: InputTable) -> None:
    """Warn of near-duplicate or null-like labels, which are kept but may be typos."""
    keys = labels.str.normalize("NFKC").str.to_lowercase().str.replace(r"\.0*$", "")
    keys = keys.str.replace_all(r"[\s\p{C}]+", "")
    if (is_duplicate := keys.is_duplicated()).any():
        first, second = labels.filter(keys == keys.filter(is_duplicate)[0])[:2]
        table.add_warning(
            f"{quote_value(first)} and {quote_value(second)} were read as different labels."
        )
    elif (null_like := labels.filter(labels.str.contains(_NULL_LIKE))).len():
        table.add_warning(
            f"{quote_value(null_like[0])} was read as a label, not as a missing value."
        )
