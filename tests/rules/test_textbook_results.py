"""Published learning results, and those of an independent implementation.

A result passes within four standard errors of the difference, plus half of its last printed digit.
"""

import numpy as np
import pytest
from untrained import make_untrained_run

import glie

pytestmark = pytest.mark.slow

GRID, CLIFF = glie.make("gridworld"), glie.make("cliff")


def assert_mean(samples, expected, resolution, reference_seed_count):
    """Where the seed count of a result is unknown, `reference_seed_count` is that of the book."""
    error = np.std(samples, ddof=1) * np.sqrt(1 / len(samples) + 1 / reference_seed_count)
    assert np.mean(samples) == pytest.approx(expected, abs=4 * error + resolution / 2)


def assert_proportion(flags, percent, reference_seed_count):
    proportion = np.clip(percent / 100, 0.005, 0.995)  # what 0% and 100% may have been rounded from
    error = np.sqrt(proportion * (1 - proportion) * (1 / len(flags) + 1 / reference_seed_count))
    assert np.mean(flags) == pytest.approx(percent / 100, abs=4 * error + 0.005)


def measure_each_episode(world, rule, episodes, seeds, measure):
    run, rows = make_untrained_run(world, rule, episodes=episodes, seeds=seeds), []
    for episode in range(1, episodes + 1):
        run.trainer.run(episodes=episode, workers=1)
        rows.append(measure(run))
    return np.array(rows)


def compute_rms_error(run):
    """Return the RMS error on a random walk, whose values are linear between its two rewards."""
    n = run.world.n_states
    exact_values = np.linspace(0 if n == 7 else -1, 1, n)
    return np.sqrt(((run.v - exact_values)[:, 1:-1] ** 2).mean(axis=1))


@pytest.mark.parametrize(
    ("rule_class", "episodes", "optimal", "trapped", "negative"),
    [
        (glie.Sarsa, 100, 32, 68, 89),
        (glie.QLearning, 100, 94, 0, 0),
        (glie.Sarsa, 1000, 96, 0, 89),
        (glie.QLearning, 1000, 94, 0, 0),
    ],
)
def test_sarsa_is_temporarily_trapped_and_q_learning_is_not(
    rule_class, episodes, optimal, trapped, negative
):
    run = glie.train(GRID, rule_class(alpha=0.01, epsilon=0.1), episodes=episodes, seeds=1000)
    grade, states, actions = run.grade(), list(GRID.state_labels), list(GRID.action_labels)
    towards_hazards = run.q[
        :,
        [states.index("0,1"), states.index("1,0")],
        [actions.index("right"), actions.index("down")],
    ]
    assert_proportion(grade.optimal, optimal, 1000)
    assert_proportion(grade.trapped, trapped, 1000)
    assert_proportion((towards_hazards < 0).any(axis=1), negative, 1000)


@pytest.mark.parametrize(
    ("epsilon", "episodes", "seeds", "optimal", "trapped"),
    [("1/k", 1000, 400, 42, 23), ("1/k", 10_000, 150, 43, 22), ("1/k^0.25", 10_000, 400, 100, 0)],
)
def test_monte_carlo_stalls_when_epsilon_decays_fast(epsilon, episodes, seeds, optimal, trapped):
    rule = glie.MonteCarlo(alpha="1/n", epsilon=epsilon)
    grade = glie.train(GRID, rule, episodes=episodes, seeds=seeds // 2).grade()
    assert_proportion(grade.optimal, optimal, seeds)
    assert_proportion(grade.trapped, trapped, seeds)


@pytest.mark.parametrize(
    ("rule_class", "expected"),
    [(glie.QLearning, -50.2), (glie.Sarsa, -26.7), (glie.ExpectedSarsa, -20.7)],
)
def test_returns_on_the_cliff_after_400_episodes(rule_class, expected):
    run = glie.train(CLIFF, rule_class(alpha=0.5, epsilon=0.1), episodes=500, seeds=300)
    assert_mean(run.curves.returns[:, 400:].mean(axis=1), expected, 0.1, 500)


@pytest.mark.parametrize(
    ("rule_class", "expected"),
    [
        (glie.Sarsa, (-139, -72, -73)),
        (glie.QLearning, (-150, -80, -75)),
        (glie.ExpectedSarsa, (-134, -56, -44)),
    ],
)
def test_returns_on_the_cliff_in_the_first_100_episodes(rule_class, expected):
    for alpha, expected_return in zip((0.1, 0.5, 1), expected, strict=True):
        run = glie.train(CLIFF, rule_class(alpha=alpha, epsilon=0.1), episodes=100, seeds=300)
        assert_mean(run.curves.returns.mean(axis=1), expected_return, 1, 500)


@pytest.mark.parametrize(
    ("rule", "expected", "resolution"),
    [
        (glie.TD0(alpha=0.05, initial_q=0.5), 0.0355, 1e-4),
        (glie.MonteCarloPrediction(alpha=0.02, initial_q=0.5, first_visit=False), 0.083, 1e-3),
    ],
)
def test_errors_on_the_five_state_random_walk(rule, expected, resolution):
    run = glie.train("random-walk", rule, episodes=100, seeds=1000)
    assert_mean(compute_rms_error(run), expected, resolution, 100)
    np.testing.assert_allclose(run.grade().rms_error, compute_rms_error(run), atol=1e-6)


@pytest.mark.parametrize(
    ("n", "alpha", "expected"), [(1, 0.8, 0.345), (4, 0.4, 0.263), (32, 0.1, 0.362)]
)
def test_errors_on_the_nineteen_state_random_walk(n, alpha, expected):
    world, rule = glie.make("random-walk", states=19), glie.NStepTD(n=n, alpha=alpha)
    assert_mean(
        measure_each_episode(world, rule, 10, 500, compute_rms_error).mean(axis=0),
        expected,
        1e-3,
        100,
    )


def test_double_q_learning_removes_the_maximisation_bias():
    world = glie.make("maximisation-bias")
    single, double = (
        glie.train(
            world, rule_class(alpha=0.1, epsilon=0.1), episodes=300, seeds=2000
        ).curves.lengths
        == 2
        for rule_class in (glie.QLearning, glie.DoubleQLearning)
    )  # "left" takes two steps
    assert_proportion(single[:, single.mean(axis=0).argmax()], 94, 10_000)
    assert_proportion(single[:, -1], 12, 10_000)
    assert_proportion(double[:, -1], 7, 10_000)


@pytest.mark.parametrize(("planning_steps", "episodes"), [(0, 25), (5, 5), (50, 3)])
def test_planning_shortens_the_dyna_maze(planning_steps, episodes):
    rule = glie.DynaQ(alpha=0.1, epsilon=0.1, planning_steps=planning_steps)
    lengths = glie.train("dyna-maze", rule, episodes=episodes, seeds=200).curves.lengths
    mean, error = lengths.mean(axis=0), lengths.std(axis=0) * np.sqrt(1 / 200 + 1 / 30)
    assert mean[-1] - 4 * error[-1] < 25
    assert (mean + 4 * error)[:-1].min() > 25


@pytest.mark.parametrize(
    ("world", "gaps"),
    [
        ("FrozenLake-v1", (0, 1.8, 1.8)),
        ("FrozenLake8x8-v1", (0, 4.1, 8.2)),
        ("Taxi-v4", (0, 0, 0.7)),
        ("CliffWalking-v1", (0, 28.3, 28.3)),
    ],
)
def test_median_gaps_after_ten_million_steps(world, gaps):
    for rule_class, gap in zip((glie.QLearning, glie.Sarsa, glie.MonteCarlo), gaps, strict=True):
        rule = rule_class(alpha="1/n^0.6", epsilon="exp:1:0.01")
        actual = (
            100 * glie.train(world, rule, gamma=0.99, steps=10**7, seeds=6).grade().relative_gap
        )
        error = 1.25 * actual.std(ddof=1) * np.sqrt(2 / 6)  # of the difference of two medians
        assert np.median(actual) == pytest.approx(gap, abs=4 * error + 0.1), rule_class.name


def test_sample_mean_monte_carlo_is_trapped_on_the_cliff():
    rule = glie.MonteCarlo(alpha="1/n", epsilon=0.1)
    run = glie.train("CliffWalking-v1", rule, gamma=0.99, steps=300_000, seeds=100)
    assert_proportion(run.grade().trapped, 67, 100)
