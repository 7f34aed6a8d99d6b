from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from solvers import reference
from solvers.reference import build_mdp

from glie import GlieError
from glie.solvers.dispatch import solve
from glie.solvers.markov import large_component, linear_system
from glie.solvers.performance_difference import decompose_value_gap
from glie.solvers.policy_evaluation import (
    compute_finite_horizon_start_values,
    compute_start_values,
    evaluate,
    find_recurrent_states,
)
from glie.solvers.policy_improvement import improve
from glie.solvers.reachability import find_reachable_states
from glie.utils.policies import compute_epsilon_greedy_policy


@pytest.fixture(params=["eliminate", "iterate", "reorder"])
def linear_solver(request, monkeypatch):
    """Force small components through each of the linear solvers that large ones use."""
    if request.param != "eliminate":
        monkeypatch.setattr(linear_system, "MAX_OPERATIONS_PER_EDGE", 0.0)
    if request.param == "reorder":
        monkeypatch.setattr(large_component, "RELATIVE_TOLERANCE", 0.0)


@pytest.mark.bounds
@pytest.mark.usefixtures("linear_solver")
@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_values_match_fractions(gamma):
    for seed in range(40):
        mdp = reference.build_random_mdp(seed, 6, rewards=(-1, 0, 0), termination_rate=0.06)
        mdp = reference.add_potential_shaping(mdp, seed) if seed % 2 else mdp
        policy = reference.sample_policy(mdp, seed)
        expected, evaluation = (
            reference.compute_values(mdp, policy, gamma),
            evaluate(mdp, policy, gamma=gamma),
        )
        np.testing.assert_allclose(
            evaluation.v, expected, rtol=0, atol=evaluation.error_bound + 1e-24
        )
        assert evaluation.error_bound < 1e-7
        np.testing.assert_array_equal(
            evaluation.trapped_states, reference.find_recurrent_states(mdp, policy)
        )


@pytest.mark.bounds
@pytest.mark.usefixtures("linear_solver")
def test_occupancy_and_length_match_dense_algebra():
    for seed in range(25):
        mdp = reference.build_random_mdp(seed, 12, termination_rate=0.1)
        policy = reference.sample_policy(mdp, seed)
        transitions, _ = reference.build_dense_chain(mdp, policy)
        evaluation = evaluate(mdp, policy, gamma=0.9)
        visits = np.linalg.solve(np.eye(12) - 0.9 * transitions.T, mdp.start)
        np.testing.assert_allclose(evaluation.occupancy, visits, atol=1e-10)
        steps = np.linalg.solve(np.eye(12) - (1 - 1e-12) * transitions.T, mdp.start).sum()
        assert evaluation.episode_length == (pytest.approx(steps) if steps < 1e8 else np.inf)


@pytest.mark.bounds
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_batch_evaluation_matches_reference(gamma, monkeypatch):
    monkeypatch.setattr("glie.solvers.policy_evaluation.MAX_OUTCOMES_PER_BATCH", 150)
    for seed in range(10):
        mdp = reference.build_random_mdp(seed, 6, rewards=(-1, 0), termination_rate=0.1)
        batch = np.array([reference.sample_policy(mdp, k) for k in range(11)])
        values, is_improper = compute_start_values(mdp, batch, gamma)
        finite_horizon_values = compute_finite_horizon_start_values(mdp, batch, 9, gamma)
        for k, policy in enumerate(batch):
            assert values[k] == pytest.approx(reference.compute_values(mdp, policy, gamma).mean())
            assert is_improper[k] == bool(len(reference.find_recurrent_states(mdp, policy)))
            transitions, reward = reference.build_dense_chain(mdp, policy)
            powers = sum(np.linalg.matrix_power(gamma * transitions, t) for t in range(9))
            assert finite_horizon_values[k] == pytest.approx(mdp.start @ powers @ reward)
            finite_horizon = evaluate(mdp, policy, gamma=gamma, horizon=9)
            np.testing.assert_allclose(finite_horizon.v, powers @ reward, atol=1e-12)
            np.testing.assert_allclose(finite_horizon.occupancy, mdp.start @ powers, atol=1e-12)


def build_corridor(n, step, goal):
    """Return a chain in which action 0 moves back and action 1 forward, to a terminal end."""
    rows = [(s, 0, max(s - 1, 0), 1, step, False) for s in range(n)]
    return build_mdp(
        rows
        + [(s, 1, min(s + 1, n - 1), 1, goal if s == n - 1 else step, s == n - 1) for s in range(n)]
    )


@pytest.mark.usefixtures("linear_solver")
def test_episode_length_of_1e39_has_full_precision():
    forward_probability, passage_time, total = Fraction(1, 2000), 0, 0
    for _ in range(12):  # the first passage time to the next cell
        passage_time = (1 + (1 - forward_probability) * passage_time) / forward_probability
        total += passage_time
    evaluation = evaluate(build_corridor(12, -1, -1), np.tile([0.9995, 0.0005], (12, 1)), gamma=1)
    assert evaluation.start_value == pytest.approx(-float(total), rel=1e-13)
    assert evaluation.episode_length == pytest.approx(float(total), rel=1e-13)
    assert not evaluation.trapped


def test_termination_probability_below_underflow_is_counted():
    policy = np.tile([0.9995, 0.0005], (1, 300, 1))
    values, is_improper = compute_start_values(build_corridor(300, 0, 1), policy, 1.0)
    assert (values[0], is_improper[0]) == (pytest.approx(1), False)
    assert compute_start_values(build_corridor(300, -1, -1), policy, 1.0)[0][0] == -np.inf


@pytest.mark.bounds
@pytest.mark.parametrize(("gamma", "epsilon"), [(0.99, 0.1), (1, 1), (1, 0.05)])
def test_large_grid_matches_scipy(gamma, epsilon):
    side = 60
    n, (row, column) = side**2, np.divmod(np.arange(side**2), side)
    directions = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    next_states = [
        (row + i).clip(0, side - 1) * side + (column + j).clip(0, side - 1) for i, j in directions
    ]
    terminated = np.arange(n) % 97 == 96
    mdp = build_mdp(
        [(s, a, next_states[a][s], 1, -1, terminated[s]) for s in range(n) for a in range(4)]
    )
    policy = compute_epsilon_greedy_policy(np.random.default_rng(0).random((n, 4)), epsilon)
    weights = gamma * (policy * ~terminated[:, None]).T.ravel()
    discounted_transitions = sparse.csc_array(
        (weights, (np.tile(np.arange(n), 4), np.concatenate(next_states)))
    )
    system = sparse.eye_array(n, format="csc") - discounted_transitions
    evaluation = evaluate(mdp, policy, gamma=gamma)
    np.testing.assert_allclose(evaluation.v, spsolve(system, -np.ones(n)), rtol=1e-7)
    np.testing.assert_allclose(evaluation.occupancy, spsolve(system.T, mdp.start), 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("rewards", "value"), [((-1, 0), -np.inf), ((0, 0), 0), ((3, -2), np.inf), ((1, -1), 0.5)]
)
def test_recurrent_class_value_follows_its_gain(rewards, value):
    rows = [
        (0, 0, 1, 1, 0, False),
        (1, 0, 2, 1, rewards[0], False),
        (2, 0, 1, 1, rewards[1], False),
    ]
    evaluation = evaluate(build_mdp(rows), [0, 0, 0], gamma=1)
    assert (evaluation.start_value, evaluation.episode_length) == (value, np.inf)
    assert evaluation.occupancy.tolist() == [1, np.inf, np.inf]
    assert evaluation.trapped_states.tolist() == [1, 2]
    assert "may not terminate" in repr(evaluation)


def test_unreachable_recurrent_class_is_not_trapped():
    mdp = build_mdp([(0, 0, 0, 1, 2, True), (1, 0, 1, 1, -1, False)])
    evaluation = evaluate(mdp, [0, 0], gamma=1)
    assert (evaluation.start_value, evaluation.v[1], evaluation.trapped) == (2, -np.inf, False)
    assert len(find_recurrent_states(mdp, np.ones((2, 1)))) == 0


def test_epsilon_greedy_value_of_cliff_walking():
    mdp = reference.build_gymnasium_mdp("CliffWalking-v1")
    policy = compute_epsilon_greedy_policy(solve(mdp, gamma=1).q, 0.1)
    assert evaluate(mdp, policy, gamma=1).start_value == pytest.approx(-50.800048, abs=1e-6)


MASKED = [(0, 0, 1, 1, 0, False), (1, 0, 2, 1, 1, True), (1, 1, 2, 1, 2, True)]


def test_rows_of_terminal_states_are_ignored():
    assert evaluate(build_mdp(MASKED), [0, 1, -1], gamma=1).v.tolist() == [2, 2, 0]
    assert (
        evaluate(build_mdp(MASKED), [[1, 0], [0.5, 0.5], [np.nan, 7]], gamma=1).start_value == 1.5
    )


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 2, 0], 'state "s1": 2 is not an action'),
        ([0, 0.5, 0], 'state "s1": 0.5 is not an action'),
        ([1, 0, 0], 'state "s0": action "a1" is not legal'),
        ([[1, 0], [0.5, 0.6], [0, 0]], 'state "s1": the chances sum to 1.1'),
        ([[1, 0], [1.2, -0.2], [0, 0]], 'state "s1": action "a1" has the chance -0.2'),
        ([[1, 0], [np.nan, 1], [0, 0]], 'state "s1": action "a0" has the chance nan'),
        ([0, 0], r"shape \(2,\)"),
        (["left", "right", "up"], "array of numbers"),
    ],
)
def test_invalid_policy_error_names_labels(policy, message):
    with pytest.raises(GlieError, match=message):
        evaluate(build_mdp(MASKED), policy)


def test_invalid_nonstationary_policy_error_names_step():
    with pytest.raises(GlieError, match='step 1, state "s0"'):
        evaluate(build_mdp(MASKED), [[0, 0, 0], [1, 0, 0]], horizon=2)


@pytest.mark.parametrize("gamma", [0.5, 0.99, 1])
@pytest.mark.parametrize("epsilon", [0, 0.25, 0.75])
def test_improvement_is_monotone_for_epsilon_soft_policies(gamma, epsilon):
    improvement_count = 0
    for seed in range(40):
        mdp = reference.build_random_mdp(
            seed, 5, rewards=(-2, -1, 0, 0) if gamma == 1 else (-1, 0, 2)
        )
        uniform = mdp.legal / mdp.legal.sum(axis=1, keepdims=True)
        old = (1 - epsilon) * reference.sample_policy(mdp, seed) + epsilon * uniform
        new = improve(mdp, old, epsilon=epsilon, gamma=gamma)
        assert (new >= epsilon * uniform).all()
        before, after = (
            reference.compute_values(mdp, old, gamma),
            reference.compute_values(mdp, new, gamma),
        )
        assert (after >= before - 1e-12).all()
        improvement_count += (after > before + 1e-6).any()
    assert improvement_count > 20


def test_repeated_improvement_reaches_epsilon_soft_optimum():
    mdp = reference.build_gymnasium_mdp("CliffWalking-v1")
    policy = np.full(mdp.legal.shape, 0.25)
    for _ in range(12):
        policy = improve(mdp, policy, epsilon=0.1, gamma=1)
    assert evaluate(mdp, policy, gamma=1).start_value == pytest.approx(-20.707677, abs=1e-6)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_state_gaps_sum_to_total_gap(gamma):
    for seed in range(80):
        mdp = reference.build_random_mdp(seed, 5, rewards=(-1, 0, 0, 0), termination_rate=0.1)
        mdp = reference.add_potential_shaping(mdp, seed) if seed % 2 else mdp
        solution, policy = solve(mdp, gamma=gamma), reference.sample_policy(mdp, seed)
        if np.isfinite(solution.start_value):
            gap = solution.start_value - reference.compute_values(mdp, policy, gamma).mean()
            assert decompose_value_gap(solution, policy).sum() == pytest.approx(gap, abs=1e-9)


def test_gap_is_attributed_to_suboptimal_state():
    mdp = build_mdp(MASKED)
    gaps = decompose_value_gap(solve(mdp, gamma=0.5), np.array([[1.0, 0], [1, 0], [0, 0]]))
    assert gaps.tolist() == [0, 0.5, 0]


def test_reachable_states_and_termination():
    mdp = build_mdp(
        [
            (0, 0, 0, 1, 0, False),
            (0, 1, 1, 1, 0, False),
            (1, 0, 0, 1, 0, False),
            (2, 0, 2, 1, 1, True),
        ]
    )
    reached, can_terminate = find_reachable_states(mdp)
    assert (reached.tolist(), can_terminate) == ([True, True, False], False)
    assert find_reachable_states(build_mdp(MASKED))[1]
