"""The samplers of `Distributions` on a learner's random stream, for use in kernels."""

import math
import sys
from typing import Any

from glie.kernels.decorators import kernel
from glie.kernels.structs import Struct
from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError

_PREFIX = "a kernel of the rule called "
_NORMAL_MESSAGE = _PREFIX + "random_normal(me, mean, std) with std negative or NaN."
_GAMMA_MESSAGE = _PREFIX + (
    "random_gamma(me, shape, scale) out of range: shape must be finite and above 0, and scale at "
    "least 0."
)
_DIRICHLET_MESSAGE = _PREFIX + "random_dirichlet(me, concentrations, out) with "
_OUTPUT_MESSAGE = _DIRICHLET_MESSAGE + "an out that does not hold one float per concentration."
_CONCENTRATION_MESSAGE = _DIRICHLET_MESSAGE + (
    "invalid concentrations: each must be finite and at least 0, and one must be above 0."
)
_MIN_LOG_WEIGHT = -sys.float_info.max


def get_rng(struct: Struct) -> Any:
    """Return a `Distributions` that advances `struct.rng`. A backend implements it."""
    raise GlieError("glie's random_* functions can only be called from a kernel.")


@kernel
def random_normal(learner: Struct, mean: float = 0.0, std: float = 1.0) -> float:
    """Sample a normal distribution from the seed's random stream. For use in a kernel.

    Args:
        learner: The learner, which the manual calls `me`.
        mean: The mean.
        std: The standard deviation, at least 0.

    Returns:
        The sample.

    Raises:
        GlieError: If `std` is negative or NaN.
    """
    if not std >= 0:
        raise GlieError(_NORMAL_MESSAGE)
    return float(get_rng(learner).normal(float(mean), float(std)))


@kernel
def random_gamma(learner: Struct, shape: float, scale: float = 1.0) -> float:
    """Sample a gamma distribution from the seed's random stream. For use in a kernel.

    Args:
        learner: The learner, which the manual calls `me`.
        shape: The shape parameter, finite and above 0.
        scale: The scale parameter, at least 0. The mean is shape·scale.

    Returns:
        The sample.

    Raises:
        GlieError: If a parameter is out of range.
    """
    if not (0 < shape < math.inf and scale >= 0):
        raise GlieError(_GAMMA_MESSAGE)
    return float(get_rng(learner).gamma(float(shape), float(scale)))


@kernel
def random_dirichlet(learner: Struct, concentrations: FloatArray, out: FloatArray) -> None:
    """Sample a Dirichlet distribution from the seed's random stream. For use in a kernel.

    A kernel cannot allocate, so the sample is written to `out`, such as a row of a `Table`.

    Args:
        learner: The learner, which the manual calls `me`.
        concentrations: One finite number per component, at least 0. A component with concentration
            0 gets probability 0.
        out: Receives the probabilities: a float array of the same length, or `concentrations`.

    Raises:
        GlieError: If `out` does not fit, a concentration is out of range, or all are 0.
    """
    if len(out) != len(concentrations) or out.dtype.type(0.5) != 0.5:
        raise GlieError(_OUTPUT_MESSAGE)
    # Gamma(c) = Gamma(c + 1)·U^(1/c) underflows for a small c, so the weights are logarithms.
    max_log_weight, total = -math.inf, 0.0
    for i in range(len(out)):
        concentration, log_weight = float(concentrations[i]), -math.inf
        if not 0 <= concentration < math.inf:
            raise GlieError(_CONCENTRATION_MESSAGE)
        if concentration > 0:
            log_weight = math.log(random_gamma(learner, concentration + 1, 1.0))
            log_weight -= get_rng(learner).exponential(1.0) / concentration
            log_weight = max(log_weight, _MIN_LOG_WEIGHT)
        out[i] = log_weight
        max_log_weight = max(max_log_weight, out[i])
    if max_log_weight == -math.inf:
        raise GlieError(_CONCENTRATION_MESSAGE)
    for i in range(len(out)):
        out[i] = math.exp(out[i] - max_log_weight)
        total += out[i]
    for i in range(len(out)):
        out[i] /= total
