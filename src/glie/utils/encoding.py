"""Legible output on a stream whose encoding lacks Greek letters and arrows, such as cp1252."""

import codecs
import io
import sys
import unicodedata

ERROR_HANDLER = "glie.transliterate"

_ASCII_FORMS = {
    "↑": "^", "↓": "v", "←": "<", "→": ">", "○": "o", "·": ".",
    "↖": "(^<)", "↗": "(^>)", "↙": "(v<)", "↘": "(v>)",
    "α": "alpha", "γ": "gamma", "δ": "delta", "ε": "epsilon", "θ": "theta", "κ": "kappa",
    "λ": "lambda", "π": "pi", "ρ": "rho", "τ": "tau", "Σ": "sum", "Π": "product",
    "−": "-", "–": "-", "′": "'", "’": "'", "×": "x", "±": "+/-", "√": "sqrt", "∞": "inf",
    "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "‖": "||", "²": "^2", "³": "^3",
}  # fmt: skip


def enable_transliteration(stream: object) -> None:
    """Make a stream in a legacy encoding transliterate the characters on which it would raise.

    A Unicode stream, or one for which a lenient error handler was chosen, is not changed.
    """
    if (
        isinstance(stream, io.TextIOWrapper)
        and not stream.closed
        and stream.errors in ("strict", "surrogateescape")
        and not codecs.lookup(stream.encoding).name.startswith("utf")
    ):
        stream.reconfigure(errors=ERROR_HANDLER)


def transliterate_for_stdout(text: str) -> str:
    """Return `text` as standard output will write it, so that columns can be measured."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, ERROR_HANDLER).decode(encoding, "replace")


def _transliterate_character(error: UnicodeError) -> tuple[str | bytes, int]:
    """Handle an encoding error with the character's ASCII form, or else its backslash escape."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    if "\udc80" <= character <= "\udcff":  # an undecodable byte of a file name
        return character.encode("ascii", "surrogateescape"), error.start + 1
    replacement = _ASCII_FORMS.get(character) or unicodedata.normalize("NFKC", character)
    return replacement.encode("ascii", "backslashreplace").decode(), error.start + 1


codecs.register_error(ERROR_HANDLER, _transliterate_character)
