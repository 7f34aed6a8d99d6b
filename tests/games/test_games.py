import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from untrained import make_untrained_run

import glie
from glie.games.joint_policy_chain import JointPolicyChain

pytestmark = pytest.mark.slow

DILEMMA = glie.make("prisoners-dilemma")
C, D = "cooperate", "defect"


@pytest.fixture(scope="module")
def baseline():
    return glie.train("pricing", seeds=32)


def test_pricing_game_matches_published_prices_and_profits():
    game = glie.make("pricing")
    assert [*game.landmarks.values()] == pytest.approx([1.472927, 1.924981], abs=1e-6)
    assert (game.nash, game.monopoly) == pytest.approx((0.222927, 0.337490), abs=1e-6)
    assert game.actions[0][::14] == pytest.approx([1.427721, 1.970186], abs=1e-6)


@pytest.mark.parametrize("name", ["pricing", "cournot"])
def test_nash_and_monopoly_match_payoffs_of_three_firms(name):
    count = {"prices" if name == "pricing" else "quantities": 9}
    game = glie.make(name, firms=3, margin=0.5, memory=0, **count)  # both then lie on the grid
    nash, joint = (game.get_action_index(0, f"{level:.6g}") for level in game.landmarks.values())
    assert game.payoffs[0, :, nash, nash].argmax() == nash
    assert game.payoffs[2, nash, nash, nash] == pytest.approx(game.nash)
    assert game.payoffs[1, joint, joint, joint] == pytest.approx(game.monopoly)
    # All players start from the same table.
    assert make_untrained_run(game, glie.Sarsa()).rule.name == "sarsa"
    assert np.einsum("iii->i", game.payoffs[0]).argmax() == joint


def test_baseline_matches_published_profit_gain(baseline):
    # The standard deviation over seeds is about 0.11 in profit gain and 0.3 million in steps.
    assert baseline.grade().profit_gain.mean() == pytest.approx(0.849, abs=0.06)
    assert baseline.steps.mean() == pytest.approx(1.9e6, abs=0.25e6)
    assert baseline.converged.all()
    assert baseline.finished


def test_price_cut_is_punished_temporarily(baseline):
    deviator, rival = baseline.deviation(periods=25).actions.mean(axis=0).T
    assert deviator[1] < deviator[0] - 0.1
    assert rival[1] == pytest.approx(rival[0])
    assert rival[2] < rival[0] - 0.1
    assert rival[-1] == pytest.approx(rival[0], abs=0.03)
    line = glie.plot.deviation(baseline, Figure().add_subplot(), periods=25).lines[1]
    assert np.allclose(line.get_ydata(), rival)


def test_grade_matches_simulation_and_value_iteration(baseline):
    grade, game, states = baseline.grade(), baseline.world, np.arange(225)
    for i in range(3):
        (first, second), state, path = baseline.policy[i].argmax(axis=2), baseline.state[i], []
        for _ in range(300 + 840):
            path.append(state := 15 * first[state] + second[state])
        cycle = path[300:]
        assert np.allclose(game.payoffs.reshape(2, -1)[:, cycle].mean(axis=1), grade.payoffs[i])
        v, v_best, next_states = np.zeros(225), np.zeros(225), 15 * first[:, None] + np.arange(15)
        for _ in range(500):
            v = (game.payoffs[1][first] + 0.95 * v[next_states])[states, second]
            v_best = (game.payoffs[1][first] + 0.95 * v_best[next_states]).max(axis=1)
        assert (v_best - v)[cycle].mean() == pytest.approx(grade.best_response_gain[i, 1], abs=1e-6)


@pytest.mark.bounds
def test_learning_against_fixed_strategy_matches_induced_mdp():
    game = glie.Game([[3, 0], [5, 1]], actions=[C, D], start=(C, C), max_steps=70)
    rule = glie.Sarsa(alpha=0.1, epsilon=0.3)
    run = glie.train(game, [rule, "tit-for-tat"], steps=5000, seeds=3)

    def outcomes(last, action):
        yield 1, (action, last[0]), game.payoffs[0, action, last[0]], False

    mdp = glie.MDP.from_function(outcomes, (0, 0), [0, 1], gamma=0.95, max_steps=70)
    assert np.array_equal(run.q[:, 0], glie.train(mdp, rule, steps=5000, seeds=3).q)
    assert np.isnan(run.q[:, 1]).all()
    assert np.allclose(glie.solve(glie.against(game, "tit-for-tat")).q, glie.solve(mdp).q)


@pytest.mark.bounds
def test_asymmetric_game_with_memory_and_noise_learns_exact_values():
    def payoffs(a, b, c):
        return a * b, b - a, (c == b) + 0.1 * c

    game = glie.Game(payoffs, actions=[[0, 1], [0, 1, 2], [0, 1]], memory=2, noise=0.5, gamma=0.5)
    rivals = ["random", lambda history: history[0][2]]  # player 1 copies player 2, with a lag
    run = glie.train(game, [*rivals, glie.QLearning(alpha="1/n^0.8", epsilon=1)], steps=300_000)
    is_visited = run.visits[0, 2].sum(axis=1) > 100
    assert is_visited.sum() == 64
    exact = glie.solve(glie.against(game, rivals, player=2)).q
    assert 1e-3 < np.abs(run.q[0, 2, is_visited, :2] - exact[is_visited]).max() < 0.12
    assert game.history(game.state_of(past := ((1, 2, 0), (0, 1, 1)))) == past


@pytest.mark.parametrize(
    "rule", [glie.QLearning(), glie.NStepSarsa(n=3, ties="random", initial_q=0)]
)
def test_stable_policy_stop_occurs_in_exact_period(rule):
    for seed in range(3):
        stepwise = glie.train(DILEMMA, rule, steps=1, seed=seed, stop_stable=0)
        before = make_untrained_run(DILEMMA, rule).policy
        stable_count = 0
        while True:
            stable_count = (
                stable_count + 1 if np.array_equal(policy := stepwise.policy, before) else 0
            )
            if stable_count == 25:
                break
            before = policy
            stepwise.trainer.extend_budget(steps=1)
            stepwise.trainer.run()
        run = glie.train(DILEMMA, rule, seed=seed, stop_stable=25)
        assert run.steps[0] == stepwise.steps[0]
        assert np.array_equal(run.q, stepwise.q)


def test_seed_result_is_independent_of_batch():
    alone, batch = glie.train(DILEMMA, seed=6), glie.train(DILEMMA, seeds=9, workers=2)
    assert np.array_equal(alone.q[0], batch.q[6])
    assert not np.array_equal(batch.visits[0, 0], batch.visits[0, 1][[0, 2, 1, 3]])


def test_game_defaults_fill_only_unset_settings():
    rule = make_untrained_run(DILEMMA, glie.QLearning(initial_q=0, temperature=2)).rule
    assert rule == glie.QLearning(alpha=0.15, initial_q=0, temperature=2, ties="first")
    start = make_untrained_run(DILEMMA, glie.QLearning(), gamma=0.5).q
    assert np.array_equal(start[0], np.tile([3, 6], (2, 4, 1)))


def test_fixed_strategy_grade_and_deviation_match_closed_form():
    game = glie.Game([[3, 0], [5, 1]], actions=[C, D], start=(C, C), gamma=0.9)
    run = glie.train(game, "grim-trigger vs tit-for-tat", steps=5)
    grade = run.grade()
    assert (grade.cycles, grade.profit_gain[0], grade.equilibrium[0]) == ([[[C, C]]], 1, True)
    assert run.deviation(1, periods=3).payoffs[0].tolist() == [[3, 3], [0, 5], [5, 0], [1, 1]]
    myopic = glie.train(game, "grim-trigger vs tit-for-tat", steps=5, gamma=0.2).grade()
    # Permanent defection returns 5 + 0.2/0.8 against 3/0.8.
    assert myopic.best_response_gain[0, 1] == pytest.approx(1.5)


def test_limiting_distribution_matches_matrix_power():
    rng, game = np.random.default_rng(0), glie.make("prisoners-dilemma", memory=2)
    for _ in range(30):
        probabilities = rng.choice([0, 0, 1, 1, 0.3], (2, 16))
        policies = np.stack([probabilities, 1 - probabilities], axis=2)
        transitions = np.eye(16)  # the lazy chain is aperiodic, with the same limiting distribution
        for state, a, b in itertools.product(range(16), range(2), range(2)):
            transitions[state, state % 4 * 4 + 2 * a + b] += (
                policies[0, state, a] * policies[1, state, b]
            )
        expected = np.linalg.matrix_power(transitions / 2, 2**20)[5]
        assert np.allclose(
            JointPolicyChain(game, policies, 5).limiting_distribution, expected, atol=1e-7
        )


def test_payoff_formats_give_same_game():
    cells = {(C, C): (3, 3), (C, D): (0, 5), (D, C): (5, 0), (D, D): (1, 1)}
    arrays = [np.array([[3, 0], [5, 1]]), np.array([[3, 5], [0, 1]])]
    for payoffs in (cells, arrays, lambda a, b: cells[a, b]):
        game = glie.Game(payoffs, actions=[C, D])
        assert np.array_equal(game.payoffs, DILEMMA.payoffs)
        assert (game.nash, game.monopoly) == (1, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: glie.make("pricing", firms=5, memory=2),
            r"576,650,390,625 states would need .* GB",
        ),
        (lambda: glie.make("pricing", firms=30, memory=60), r"about 10\^2117 states"),
        (lambda: glie.train("pricing", seeds=10**7), "in 10,000,000 seeds would need"),
        (lambda: glie.Game([[(3, 3), (0, 5)], [(5, 0), (1, 1)]]), "use a dict"),
        (lambda: glie.Game([[1, np.nan], [0, 0]]), r"player 0's payoff for \(0, 1\)"),
        (lambda: glie.Game(lambda a, b: a, actions=2), r"for \(0, 0\) are 0. Give 2 finite"),
        (lambda: glie.Game({(C, C): (1, 1), (D, D): (0, 0)}), r"\('cooperate', 'defect'\)"),
        (lambda: glie.Game(np.eye(2), actions=3), "Make them agree"),
        (lambda: glie.train(DILEMMA, ["sarsa"] * 3), "has 2 players, not 3"),
        (lambda: glie.train(DILEMMA, episodes=5), "no episodes"),
        (lambda: glie.train(DILEMMA, gamma=1), "below 1"),
        (lambda: glie.train(DILEMMA, "monte-carlo"), "max_steps"),
        (lambda: glie.train(DILEMMA, "sarsa vs always:defct"), 'Did you mean "defect"'),
        (lambda: glie.train("cliff", "tit-for-tat"), "strategy for a game"),
        (lambda: glie.train("cliff", "sarsa vs sarsa"), "Give one rule"),
        (lambda: glie.solve("pricing"), "glie.against"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(glie.GlieError, match=message):
        call()


def test_nondeterministic_strategy_or_policy_raises():
    rng = np.random.default_rng(0)
    with pytest.raises(glie.GlieError, match="draws random numbers"):
        glie.against("prisoners-dilemma", lambda _: ["cooperate", "defect"][rng.integers(2)])
    with pytest.raises(glie.GlieError, match="draws random numbers"):
        glie.evaluate("gridworld", lambda _: int(rng.integers(4)))
