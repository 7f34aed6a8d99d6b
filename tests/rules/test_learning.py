"""Each rule converges to its exact fixed point, and explores with the specified probabilities."""

import numpy as np
import pytest
from rules import reference
from rules.cases import (
    CASES,
    CONTROL_CLASSES,
    GAMMA,
    RULE_CLASSES,
    SMALL_WORLD,
    Case,
    drop_unsupported,
    make_random_policy,
    make_world,
    train_recorded,
)

import glie

pytestmark = pytest.mark.slow

LEGAL = SMALL_WORLD.legal


def assert_converges_to(estimates, expected, alternative):
    """Assert that the mean over seeds matches `expected`, and not `alternative`.

    The tolerance is four standard errors, plus 5% of the distance between the two for the remaining
    bias from the initial Q.
    """
    error = estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates))
    tolerance = 4 * error + np.abs(expected - alternative).max() / 20
    assert (np.abs(estimates.mean(axis=0) - expected) <= tolerance).all()
    assert (np.abs(estimates.mean(axis=0) - alternative) > tolerance).any()


@pytest.mark.parametrize(
    "rule",
    [
        *(
            rule_class(**drop_unsupported(rule_class, {"epsilon": 0.7, "alpha": "5/(4+n)"}))
            for rule_class in CONTROL_CLASSES
        ),
        glie.OffPolicyMonteCarlo(alpha="5/(4+n)", epsilon=0.7, weighting="ordinary"),
        glie.SarsaLambda(alpha="5/(4+n)", epsilon=0.7, traces="accumulating", lam=0.5),
        glie.QLambda(alpha="5/(4+n)", epsilon=0.7, traces="accumulating", lam=0.5),
    ],
    ids=lambda rule: rule.name,
)
def test_control_converges_to_its_fixed_point_in_a_stochastic_world(rule):
    expected, alternative = glie.solve(SMALL_WORLD).q, glie.solve(SMALL_WORLD, epsilon=0.7).q
    expected, alternative = (expected, alternative) if rule.off_policy else (alternative, expected)
    run = train_recorded(SMALL_WORLD, rule, steps=50_000, seeds=12)
    assert_converges_to(run.q[:, LEGAL], expected[LEGAL], alternative[LEGAL])


@pytest.mark.parametrize(
    "rule_class", [rule_class for rule_class in RULE_CLASSES if rule_class.predicts]
)
def test_prediction_converges_to_the_values_of_the_policy(rule_class):
    policy = glie.solve(SMALL_WORLD, epsilon=0.5).policy
    expected, alternative = (
        glie.evaluate(SMALL_WORLD, p).v for p in (policy, make_random_policy(SMALL_WORLD, 0))
    )
    run = train_recorded(SMALL_WORLD, rule_class(policy, alpha="5/(4+n)"), steps=50_000, seeds=12)
    assert_converges_to(run.v, expected, alternative)


@pytest.mark.parametrize("rule_class", [glie.DynaQ, glie.PrioritisedSweeping])
def test_planners_weight_a_rare_outcome_by_its_frequency(rule_class):
    rows = [(0, 0, 1, 0.9, 1, True), (0, 0, 2, 0.1, -19, True), (0, 1, 1, 1, 0, True)]
    run = train_recorded(make_world(rows), rule_class(epsilon=1), steps=20_000, seeds=8)
    assert (run.q[:, 0, 0] < 0).all()
    assert run.q[:, 0, 0].mean() == pytest.approx(-1, abs=0.5)


def test_dyna_q_plus_detects_a_change_that_dyna_q_misses():
    def get_final_greedy_action(rule):
        agent = glie.Agent(rule, 2, 4, gamma=0.5)
        agent.learn(0, 1, 0, 1, terminated=True)  # the reward is 5 later
        agent.learn(0, 0, 1, 1, terminated=True)
        for _ in range(500):
            action = agent.act(0, [1, 1, 0, 0])
            agent.learn(0, action, (1, 5)[action], 1, terminated=True)
        return agent.act(0, greedy=True)

    settings = {"alpha": 0.5, "epsilon": 0, "model_span": 1}
    assert get_final_greedy_action(glie.DynaQ(**settings)) == 0
    assert get_final_greedy_action(glie.DynaQPlus(**settings, kappa=0.1)) == 1


@pytest.mark.parametrize(
    "case",
    [
        *(case for case in CASES if case.values[0].name in ("ExpectedSarsa", "MonteCarlo", "TD0")),
        *(
            pytest.param(
                Case("ExpectedSarsa", SMALL_WORLD, {"alpha": 0.2, method: rate}),
                id=f"{method}-{rate}",
            )
            for method in ("temperature", "ucb")
            for rate in (0.7, "1/k^0.25")
        ),
    ],
)
def test_actions_are_sampled_with_the_textbook_probabilities(case):
    run, world = train_recorded(case.world, case.rule, steps=3000), case.world
    initial_q = np.where(world.terminal[:, None], 0, case.initial_q).tolist()
    reference_rule = getattr(reference, case.name)(world.legal, GAMMA, initial_q, **case.settings)
    deviation, variance = np.zeros(4), np.zeros(4)
    for _, s, a, r, s2, probability, terminated, truncated in run.trainer.pop_transitions()[
        0
    ].tolist():
        policy = reference_rule.get_policy(s)
        assert 0 < probability == pytest.approx(policy[a])
        for action, p in policy.items():
            deviation[action] += (action == a) - p
            variance[action] += p * (1 - p)
        reference_rule.step(s, a, r, s2, None, terminated, truncated)
    assert (np.abs(deviation) <= 4 * np.sqrt(variance)).all()
    np.testing.assert_allclose(run.q[0], reference_rule.q, atol=1e-9)


def test_optimistic_initialization_finds_a_reward_that_epsilon_greedy_misses():
    """Action 0 in twelve consecutive states gives reward 10. Action 1 gives 0.1 and terminates."""
    rows = [
        (s, a, s + 1, 1, (10 * (s == 11), 0.1)[a], a == 1 or s == 11)
        for s in range(12)
        for a in (0, 1)
    ]
    combination_lock = make_world(rows, gamma=0.9, start=0)

    def compute_success_rate(rule):
        return (
            (
                train_recorded(combination_lock, rule, episodes=3000, seeds=10)
                .q[:, :12, :2]
                .argmax(axis=2)
                == 0
            )
            .all(axis=1)
            .mean()
        )

    assert compute_success_rate(glie.ExpectedSarsa(alpha=1, epsilon=0.1)) == 0
    assert compute_success_rate(glie.ExpectedSarsa(alpha=1, epsilon=0, initial_q=10)) == 1


def test_ucb_pulls_the_worse_arm_logarithmically_often():
    """The worse arm is pulled while c·√(ln t / n) exceeds the gap of 1 plus the other's bonus."""
    arms = make_world([(0, 0, 1, 1, 1, True), (0, 1, 1, 1, 0, True)])
    for steps in (1000, 100_000):
        pulls = train_recorded(arms, glie.ExpectedSarsa(alpha=1, ucb=2), steps=steps).visits[
            0, 0, 1
        ]
        bonus_scale = 2 * np.sqrt(np.log(steps))
        assert pulls == pytest.approx(
            (bonus_scale / (1 + bonus_scale / np.sqrt(steps))) ** 2, abs=1
        )


def test_softmax_does_not_overflow():
    arms = make_world([(0, 0, 1, 1, 1e6, True), (0, 1, 1, 1, -1e6, True)])
    run = train_recorded(arms, glie.ExpectedSarsa(alpha=1, temperature=0.001), steps=100)
    assert run.visits[0, 0, 0] >= 99
    assert run.q[0, 0, 0] == 1e6


def test_exploring_starts_are_uniform_over_states_and_legal_actions():
    transitions = train_recorded(
        SMALL_WORLD, glie.MonteCarloExploringStarts(), episodes=20_000
    ).trainer.pop_transitions()[0]
    first_steps = transitions[np.unique(transitions["episode"], return_index=True)[1]]
    counts = np.zeros(LEGAL.shape)
    np.add.at(counts, (first_steps["state"], first_steps["action"]), 1)
    expected = 20_000 / 6 * LEGAL / np.maximum(LEGAL.sum(axis=1, keepdims=True), 1)
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()
