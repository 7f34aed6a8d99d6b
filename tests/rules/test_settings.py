"""Invalid settings are rejected with the reason."""

import pickle

import numpy as np
import pytest
from rules.cases import CASES

import glie
from glie.api.rules import make_rule


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("sarsa:epsilon=0.1,temperature=1", "different exploration methods"),
        ("q-learning:temperature=1,ucb=1", "different exploration methods"),
        ("q-learning:temperature=0", "temperature"),
        ("q-learning:ucb=-1", "ucb"),
        ("q-learning:lam=0.5", 'unknown q-learning setting "lam"'),
        ("td0:epsilon=0.1", "follows a fixed policy"),
        ("td-lambda:ucb=1", "follows a fixed policy"),
        ("off-policy-prediction:temperature=1", "follows a fixed policy"),
        ("off-policy-monte-carlo:epsilon=0", "positive probability for every action"),
        ("off-policy-monte-carlo:ucb=1", "positive probability for every action"),
        ("off-policy-monte-carlo:eager=true,weighting=ordinary", "inflates the weights"),
        ("off-policy-monte-carlo:weighting=weigthed", 'Did you mean "weighted"'),
        ("prioritised-sweeping:alpha=0.1", "expected updates from its learned model"),
        ("prioritised-sweeping:planning_steps=0", "planning_steps"),
        ("prioritised-sweeping:threshold=-1", "threshold"),
        ("dyna-q:planning_steps=2.5", "planning_steps"),
        ("dyna-q:model_span=0", "model_span"),
        ("dyna-q-plus:kappa=-1", "kappa"),
        ("r-max:known_count=0", "known_count"),
        ("r-max:known_count=2.5", "known_count"),
        ("psrl:prior_count=0", "prior_count"),
        ("psrl:epsilon=0.1", "takes no epsilon"),
        ("ucrl2:delta=0", "delta"),
        ("ucrl2:scale=-1", "scale"),
        ("ucbvi:delta=2", "delta"),
        ("ucbvi:bonus=hoefding", 'Did you mean "hoeffding"'),
        ("n-step-sarsa:n=0", "n must"),
        ("n-step-td:n=1e9", "n must"),
        ("sarsa-lambda:lam=1.5", "lam"),
        ("td-lambda:lam=nan", "lam"),
        ("q-lambda:traces=dutch", "replacing, accumulating"),
        ("monte-carlo-prediction:first_visit=maybe", "first_visit"),
    ],
)
def test_invalid_setting_is_rejected(text, reason):
    with pytest.raises(glie.GlieError, match=reason):
        make_rule(text)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (glie.TD0([0, 1]), r"Give \(25,\) actions"),
        (glie.TD0(np.full((25, 4), 0.3)), "sum to 1.2"),
        (glie.TD0(initial_q=np.ones((25, 4))), r"a table of \(25,\)"),
        (
            glie.OffPolicyPrediction([1] * 25, behaviour=[0] * 25),
            '"0,0" the policy takes action "down"',
        ),
        (glie.OffPolicyPrediction(behaviour=[0] * 25), "the behaviour never does"),
    ],
)
def test_rule_that_does_not_fit_the_world_is_rejected(rule, reason):
    with pytest.raises(glie.GlieError, match=reason):
        glie.train("gridworld", rule)


def test_exploring_starts_need_a_model():
    with pytest.raises(glie.GlieError, match="no model"):
        glie.train("Blackjack-v1", "monte-carlo-es")


def test_n_step_rule_rejects_non_contiguous_steps():
    agent = glie.Agent(glie.NStepSarsa(), 3, 4)
    agent.learn(0, 0, 0, 1)
    with pytest.raises(glie.GlieError, match="truncated=True"):
        agent.learn(2, 0, 0, 1)


@pytest.mark.parametrize("case", CASES[1::4])
def test_rule_can_be_rebuilt_from_its_settings(case):
    rule = case.rule
    assert type(rule)(**rule.settings) == pickle.loads(pickle.dumps(rule)) == rule
    assert rule != rule.replace(initial_q=3)
    assert type(make_rule(rule.name)) is type(rule)


def test_players_can_be_rebuilt_from_their_settings():
    players = make_rule("sarsa:alpha=0.5 vs tit-for-tat")
    assert type(players)(**players.settings) == players == players.replace(**players.settings)
    assert players != players.replace(alpha=0.25)
    assert players != make_rule("sarsa:alpha=0.5 vs tit-for-tat vs random")
