"""The maximum and argmax over a row of action values, against NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest

from glie.backends.cpu.compiler import compiled
from glie.kernels.argmax import compute_masked_max, count_at_least, sample_index_at_least
from glie.kernels.struct_array import StructArray
from glie.kernels.structs import get_struct

pytestmark = pytest.mark.slow


def compile_row_scan(struct_type):
    def scan_rows(buffer, q, uniform_bits, maxima, counts, samples):
        learner = get_struct(struct_type, buffer, 0)
        for s in range(len(q)):
            maxima[s] = compute_masked_max(learner, q[s], s)
            counts[s] = count_at_least(learner, q[s], s, maxima[s])
            for j in range(len(uniform_bits)):
                samples[s, j] = sample_index_at_least(learner, q[s], s, maxima[s], uniform_bits[j])

    return compiled(scan_rows)


@pytest.mark.parametrize(
    ("n_actions", "masked"),
    [(1, False), (3, True), (7, False), (9, True), (64, False), (65, True), (150, False)],
)
def test_greedy_legal_actions_are_sampled_uniformly(n_actions, masked):
    rng = np.random.default_rng(n_actions)
    q = rng.integers(-3, 1, (60, n_actions)).astype(float)
    q[:20] = rng.normal(size=(20, n_actions))
    q[20] = 0
    legal = rng.random(q.shape) < (0.6 if masked else 1)
    legal[np.arange(60), rng.integers(n_actions, size=60)] = True
    constants = {"n_actions": n_actions, "masked": masked}
    structs = StructArray(1, state={}, settings={"legal": legal}, constants=constants, kernels={})
    uniform_bits = (np.arange(4096, dtype=np.uint64) << np.uint64(52)).view(np.int64)
    maxima, counts, samples = np.empty(60), np.empty(60, np.int64), np.empty((60, 4096), np.int64)
    compile_row_scan(structs.struct_type)(structs.buffer, q, uniform_bits, maxima, counts, samples)

    values = np.where(legal, q, -np.inf)
    is_greedy = values == values.max(axis=1, keepdims=True)
    assert (maxima == values.max(axis=1)).all()
    assert (counts == is_greedy.sum(axis=1)).all()
    assert (samples[:, 0] == is_greedy.argmax(axis=1)).all()
    for greedy_mask, row_samples in zip(is_greedy, samples, strict=True):
        frequencies = np.bincount(row_samples, minlength=n_actions)
        assert not frequencies[~greedy_mask].any()
        assert np.abs(frequencies[greedy_mask] - 4096 / greedy_mask.sum()).max() < 1

    # Called from Python, the same kernels use the reference definitions.
    learner = SimpleNamespace(legal=legal, checks_bounds=False, **constants)
    for s in range(60):
        assert compute_masked_max(learner, q[s], s) == maxima[s]
        assert count_at_least(learner, q[s], s, maxima[s]) == counts[s]
        sample = sample_index_at_least(learner, q[s], s, maxima[s], uniform_bits[67 * s])
        assert sample == samples[s, 67 * s]
