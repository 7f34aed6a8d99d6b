"""The step size clock h, and the default accuracy of TD prediction that depends on it."""

import numpy as np
import pytest

import glie
from glie.evaluation.diagnostics.schedules import get_current_rate

pytestmark = pytest.mark.slow


def test_step_sizes_match_hand_arithmetic():
    agent = glie.Agent(glie.TD0(alpha="1/h"), 2, 4, gamma=1)
    values = []
    for reward in (8.0, 4.0, 2.0):
        agent.learn(0, 0, reward, 1)
        agent.learn(1, 0, 0.0, 0, terminated=True)
        values.append(agent.v[0])
    # At the visits to state 0, 1/H is 1/1, 2/3 and 3/5, so h = 1 + ⌊(n − 1)/H⌋ is 1, 1 and 2.
    assert values == [8, 4, 3]


@pytest.mark.parametrize("rule", [glie.TD0(), glie.NStepTD(), glie.TDLambda()], ids=repr)
def test_default_is_within_five_percent_on_the_cliff(rule):
    run = glie.train("cliff", rule)
    assert run.v[0] @ run.world.start == pytest.approx(-65_375, rel=0.05)


def test_default_is_more_accurate_on_the_random_walk_than_a_power_of_the_visits():
    runs = [
        glie.train("random-walk", rule, episodes=10_000, seeds=20)
        for rule in (glie.TD0(), glie.TD0(alpha="1/n^0.55"))
    ]
    default_error, power_error = (run.grade().rms_error.mean() for run in runs)
    assert default_error < power_error
    # An episode of the random walk takes 9 steps on average.
    alpha = get_current_rate(runs[0].trainer, "alpha", np.arange(20), np.full((20, 2), 9000))
    np.testing.assert_allclose(alpha, 1.5 / 1000, rtol=0.03)


def test_default_for_accumulating_traces_follows_lambda():
    rule = glie.TDLambda(traces="accumulating")
    assert rule.alpha(1) < 1 - 0.8
    assert rule.replace(lam=0.99).alpha(1) < 1 - 0.99
    assert rule.replace(traces="replacing") == glie.TDLambda()
    assert rule.replace(alpha=0.5).replace(lam=0.99).alpha == 0.5


def test_exploration_has_no_horizon_clock():
    with pytest.raises(glie.GlieError, match="only alpha"):
        glie.QLearning(epsilon="1/h")
