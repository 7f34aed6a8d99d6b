"""Value prediction of actions, for a single seed, which has no other lanes to overlap with.

Each step depends on the previous action selection, which has a long latency. But a learner usually
repeats its last action in a state. The loop therefore continues with a predicted action, behind a
branch that compares it with the selected one. The processor predicts that branch, and executes the
next step speculatively. Predictions never change an action, and are not part of a learner's state.
"""

import numpy as np
from numpy.typing import NDArray

from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import assume_nonnegative, expect_false
from glie.training.struct_types import Record

# `prediction_copy` equals `prediction`. If the compiler could prove that, it would drop the branch.
_ENTRY_DTYPE = np.dtype(
    [("prediction", np.uint16), ("prediction_copy", np.uint16), ("last_action", np.uint32)]
)
# With more states a step is memory-bound, and a misprediction only delays its loads.
_MAX_PREDICTED_STATES = 4096


def create_action_predictor(n_seeds: int, n_states: int) -> NDArray[np.void]:
    """Return one entry per state, or an empty array where prediction gives no speedup."""
    return np.zeros(
        n_states if n_seeds == 1 and n_states <= _MAX_PREDICTED_STATES else 0, _ENTRY_DTYPE
    )


@kernel
def speculate_action(entry: Record, action: int) -> int:
    """Return `action`, with no data dependency on it if it was predicted.

    An action that is selected twice in a row becomes the prediction.
    """
    last_action, entry.last_action = entry.last_action, action
    if expect_false(action != entry.prediction):
        if action == last_action:
            entry.prediction = entry.prediction_copy = action
        return action
    return int(assume_nonnegative(np.int64(entry.prediction_copy)))
