"""Updates against hand arithmetic."""

import numpy as np
import pytest
from rules.cases import CONTROL_CLASSES, RULE_CLASSES, drop_unsupported, make_world, train_recorded

import glie

pytestmark = pytest.mark.slow

A, B, C, TERMINAL = range(4)


def make_rule(rule_class, **settings):
    return rule_class(**drop_unsupported(rule_class, settings))


@pytest.mark.parametrize(
    ("rule_class", "expected"),
    [(glie.Sarsa, 2.5), (glie.QLearning, 3.5), (glie.ExpectedSarsa, 3.4)],
)
def test_one_step_targets(rule_class, expected):
    agent = glie.Agent(rule_class(alpha=0.5, epsilon=0.2), 2, 4, gamma=0.5)
    agent.q[:] = [[1, 0, 0, 0], [4, 8, 99, 99]]
    agent.learn(A, 0, 2, B, next_legal=[1, 1, 0, 0], next_action=0)
    assert agent.q[A, 0] == pytest.approx(expected)


@pytest.mark.parametrize("rule_class", [glie.MonteCarlo, glie.MonteCarloPrediction])
@pytest.mark.parametrize(("first_visit", "expected"), [(True, 4), (False, 5)])
def test_first_visit_and_every_visit(rule_class, first_visit, expected):
    agent = glie.Agent(rule_class(alpha="1/n", first_visit=first_visit), 4, 4, gamma=0.5)
    agent.learn(A, 0, 1, A)
    agent.learn(A, 0, 2, B)
    agent.learn(B, 0, 8, TERMINAL, terminated=True)
    assert agent.q[:2, 0].tolist() == [expected, 8]


def test_first_visit_applies_to_the_pair_not_the_state():
    agent = glie.Agent(glie.MonteCarlo(alpha="1/n"), 4, 4, gamma=1)
    agent.learn(A, 0, 1, A)
    agent.learn(A, 1, 2, TERMINAL, terminated=True)
    assert agent.q[A, :2].tolist() == [3, 2]


@pytest.mark.parametrize("rule_class", RULE_CLASSES)
def test_every_rule_bootstraps_at_a_truncation(rule_class):
    self_loop = make_world([(A, 0, A, 1, 1, False)], gamma=0.9, max_steps=5)
    assert train_recorded(self_loop, make_rule(rule_class, alpha=0.1), steps=20_000).v[
        0, A
    ] == pytest.approx(10, abs=1e-4)


@pytest.mark.parametrize("rule_class", CONTROL_CLASSES)
def test_no_rule_bootstraps_past_a_termination_from_any_initial_q(rule_class):
    corridor = make_world(
        [
            (A, 0, A, 1, 0, False),
            (A, 1, B, 1, 0, False),
            (B, 0, A, 1, 0, False),
            (B, 1, C, 1, 1, True),
        ],
        gamma=0.9,
        max_steps=50,
    )
    rule = make_rule(rule_class, alpha=0.1, epsilon="exp:0.5:1e-9", initial_q=5)
    rule = rule.replace(kappa=0) if rule_class is glie.DynaQPlus else rule
    np.testing.assert_allclose(
        train_recorded(corridor, rule, steps=50_000).v[0], [0.9, 1, 0], atol=1e-4
    )


@pytest.mark.parametrize("rule_class", CONTROL_CLASSES)
def test_illegal_action_enters_no_backup(rule_class):
    rule = make_rule(rule_class, alpha=1, epsilon=0.1)
    agent = glie.Agent(
        rule.replace(kappa=0) if rule_class is glie.DynaQPlus else rule, 2, 4, gamma=1
    )
    agent.q[B] = [2, 1, 1, 2]
    if rule_class is glie.DoubleQLearning:
        agent.learners["q_tables"][0, B] = agent.q[B]
    agent.learn(A, 0, 0, B, truncated=True, next_legal=[0, 1, 1, 0])
    assert agent.q[A, 0] == pytest.approx(0.5 if rule_class is glie.DoubleQLearning else 1)


@pytest.mark.parametrize(
    "rule",
    [
        *(
            rule_class(lam=1, alpha=0.5)
            for rule_class in (glie.SarsaLambda, glie.QLambda, glie.TDLambda)
        ),
        *(
            rule_class(n=5, alpha=0.5)
            for rule_class in (glie.NStepSarsa, glie.TreeBackup, glie.NStepTD)
        ),
        glie.MonteCarlo(alpha=0.5),
    ],
    ids=lambda rule: rule.name,
)
def test_credit_does_not_cross_a_truncation(rule):
    agent = glie.Agent(rule, 4, 4, gamma=1)
    agent.learn(A, 0, 0, C, truncated=True)
    agent.learn(B, 0, 1, TERMINAL, terminated=True)
    assert agent.q[:2, 0].tolist() == [0, 0.5]


@pytest.mark.parametrize(("weighting", "expected"), [("ordinary", 1.0667), ("weighted", 0.8889)])
def test_importance_sampling(weighting, expected):
    rule = glie.OffPolicyPrediction([[0.8, 0.2, 0, 0]], weighting=weighting)
    agent = glie.Agent(rule, 1, 4)
    for action, reward in [(0, 1), (0, 1), (1, 0)]:
        agent.learn(A, action, reward, A, terminated=True, chance=0.5)
    assert agent.v[A] == pytest.approx(expected, abs=1e-4)


def test_weighted_estimate_is_unchanged_while_all_weights_are_zero():
    agent = glie.Agent(glie.OffPolicyPrediction([0]), 1, 4)
    agent.learn(A, 1, 7, A, terminated=True)
    assert agent.v[A] == 0


@pytest.mark.parametrize(
    "rule", [glie.OffPolicyMonteCarlo(eager=True), glie.OffPolicyPrediction([0] * 1001)]
)
def test_importance_weight_of_4_to_the_1000_does_not_overflow(rule):
    agent = glie.Agent(rule, 1001, 4, gamma=1)
    for s in range(1000):
        agent.learn(s, 0, int(s == 999), s + 1, terminated=s == 999, chance=0.25)
    np.testing.assert_allclose(agent.q[:1000, 0], 1)


def test_sweeping_updates_the_largest_error_first():
    agent = glie.Agent(glie.PrioritisedSweeping(planning_steps=2), 12, 4, gamma=1)
    for s, other_count in enumerate([3, 5, 1, 4, 0, 2]):  # s leads to 10 once, and otherwise to 11
        for next_state in [10] + [11] * other_count:
            agent.learn(s, 0, 0, next_state, truncated=True)
    agent.learn(10, 0, 60, 11, terminated=True)
    assert agent.q[:6, 0].tolist() == [0, 0, 0, 0, 60, 0]
    agent.learn(11, 0, 0, 11, terminated=True)
    np.testing.assert_allclose(agent.q[:6, 0], [0, 0, 30, 0, 60, 20])


@pytest.mark.parametrize(
    "rule_class",
    [glie.SarsaLambda, glie.QLambda, glie.DynaQ, glie.DynaQPlus, glie.PrioritisedSweeping],
)
def test_step_footprint_does_not_depend_on_the_table_size(rule_class):
    def measure_footprint(n_states):
        agent = glie.Agent(rule_class(), n_states, 4)
        for t in range(300):
            agent.learn(t % 100, t % 3, t % 7, (t + 1) % 100)
        (list_name,) = agent.learners.resizable_names
        return agent.learners[f"n_{list_name}"][0], np.flatnonzero(agent.q).tolist()

    assert measure_footprint(10**6) == measure_footprint(100)
