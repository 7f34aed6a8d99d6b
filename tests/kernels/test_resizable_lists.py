"""`append_row` accepts only the literal name of one of the rule's resizable lists."""

import numpy as np
import pytest

import glie

pytestmark = pytest.mark.slow

LIST = glie.Table((1,), [("reward", np.float64)], grows=True)


class TwoLists(glie.Rule):
    def memory(self, task):
        return {"wins": LIST, "losses": LIST, "totals": glie.Table((2,))}

    @glie.kernel
    def update(learner, step):
        if step.reward > 0:
            glie.append_row(learner, "wins").reward = step.reward
        else:
            glie.append_row(learner, "losses").reward = step.reward


class MisspeltName(TwoLists):
    @glie.kernel
    def update(learner, step):
        glie.append_row(learner, "loses")


class FixedSizeTable(TwoLists):
    @glie.kernel
    def update(learner, step):
        glie.append_row(learner, "totals")


class NonLiteralName(TwoLists):
    @glie.kernel
    def update(learner, step):
        glie.append_row(learner, ("wins", "losses")[step.action % 2])


class NoLists(glie.Rule):
    update = MisspeltName.update


def test_each_list_grows_independently():
    agent = glie.Agent(TwoLists(), 2, 4)
    rewards = [1.0, -2.0, -3.0, 4.0, -5.0]
    for reward in rewards:
        agent.learn(0, agent.act(0), reward, 0, False)
    state = agent.learners.get_state()
    assert state["wins"]["reward"].tolist() == [1, 4]
    assert state["losses"]["reward"].tolist() == [-2, -3, -5]


@pytest.mark.parametrize(
    ("rule_class", "list_names"),
    [
        (MisspeltName, '"wins", "losses"'),
        (FixedSizeTable, '"wins", "losses"'),
        (NonLiteralName, '"wins", "losses"'),
        (NoLists, "none"),
    ],
)
def test_invalid_name_is_a_compile_error_that_names_the_lists(rule_class, list_names):
    message = rf"string literal.*which has {list_names} \(test_resizable_lists.py, line \d+\)\.$"
    with pytest.raises(glie.GlieError, match=message):
        glie.train("gridworld", rule_class(), steps=1)
