"""Parse localised and formatted numbers, such as 0,5 and 1 000 and 25% and 1/3."""

import polars as pl

_FULL_WIDTH = "０１２３４５６７８９．，＋－％／"
# In 1.234 and 1,234, the separator is decimal in some locales and groups thousands in others.
_AMBIGUOUS = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WITH_POINT = r"^-?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]*)?([eE][-+]?[0-9]+)?$"
_WITH_COMMA = r"^-?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]*)?([eE][-+]?[0-9]+)?$"
_DECIMAL_POINT = r"^[-+]?(0|[0-9]{4,})?\.[0-9]|\.([0-9]{1,2}|[0-9]{4,})$|\.[0-9]*[eE]"
_SAMPLE_SIZE = 10_000
_SHORTEST_FLOAT = r"-?[0-9]+\.[0-9]{2}[1-9]"
_MACHINE_FORMATS = {
    ",": (r"-?[0-9]+\.[0-9]{3}", f"-?[0-9]|{_SHORTEST_FLOAT}"),
    "\t": (_SHORTEST_FLOAT,),
}


def shows_decimal_point(texts: pl.Series) -> bool:
    """Return whether a sample of `texts` has a point that cannot be a thousands separator.

    >>> shows_decimal_point(pl.Series(["0.125"])), shows_decimal_point(pl.Series(["1.250", "9"]))
    (True, False)
    """
    return texts.head(_SAMPLE_SIZE).str.contains(_DECIMAL_POINT).any()


def is_machine_formatted(texts: pl.Series, separator: str) -> bool:
    """Return whether every cell of a column such as 1.125 is formatted as programs print floats.

    Locales with a decimal comma seldom separate cells with commas, so CSV accepts more formats.

    >>> [is_machine_formatted(pl.Series(x), ",") for x in (["1.125", "2"], ["1.250", "980"])]
    [True, False]
    """
    patterns = _MACHINE_FORMATS.get(separator, ())
    return any(
        texts.str.strip_chars().str.contains(f"^({pattern})?$").all() for pattern in patterns
    )


def parse_numbers(texts: pl.Series, separator: str) -> pl.DataFrame:
    """Parse all the numeric cells of one table, which together identify its decimal separator.

    Args:
        texts: The cells.
        separator: The cell separator of a text file, or "" for other formats.

    Returns:
        The columns `value` (null for an invalid number), `ambiguous`, and `undecided` (true if no
        cell identifies the decimal separator).

    >>> parse_numbers(pl.Series(["0,5", "1.250", "25 %", "1/8", "−2"]), ";")["value"].to_list()
    [0.5, 1250.0, 0.25, 0.125, -2.0]
    """
    text = pl.col("text")
    normalized = (
        text.str.replace_all(r"\p{Sc}", "")
        .str.replace_many(list(_FULL_WIDTH), list("0123456789.,+-%/"))
        .str.strip_chars()
        .str.replace(r"^[−–]", "-")
        .str.replace(r"^\(([0-9.,]+)\)$", "-$1")  # accounting notation
        .str.replace(r"^([0-9.,]+)-$", "-$1")
        .str.strip_prefix("+")
        .str.replace_all(r"[\s'’]([0-9]{3})\b", "$1")
    )
    frame = texts.to_frame("text").select(normalized, currency=text.str.contains(r"\p{Sc}"))
    frame = frame.select(
        text.str.strip_suffix("%").str.replace(r"/\s*[0-9]+$", "").str.strip_chars_end(),
        "currency",
        divisor=pl.when(text.str.ends_with("%"))
        .then(100.0)
        .otherwise(text.str.extract(r"/\s*([0-9]+)$").cast(pl.Float64).fill_null(1.0)),
    ).with_columns(
        fits_point=text.str.contains(_WITH_POINT),
        fits_comma=text.str.contains(_WITH_COMMA),
        fits_both=text.str.contains(_AMBIGUOUS),
    )
    fits_point, fits_comma, fits_both = (
        pl.col("fits_point"),
        pl.col("fits_comma"),
        pl.col("fits_both"),
    )
    uses_point, uses_comma = frame.select(
        (fits_point & ~fits_comma).any(), (fits_comma & ~fits_point).any()
    ).row(0)
    if uses_point != uses_comma:
        # Outside text files, 1.234 may be a numeric cell beside the text cell "0,5".
        ambiguous = (
            fits_both & text.str.contains(".", literal=True) & (uses_comma and not separator)
        )
    else:
        # Outside text files, a numeric cell is formatted with no comma and no trailing zero.
        is_text_cell = text.str.contains(",|0$") | pl.col("currency") | bool(separator)
        ambiguous = fits_both & (is_text_cell | uses_point)
    value = (
        pl.when(fits_comma & (~fits_point | (uses_comma and not uses_point)))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(fits_point)
        .then(text.str.replace_all(",", ""))
        .cast(pl.Float64, strict=False)
    )
    undecided = pl.lit(not (uses_point or uses_comma))
    return frame.select(value=value / pl.col("divisor"), ambiguous=ambiguous, undecided=undecided)
