"""Static types for the arguments of kernels whose attributes only Numba can resolve."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

type StructBuffer = NDArray[np.uint8]
"""The `buffer` of a `StructArray`, in which `get_struct` locates one struct."""


class Record(Protocol):
    """A struct, or a row of a structured array. Its fields are declared where it is allocated."""

    def __getattr__(self, name: str) -> Any: ...
    def __setattr__(self, name: str, value: object) -> None: ...
