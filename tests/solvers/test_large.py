"""The methods for large MDPs, each against policy iteration with SciPy's sparse solver."""

import itertools

import numpy as np
import pytest
from solvers import reference

from glie import GlieError
from glie.solvers import discounted, gauss_seidel
from glie.solvers.dispatch import solve
from glie.solvers.markov import large_component, linear_system
from glie.solvers.model_statistics import compute_model_statistics
from glie.solvers.modified_policy_iteration import solve_modified_policy_iteration
from glie.solvers.policy_evaluation import evaluate
from glie.worlds.grid.builder import grid

pytestmark = pytest.mark.slow

SHAPES = ["random", "chain", "grid", "hub", "islands"]


def assert_valid_result(mdp, gamma, result, expected):
    """Check the error bound, to within the reference's rounding, and that actions are legal."""
    reference_error = 4e-16 * np.abs(expected).max() / (1 - gamma)
    assert np.abs(result.v - expected).max() <= result.error_bound + reference_error
    assert mdp.legal[np.arange(mdp.n_states), result.policy][~mdp.terminal].all()
    assert not result.v[mdp.terminal].any()
    assert not result.policy[mdp.terminal].any()


@pytest.mark.bounds
@pytest.mark.parametrize("shape", SHAPES)
def test_each_method_bounds_its_error_on_every_shape(shape, monkeypatch):
    monkeypatch.setattr(gauss_seidel, "MAX_WINDOW_ROUNDS", 3)  # so that passes stop unconverged
    for seed, gamma in enumerate([0.0, 0.5, 0.9, 0.99, 0.999] * 4):
        mdp = reference.build_structured_mdp(shape, 1 + seed**2 // 2, seed)
        expected, statistics = (
            reference.compute_sparse_optimum(mdp, gamma),
            compute_model_statistics(mdp),
        )
        for tolerance in (1.0, 1e-3, 1e-8):
            assert_valid_result(
                mdp,
                gamma,
                solve_modified_policy_iteration(mdp, gamma, tolerance, statistics),
                expected,
            )
            for result in itertools.islice(
                gauss_seidel.iterate_gauss_seidel(mdp, gamma, tolerance, statistics), 3
            ):
                assert_valid_result(mdp, gamma, result, expected)


@pytest.mark.bounds
@pytest.mark.parametrize("shape", SHAPES)
def test_selected_method_meets_tolerance(shape, monkeypatch):
    monkeypatch.setattr(discounted, "SMALL_MDP_MAX_STATES", 0)
    for seed, gamma in enumerate([0.0, 0.9, 0.99, 0.999] * 3):
        mdp = reference.build_structured_mdp(shape, 300 if shape == "random" else 1600, seed)
        expected = reference.compute_sparse_optimum(mdp, gamma)
        for tolerance in (1e-2, 1e-6):
            solution = solve(mdp, gamma=gamma, tolerance=tolerance)
            assert solution.error_bound <= tolerance
            assert_valid_result(mdp, gamma, solution, expected)
            policy_values = reference.compute_sparse_values(mdp, solution.policy, gamma)
            assert np.abs(policy_values - expected).max() <= 2 * tolerance


@pytest.mark.parametrize(
    ("shape", "method"),
    [
        ("random", "modified-policy-iteration"),
        ("hub", "modified-policy-iteration"),
        ("grid", "gauss-seidel"),
    ],
)
def test_method_selection_follows_graph_shape(shape, method):
    for seed in (1, 2, 3):  # seed 0 makes the hub terminal, and so no hub
        assert solve(reference.build_structured_mdp(shape, 6400, seed), gamma=0.8).method == method


def test_large_epsilon_soft_optimum_satisfies_bellman_equation():
    mdp = reference.build_structured_mdp("grid", 2500, 1)
    solution = solve(mdp, gamma=0.9, epsilon=0.2)
    q, legal = (
        reference.compute_sparse_q(mdp, solution.v, 0.9)[~mdp.terminal],
        mdp.legal[~mdp.terminal],
    )
    backed_up = 0.8 * q.max(axis=1) + 0.2 * q.mean(axis=1, where=legal)
    np.testing.assert_allclose(backed_up, solution.v[~mdp.terminal], rtol=0, atol=2e-6)


@pytest.mark.bounds
@pytest.mark.parametrize("rewards", [(-1, 0, 0), (-2, -1, 0, 1)])
def test_warm_start_preserves_undiscounted_optimum(rewards, monkeypatch):
    monkeypatch.setattr(discounted, "SMALL_MDP_MAX_STATES", 0)
    for seed in range(150):
        mdp = reference.build_random_mdp(seed, rewards=rewards)
        mdp = reference.add_potential_shaping(mdp, seed) if seed % 2 else mdp
        expected = reference.compute_optimum(mdp, 1)
        if (expected == np.inf).any():
            with pytest.raises(GlieError, match="unbounded"):
                solve(mdp, gamma=1)
        else:
            solution = solve(mdp, gamma=1)
            np.testing.assert_allclose(
                solution.v, expected, rtol=0, atol=solution.error_bound + 1e-24
            )
            np.testing.assert_allclose(
                reference.compute_values(mdp, solution.chances, 1), expected, atol=1e-9
            )


@pytest.mark.parametrize("step_reward", [-1, 0])
def test_large_undiscounted_stochastic_grid(step_reward):
    rows = ["S" + "." * 49, *["." * 50, "." * 20 + "X" + "." * 29] * 24, "." * 49 + "G"]
    mdp = grid(rows, slip=0.2, step_reward=step_reward)
    solution = solve(mdp, gamma=1)
    assert solution.error_bound <= 1e-6
    np.testing.assert_allclose(
        reference.compute_sparse_values(mdp, solution.policy, 1), solution.v, rtol=0, atol=1e-7
    )
    assert (reference.compute_sparse_q(mdp, solution.v, 1).max(axis=1) <= solution.v + 1e-10).all()


@pytest.mark.bounds
def test_gauss_seidel_replaces_bicgstab_after_breakdown(monkeypatch):
    mdp = grid(["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"], slip=0.2, step_reward=-1)
    policy = solve(mdp, gamma=0.99).policy
    monkeypatch.setattr(linear_system, "MAX_OPERATIONS_PER_EDGE", 0.0)
    monkeypatch.setattr(large_component.linalg, "bicgstab", lambda _, b, **__: (b * np.nan, -10))
    monkeypatch.delattr(large_component.LargeComponentSolver, "_factorize")
    evaluation = evaluate(mdp, policy, gamma=1)
    np.testing.assert_allclose(
        evaluation.v, reference.compute_sparse_values(mdp, policy, 1), rtol=0, atol=1e-9
    )
    assert evaluation.error_bound < 1e-8
