"""An indexed max-heap of state-action pairs, stored in a learner. A pair is queued at most once.

`heapq` is unsuitable: it needs a list that compiled code allocates, and has no increase-key.
"""

import numpy as np

from glie.kernels.decorators import kernel
from glie.kernels.struct_array import Table
from glie.kernels.structs import Struct
from glie.utils.state_validation import StateValidator

_NOT_QUEUED = -1


def declare_queue_fields(n_pairs: int) -> dict[str, int | Table]:
    """Return the entries that the queue needs in a rule's `memory`."""
    return {
        "n_queued": 0,
        "queue": Table((n_pairs,), [("priority", np.float64), ("pair", np.int64)]),
        "heap_index": Table((n_pairs,), np.int64, _NOT_QUEUED),
    }


def validate_queue(saved: StateValidator) -> None:
    """Check that the saved `queue.pair` and `heap_index` are in range and mutually inverse."""
    heap_indices, n_pairs = saved["heap_index"], saved["queue"].shape[1]
    saved.within("n_queued", 0, n_pairs + 1)
    saved.within("queue.pair", 0, n_pairs)
    saved.within("heap_index", _NOT_QUEUED, n_pairs)
    queued_counts = (heap_indices != _NOT_QUEUED).sum(axis=1)
    saved.check_consistency(queued_counts == saved["n_queued"], "n_queued")
    is_inverse = np.take_along_axis(heap_indices, saved["queue.pair"], axis=1) == np.arange(n_pairs)
    saved.check_consistency(is_inverse[np.arange(n_pairs) < saved["n_queued"][:, None]], "queue")


@kernel
def push_pair(learner: Struct, pair: int, priority: float) -> None:
    """Insert `pair`. If it is already queued, keep the higher of the two priorities."""
    index = learner.heap_index[pair]
    if index == _NOT_QUEUED:
        index = learner.n_queued
        learner.n_queued += 1
    elif learner.queue[index].priority >= priority:
        return
    while index > 0:
        parent = (index - 1) >> 1
        if learner.queue[parent].priority >= priority:
            break
        _set_entry(learner, index, learner.queue[parent].pair, learner.queue[parent].priority)
        index = parent
    _set_entry(learner, index, pair, priority)


@kernel
def pop_max_pair(learner: Struct) -> int:
    """Remove and return the pair with the highest priority. The queue must not be empty."""
    max_pair: int = learner.queue[0].pair
    learner.n_queued -= 1
    pair, priority = learner.queue[learner.n_queued].pair, learner.queue[learner.n_queued].priority
    index = 0
    while 2 * index + 1 < learner.n_queued:
        child = 2 * index + 1
        # child + 1 may equal n_queued. That entry is the one being sifted down, so it is valid.
        child += learner.queue[child + 1].priority > learner.queue[child].priority
        if learner.queue[child].priority <= priority:
            break
        _set_entry(learner, index, learner.queue[child].pair, learner.queue[child].priority)
        index = child
    _set_entry(learner, index, pair, priority)
    learner.heap_index[max_pair] = _NOT_QUEUED
    return max_pair


@kernel
def _set_entry(learner: Struct, index: int, pair: int, priority: float) -> None:
    learner.queue[index].pair, learner.queue[index].priority = pair, priority
    learner.heap_index[pair] = index
