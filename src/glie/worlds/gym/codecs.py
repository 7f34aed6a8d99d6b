"""Bijections between the members of a finite space and their indices."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from glie.worlds.labeling import format_label


class SpaceCodec(ABC):
    """Maps the members of a space to the indices from 0 to `size` − 1."""

    size: int
    is_binned = False

    @abstractmethod
    def encode(self, value: Any) -> int:
        """Return the index of `value`. A nonmember raises ValueError, TypeError or LookupError."""

    @abstractmethod
    def decode(self, index: int) -> Any:
        """Return the member with this index, in the form that the environment expects."""

    def format_label(self, index: int) -> str:
        """Return the label of the member with this index."""
        return format_label(self.decode(index))


class DiscreteCodec(SpaceCodec):
    """Consecutive integers."""

    def __init__(self, start: int, size: int) -> None:
        self.start, self.size = int(start), int(size)

    def encode(self, value: float) -> int:
        index = int(value) - self.start
        if not 0 <= index < self.size or value != index + self.start:
            raise ValueError(value)
        return index

    def decode(self, index: int) -> int:
        return index + self.start


class GridCodec(SpaceCodec):
    """A finite set of values of one continuous dimension."""

    def __init__(self, values: list[float]) -> None:
        self.values, self.size = values, len(values)
        self._labels = _format_distinct_values(values)

    def encode(self, value: float) -> int:
        return self.values.index(value)

    def decode(self, index: int) -> float:
        return self.values[index]

    def format_label(self, index: int) -> str:
        return self._labels[index]


class BinCodec(GridCodec):
    """Equal bins from `low` to `high`, decoded to their centres. The outer bins are unbounded."""

    is_binned = True

    def __init__(self, low: float, high: float, size: int) -> None:
        # A weighted mean of the bounds makes the middle edge of a symmetric range exactly 0.
        edges = [(low * (size - i) + high * i) / size for i in range(size + 1)]
        self.values, self.size = [(a + b) / 2 for a, b in pairwise(edges)], size
        self._inner_edges = edges[1:-1]
        texts = _format_distinct_values(self._inner_edges)
        inner_labels = [f"{a} to {b}" for a, b in pairwise(texts)]
        self._labels = [f"<{texts[0]}", *inner_labels, f"≥{texts[-1]}"] if texts else ["any"]

    def encode(self, value: float) -> int:
        if value != value:  # NaN
            raise ValueError(value)
        return bisect_right(self._inner_edges, value)


class TupleCodec(SpaceCodec):
    """Tuples of members of other spaces, indexed with the last component varying fastest."""

    def __init__(self, subcodecs: Sequence[SpaceCodec]) -> None:
        self.subcodecs = list(subcodecs)
        self.size = math.prod(codec.size for codec in subcodecs)
        self.is_binned = any(codec.is_binned for codec in subcodecs)
        self._encoders = [(codec.size, codec.encode) for codec in subcodecs]

    def encode(self, value: Any) -> int:
        index = 0
        for (size, encode), component in zip(self._encoders, value, strict=True):
            index = index * size + encode(component)
        return index

    def decode(self, index: int) -> Any:
        return tuple(codec.decode(i) for codec, i in self._unravel_index(index))

    def format_label(self, index: int) -> str:
        labels = [codec.format_label(i) for codec, i in self._unravel_index(index)]
        return f"({labels[0]},)" if len(labels) == 1 else f"({', '.join(labels)})"

    def _unravel_index(self, index: int) -> list[tuple[SpaceCodec, int]]:
        """Return each subcodec with its component of `index`, which may exceed 64 bits."""
        components = []
        for codec in reversed(self.subcodecs):
            index, subindex = divmod(index, codec.size)
            components.append((codec, subindex))
        return components[::-1]


class DictCodec(TupleCodec):
    """Dicts with fixed keys."""

    def __init__(self, subcodecs: dict[str, SpaceCodec]) -> None:
        super().__init__(list(subcodecs.values()))
        self.keys = list(subcodecs)

    def encode(self, value: dict[str, object]) -> int:
        return super().encode([value[key] for key in self.keys])

    def decode(self, index: int) -> dict[str, object]:
        return dict(zip(self.keys, super().decode(index), strict=True))

    def format_label(self, index: int) -> str:
        return ", ".join(
            f"{key}={codec.format_label(i)}"
            for key, (codec, i) in zip(self.keys, self._unravel_index(index), strict=True)
        )


class ArrayCodec(TupleCodec):
    """Arrays of a fixed shape."""

    def __init__(
        self, subcodecs: Sequence[SpaceCodec], shape: tuple[int, ...], dtype: DTypeLike | None
    ) -> None:
        super().__init__(subcodecs)
        self.shape, self.dtype = shape, dtype

    def encode(self, value: object) -> int:
        return TupleCodec.encode(self, np.asarray(value).ravel().tolist())

    def decode(self, index: int) -> np.ndarray:
        return np.array(super().decode(index), self.dtype).reshape(self.shape)

    def format_label(self, index: int) -> str:
        if len(self.subcodecs) == 1:
            return self.subcodecs[0].format_label(index)
        return super().format_label(index)


def _format_distinct_values(values: Sequence[float]) -> list[str]:
    """Format `values` with the fewest significant digits, at least 3, that distinguish them."""
    for digits in range(3, 18):
        texts = [f"{float(f'{value:.{digits}g}'):.15g}" for value in values]
        if len(set(texts)) == len(texts):
            break
    return texts
