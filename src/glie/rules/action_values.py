"""The action values of one state, as a value that TD targets take instead of a table."""

from typing import NamedTuple

from glie.kernels.argmax import compute_masked_max
from glie.kernels.decorators import kernel
from glie.kernels.learner import Learner
from glie.utils.array_types import FloatArray


class ActionValues(NamedTuple):
    """Q(S, ·), with what determines the legal actions of S.

    Attributes:
        values: One value per action, from a table or any other source.
        action_space: Any struct with `n_actions`, `masked` and the masks `legal`; nothing else of
            it is read. The first two are compile-time constants of its type, so a maximum compiles
            to a few vector instructions, which read no mask unless `masked` is true.
        state: S, the row of `legal` that applies.
    """

    values: FloatArray
    action_space: Learner
    state: int


@kernel
def compute_max(q: ActionValues) -> float:
    """Return max Q(S, ·) over the legal actions."""
    return compute_masked_max(q.action_space, q.values, q.state)
