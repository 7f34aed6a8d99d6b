"""Reads the terms of an update by calling the learner's own kernels."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glie.backends.cpu.compiler import compiled
from glie.kernels.learner import best_value, step_size
from glie.kernels.structs import StructType, get_struct
from glie.rules.exploration import compute_exploration_rate
from glie.training.trainer import Trainer


class LearnerQuantities(NamedTuple):
    """The step size α at an update count, and one state's ε, max Q and Σ π·Q."""

    alpha: float
    epsilon: float
    best_value: float
    policy_value: float


def inspect_learner(
    trainer: Trainer, *, state: int = 0, update_count: int = 1
) -> LearnerQuantities:
    """Return the quantities of the first seed's learner."""
    learners = trainer.runner.learners[0]
    return LearnerQuantities(
        *_compile_reader(learners.struct_type)(
            learners.buffer, np.int64(state), np.int64(update_count)
        )
    )


@cache
def _compile_reader(struct_type: StructType) -> Callable[..., tuple[float, float, float, float]]:
    def read_quantities(
        buffer: NDArray[np.uint8], state: int, update_count: int
    ) -> tuple[float, float, float, float]:
        learner = get_struct(struct_type, buffer, 0)
        return (
            step_size(learner, update_count),
            compute_exploration_rate(learner, state),
            best_value(learner, state),
            learner.policy_value(state),
        )

    return compiled(read_quantities)
