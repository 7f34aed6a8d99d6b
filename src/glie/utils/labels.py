"""The labels of a world's states and actions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import overload

from glie.utils.errors import GlieError, create_unknown_name_error


class Labels(Sequence[str]):
    """Distinct labels for the indices 0 to count − 1.

    Args:
        count: The number of labels.
        formatter: Maps an index to its label. It is called on access, so labels that are never
            shown cost no memory. By default the labels are "0", "1" and so on.

    >>> Labels.from_iterable(["low", "high"]).find("high")
    1
    """

    def __init__(self, count: int, formatter: Callable[[int], str] = str) -> None:
        self._label_count = count
        self._formatter = formatter

    @classmethod
    def from_iterable(cls, values: Iterable[object], category: str = "label") -> Labels:
        """Return the `str` of each value as a label. An error calls a duplicate a `category`."""
        if isinstance(values, Labels):
            return values
        labels = [str(value) for value in values]
        if len(set(labels)) < len(labels):
            duplicate = Counter(labels).most_common(1)[0][0]
            raise GlieError(f'the {category} "{duplicate}" is used twice. Each must be unique.')
        return cls(len(labels), labels.__getitem__)

    def find(self, label: object, category: str = "label") -> int:
        """Return the index of `label`, or raise a `GlieError` that suggests the closest match."""
        if (index := self.index_by_label.get(str(label))) is None:
            raise create_unknown_name_error(category, label, self[:5000])
        return index

    def has_formatter(self, formatter: Callable[[int], str]) -> bool:
        """Return whether `formatter` generates these labels, so that they need not be listed."""
        return self._formatter == formatter

    @cached_property
    def index_by_label(self) -> dict[str, int]:
        """The index of each label."""
        return {label: index for index, label in enumerate(self)}

    def __len__(self) -> int:
        return self._label_count

    def __iter__(self) -> Iterator[str]:
        return map(self._formatter, range(self._label_count))

    def __contains__(self, label: object) -> bool:
        return label in self.index_by_label

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return list(map(self._formatter, range(self._label_count)[index]))
        return self._formatter(range(self._label_count)[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        suffix = f", … {self._label_count:,} in all" if self._label_count > 8 else ""
        return f"Labels({', '.join(map(repr, self[:8]))}{suffix})"
