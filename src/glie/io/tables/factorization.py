"""Factorise long columns into integer codes and unique values."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from glie.backends.cpu.compiler import compiled
from glie.kernels.decorators import kernel
from glie.utils.array_types import Int32Array, IntArray

MISSING_CODE = -1
_SAMPLE_ROWS = 200_000


def get_category_codes(text: pl.Series, categories: pl.Series) -> pl.Series:
    """Return the index of each cell of `text` in `categories`, or null if it is absent."""
    codes = pl.first().cast(pl.Enum(categories), strict=False).to_physical().cast(pl.Int32)
    return text.to_frame().lazy().select(codes).collect(engine="streaming").to_series()


def factorize_strings(text: pl.Series) -> tuple[Int32Array, pl.Series]:
    """Return the code of each cell, and the unique values in order of first appearance.

    >>> factorize_strings(pl.Series(["b", None, "a", "b"]))[0].tolist()
    [0, -1, 1, 0]
    """
    # The head of a log usually contains nearly every label, which saves a pass over the rest.
    categories = text.head(_SAMPLE_ROWS).drop_nulls().unique(maintain_order=True)
    codes = get_category_codes(text, categories)
    if codes.null_count() > text.null_count():
        unmatched_rows = (codes.is_null() & text.is_not_null()).arg_true()
        unmatched = text.gather(unmatched_rows)
        new_categories = unmatched.unique(maintain_order=True)
        codes = codes.rechunk().scatter(
            unmatched_rows, get_category_codes(unmatched, new_categories) + len(categories)
        )
        categories = pl.concat([categories, new_categories])
    return codes.fill_null(MISSING_CODE).to_numpy(), categories


def factorize_integers(columns: Sequence[pl.Series]) -> tuple[list[Int32Array], pl.Series]:
    """Return each cell's rank among the unique values of all the columns, and those values."""
    nonempty = [column for column in columns if column.null_count() < len(column)]
    minimum = min((cast(int, column.min()) for column in nonempty), default=0)
    span = max((cast(int, column.max()) for column in nonempty), default=0) - minimum + 1
    if span > min(2 * len(columns[0]) + 1000, 2**31 - 1):
        return _factorize_sparse_integers(columns)
    # Dense values index a lookup table, which is faster than hashing.
    shifted = [
        (column - minimum if minimum else column).fill_null(MISSING_CODE).to_numpy()
        for column in columns
    ]
    is_present = np.zeros(span + 1, np.bool_)
    for values in shifted:
        is_present[values[:_SAMPLE_ROWS]] = True
    for values in shifted:
        if not is_present[:span].all():
            is_present[values] = True
    keys = pl.Series(np.flatnonzero(is_present[:span]) + minimum)
    if len(keys) == span:
        return [values.astype(np.int32, copy=False) for values in shifted], keys
    rank = np.cumsum(is_present, dtype=np.int32) - 1
    rank[MISSING_CODE] = MISSING_CODE
    return [rank[values] for values in shifted], keys


def _factorize_sparse_integers(columns: Sequence[pl.Series]) -> tuple[list[Int32Array], pl.Series]:
    """Factorise by hashing, first with the keys of a sample and then, if needed, with all."""

    def compute_unique(parts: Sequence[pl.Series]) -> pl.Series:
        return pl.concat([part.cast(pl.Int64) for part in parts]).drop_nulls().unique().sort()

    for keys in (
        compute_unique([column.head(count) for column in columns])
        for count in (_SAMPLE_ROWS, 2**31)
    ):
        values = keys.to_numpy(writable=True)
        slots = np.full(4 << len(values).bit_length(), MISSING_CODE, np.int32)
        _fill_slots(values, slots)
        codes = [_compute_ranks(column, values, slots) for column in columns]
        null_count = sum(column.null_count() for column in columns)
        if sum(np.count_nonzero(ranks == MISSING_CODE) for ranks in codes) == null_count:
            break
    return codes, keys


def _compute_ranks(column: pl.Series, keys: IntArray, slots: Int32Array) -> Int32Array:
    ranks, start = np.empty(len(column), np.int32), 0
    for chunk in column.get_chunks():
        values = chunk.cast(pl.Int64).fill_null(0).to_numpy()
        values.flags.writeable = False  # so that Numba compiles only one signature
        _look_up_ranks(values, keys, slots, ranks[start : start + len(chunk)])
        start += len(chunk)
    if column.has_nulls():
        ranks[column.is_null().to_numpy()] = MISSING_CODE
    return ranks


@kernel
def _find_slot(value: int, keys: IntArray, slots: Int32Array) -> int:
    """Return the slot for `value`, by linear probing in a table whose size is a power of two."""
    hashed = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    hashed = (hashed ^ (hashed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    slot = int(np.int64(hashed >> np.uint64(32))) & (len(slots) - 1)
    while slots[slot] != MISSING_CODE and keys[slots[slot]] != value:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@compiled
def _fill_slots(keys: IntArray, slots: Int32Array) -> None:
    for rank in range(len(keys)):
        slots[_find_slot(keys[rank], keys, slots)] = rank


@compiled
def _look_up_ranks(values: IntArray, keys: IntArray, slots: Int32Array, ranks: Int32Array) -> None:
    for i in range(len(values)):
        ranks[i] = slots[_find_slot(values[i], keys, slots)]
