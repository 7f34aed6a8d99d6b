"""Normally distributed rewards as a finite set of outcomes."""

from statistics import NormalDist

import numpy as np

from glie.utils.array_types import FloatArray

QUANTILE_COUNT = 101


def discretize_normal(deviation: float) -> FloatArray:
    """Return equally likely quantiles of N(0, `deviation`²), scaled to have that exact variance."""
    levels = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    z = np.array(list(map(NormalDist().inv_cdf, levels)))
    quantiles: FloatArray = deviation * z / z.std()
    return quantiles
