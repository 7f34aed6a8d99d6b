"""Linear solves on Markov chains, against dense algebra and closed forms."""

import numpy as np
import pytest

from glie.solvers.markov.chain import MarkovChain
from glie.solvers.markov.linear_system import (
    MIN_ITERATIVE_EDGES,
    BellmanSystem,
    compute_values_and_visits,
)

NODE_COUNT, OUT_DEGREE = 500, 50


@pytest.mark.parametrize("is_fast_mixing", [True, False])
def test_values_and_visits_match_dense_solve(is_fast_mixing):
    rng, gamma = np.random.default_rng(0), 0.999
    target = (
        np.arange(NODE_COUNT)[:, None] + 1 + np.arange(OUT_DEGREE) * (NODE_COUNT // OUT_DEGREE)
    ) % NODE_COUNT
    probability = rng.random((NODE_COUNT, OUT_DEGREE))
    if not is_fast_mixing:  # a ring, on which unpreconditioned iteration does not converge
        probability[:, 0] = 1e6
    probability /= probability.sum(axis=1, keepdims=True)
    chain = MarkovChain(
        np.arange(NODE_COUNT + 1) * OUT_DEGREE,
        target.ravel().astype(np.int32),
        probability.ravel(),
        np.zeros(NODE_COUNT),
    )
    assert len(chain.target) >= MIN_ITERATIVE_EDGES
    transitions, reward, start = (
        np.zeros((NODE_COUNT, NODE_COUNT)),
        rng.normal(1, size=NODE_COUNT),
        np.eye(NODE_COUNT)[0],
    )
    np.put_along_axis(transitions, target, probability, axis=1)
    v, visits = compute_values_and_visits(chain, reward, start, gamma)
    system = np.eye(NODE_COUNT) - gamma * transitions
    assert v == pytest.approx(np.linalg.solve(system, reward), rel=1e-8)
    assert visits == pytest.approx(np.linalg.solve(system.T, start), abs=1e-6)


def test_limiting_distribution_is_accurate_when_transitions_are_rare():
    # Node 0 enters the class {1, 2} with probability 1/4, and otherwise the absorbing node 3.
    rare = 1e-18
    probability = np.array([0.25, 0.75, 1 - rare, rare, 3 * rare, 1 - 3 * rare, 1])
    target = np.array([1, 3, 1, 2, 1, 2, 3], np.int32)
    chain = MarkovChain(np.array([0, 2, 4, 6, 7]), target, probability, np.zeros(4))
    distribution = BellmanSystem(chain, 1.0).compute_limiting_distribution(np.eye(4)[0])
    np.testing.assert_allclose(distribution, [0, 3 / 16, 1 / 16, 3 / 4], rtol=1e-14)
