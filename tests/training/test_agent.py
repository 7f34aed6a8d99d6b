"""`Agent` in the user's own loop."""

import copy

import numpy as np
import pytest

import glie

pytestmark = pytest.mark.bounds


def make_agent(rule, **options):
    return glie.Agent(rule, n_states=3, n_actions=4, **options)


def test_sarsa_takes_the_next_action_of_its_update():
    table = [[0] * 4, [1, 2, 3, 4], [0] * 4]
    for seed in range(30):
        agent = make_agent(glie.Sarsa(alpha=1, epsilon=1, initial_q=table), gamma=1, seed=seed)
        agent.learn(0, 0, 0.0, 1)
        assert agent.q[0, 0] == table[1][agent.act(1)]


def test_q_learning_selects_after_its_update():
    agent = make_agent(glie.QLearning(alpha=1, epsilon=0, initial_q=[[2, 1, 0, 0]] * 3))
    agent.learn(0, 0, -10.0, 0)
    assert agent.act(0) == 1


def test_pending_action_is_dropped_after_truncation_state_change_or_masking():
    rule = glie.Sarsa(epsilon=0, alpha=1e-9, initial_q=[[0, 0, 0, 1]] * 3)
    for step, state, legal in [
        ({"truncated": True}, 1, None),
        ({}, 2, None),
        ({}, 1, [0, 1, 1, 1]),
    ]:
        agent = make_agent(rule)
        agent.learn(0, 0, 0.0, 1, next_action=0, **step)
        assert agent.act(state, legal=legal) == 3


def test_illegal_action_never_enters_a_maximum():
    agent = make_agent(glie.QLearning(alpha=1, epsilon=0.1, initial_q=[[2, 1, 1, 0]] * 3), gamma=1)
    mask = [False, True, True, False]
    agent.learn(0, 3, 0.0, 1, next_legal=mask)
    assert agent.q[0, 3] == 1
    assert {agent.act(1, legal=mask) for _ in range(200)} == {1, 2}


def test_greedy_action_neither_explores_nor_changes_later_actions():
    reference, agent = (
        make_agent(glie.Sarsa(epsilon=1, initial_q=[[1, 0, 1, 0]] * 3)) for _ in range(2)
    )
    assert {agent.act(0, greedy=True) for _ in range(100)} == {0, 2}
    assert agent.act(0, legal=[0, 1, 0, 0], greedy=True) == 1
    assert [reference.act(0) for _ in range(50)] == [agent.act(0) for _ in range(50)]


def test_state_entered_only_by_terminations_has_value_zero():
    agent = make_agent(glie.QLearning(initial_q=5))
    agent.learn(0, 0, 1.0, 2, terminated=True)
    assert agent.v.tolist() == [5, 5, 0]


def test_copy_during_a_long_episode_is_independent():
    agent = make_agent(glie.MonteCarlo(alpha="1/n"), gamma=1)
    for _ in range(999):
        agent.learn(np.int64(0), np.int32(1), np.float32(1), 0)
    clone = copy.deepcopy(agent)
    clone.learn(0, 1, 1, 1, terminated=np.True_)
    assert (clone.q[0, 1], agent.q[0, 1]) == (1000, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent: agent.act(3), "state must be a whole number from 0 to 2, not 3"),
        (lambda agent: agent.act(-1), "state must be"),
        (lambda agent: agent.act((0, {})), "state must be"),
        (lambda agent: agent.act(0, legal=[0, 0, 0, 0]), "allows no action"),
        (lambda agent: agent.act(0, legal=[0, 2]), "4 flags"),
        (lambda agent: agent.act(0, legal=[0, 1, 2, 3]), "not action indices"),
        (lambda agent: agent.learn(1, 4, 0.0, 1), "action must be"),
        (lambda agent: agent.learn(1, 0, float("nan"), 1), "reward must be a finite number"),
        (lambda agent: agent.learn(1, 0, 0.0, 1.5), "next_state must be"),
        (lambda agent: agent.learn(1, 0, 0.0, 1, next_action=9), "next_action must be"),
        (lambda agent: agent.learn(2, 0, 0.0, 1), "pass truncated=True"),
    ],
)
def test_invalid_input_is_rejected_and_changes_nothing(call, message):
    agent = make_agent(glie.MonteCarlo())
    agent.learn(0, 0, 1.0, 1)
    before = copy.deepcopy(agent.learners.get_state())
    with pytest.raises(glie.GlieError, match=message):
        call(agent)
    np.testing.assert_equal(agent.learners.get_state(), before)
