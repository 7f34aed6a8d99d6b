"""The check that computed values fit in float64."""

import sys

import numpy as np

from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError

MAX_FLOAT = sys.float_info.max


def check_overflow(values: FloatArray | float) -> None:
    """Raise `GlieError` unless all `values`, which are finite in exact arithmetic, are finite."""
    if not np.isfinite(values).all():
        raise GlieError(
            f"the values overflow float64: an expected return exceeds {MAX_FLOAT:.2g} in "
            "magnitude. Scale the rewards down, or use a smaller gamma or horizon."
        )
