"""Match the labels in a user's file to those of a world."""

import re
import unicodedata
from functools import cached_property

from glie.io.text import quote_value
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.utils.labels import Labels

UNMATCHED_INDEX = -2


class LabelMatcher:
    """Matches a label exactly, else ignoring case, whitespace and brackets, else as an index.

    Args:
        labels: The world's labels.
        noun: "state" or "action", for error messages.
    """

    def __init__(self, labels: Labels, noun: str) -> None:
        self.labels, self.noun = labels, noun

    def find_index(self, label: str) -> int:
        """Return the index of `label`, or `UNMATCHED_INDEX` if it matches none or several."""
        if (index := self.labels.index_by_label.get(label)) is not None:
            return index
        return self._index_by_normalized_label.get(_normalize_label(label), UNMATCHED_INDEX)

    def build_error(self, label: str) -> GlieError:
        """Return the error for an unmatched `label`, which suggests the nearest one."""
        return create_unknown_name_error(self.noun, quote_value(label)[1:-1], self.labels[:5000])

    @cached_property
    def _index_by_normalized_label(self) -> dict[str, int]:
        indices: dict[str, int] = {}
        for index, key in enumerate(map(_normalize_label, self.labels)):
            indices[key] = UNMATCHED_INDEX if key in indices else index
        # If any label is numeric, a number is ambiguous between a label and an index.
        if not any(re.fullmatch(r"-?[0-9.]+", key) for key in indices):
            indices |= {str(index): index for index in range(len(self.labels))}
        return indices


def _normalize_label(label: str) -> str:
    return re.sub(r"[\s()\[\]]|(?<=[0-9])\.0$", "", unicodedata.normalize("NFKC", label)).casefold()
