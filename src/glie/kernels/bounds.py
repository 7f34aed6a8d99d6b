"""Argument checks for the kernels that a user-defined rule can call.

Call each under `if learner.checks_bounds:`. That constant is true only in a struct that holds a
user-defined kernel, so built-in rules compile without the checks. The messages call the learner
`me`, as the manual does.
"""

from typing import Any

from glie.kernels.decorators import kernel
from glie.kernels.structs import Struct
from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError
from glie.utils.validation import MAX_COUNT

_PREFIX = "a kernel of the rule used an index out of range: "
_STATE_MESSAGE = _PREFIX + "a state passed to a glie function must be from 0 to len(me.q) - 1."
_ACTION_MESSAGE = (
    _PREFIX + "an action passed to a glie function must be from 0 to me.q.shape[1] - 1."
)
_ROW_MESSAGE = _PREFIX + (
    "a row passed to a glie function must hold me.n_actions contiguous values, as me.q[state] "
    "does in a control rule."
)
_COUNT_MESSAGE = _PREFIX + f"n in step_size(me, n) must be from 0 to {MAX_COUNT:,}."
_SELECTION_MESSAGE = (
    _PREFIX + "select_action must return a legal action from 0 to me.n_actions - 1."
)
_PROBABILITIES_MESSAGE = (
    "compute_action_probabilities must write a distribution to me.action_probabilities in every "
    "state, visited or not: values of at least 0 that sum to 1, with 0 for each illegal action."
)


@kernel
def check_state(learner: Struct, state: int) -> None:
    if not 0 <= state < len(learner.legal):
        raise GlieError(_STATE_MESSAGE)


@kernel
def check_pair(learner: Struct, state: int, action: int) -> None:
    check_state(learner, state)
    if not 0 <= action < learner.q.shape[1]:
        raise GlieError(_ACTION_MESSAGE)


@kernel
def check_step(learner: Struct, step: Any) -> None:
    """Check a `Step`, since a user-defined kernel can construct one for a built-in update."""
    check_pair(learner, step.state, step.action)
    check_state(learner, step.next_state)


@kernel
def check_row(learner: Struct, values: FloatArray, state: int) -> None:
    check_state(learner, state)
    if len(values) != learner.n_actions or (
        len(values) > 1 and values.strides[0] != values.itemsize
    ):
        raise GlieError(_ROW_MESSAGE)


@kernel
def check_count(count: int) -> None:
    if not 0 <= count <= MAX_COUNT:
        raise GlieError(_COUNT_MESSAGE)


@kernel
def check_selected_action(learner: Struct, state: int, action: int) -> None:
    if not (0 <= action < learner.n_actions and learner.legal[state, action]):
        raise GlieError(_SELECTION_MESSAGE)


@kernel
def check_action_probabilities(learner: Struct, state: int) -> None:
    total = 0.0
    for action in range(learner.n_actions):
        probability = learner.action_probabilities[action]
        if probability < 0 or (probability > 0 and not learner.legal[state, action]):
            raise GlieError(_PROBABILITIES_MESSAGE)
        total += probability
    if not abs(total - 1) < 1e-6:
        raise GlieError(_PROBABILITIES_MESSAGE)
