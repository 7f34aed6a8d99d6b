"""The hooks for the behaviour policy and the start of an episode, and reading a rule's memory."""

import pickle

import numpy as np
import pytest
from rules.cases import SMALL_WORLD, train_recorded

import glie
from glie.training.learners import copy_rule_memory

LEGAL = SMALL_WORLD.legal | SMALL_WORLD.terminal[:, None]


class Weighted(glie.ExpectedSarsa):
    """Takes action a with a probability proportional to a + 1, and logs the start of episodes."""

    total_probability: float = 1.0
    ignores_mask: bool = False

    def memory(self, task):
        return {
            "starts": glie.Table((64,), [("state", int), ("steps", int)], grows=True),
            "start_counts": glie.Table((task.n_states,), int),
            "last_noise": 0.0,
        }

    @glie.kernel
    def start_episode(me, state):
        row = glie.append_row(me, "starts")
        row.state, row.steps = state, me.steps
        me.start_counts[state] += 1
        me.last_noise = glie.random_normal(me)

    @glie.kernel
    def compute_action_probabilities(me, state):
        total = 0.0
        for action in range(me.n_actions):
            me.action_probabilities[action] = (action + 1) * (
                me.legal[state, action] or me.ignores_mask
            )
            total += me.action_probabilities[action]
        for action in range(me.n_actions):
            me.action_probabilities[action] *= me.total_probability / total


def read_memory(run):
    (learners,) = run.trainer.runner.learners
    return copy_rule_memory(run.rule, learners, run.trainer.runner.n_states, run.world.model)


def test_probabilities_define_the_sampled_graded_and_expected_policy():
    policy = LEGAL * np.arange(1, 5) / (LEGAL @ np.arange(1, 5))[:, None]
    run = train_recorded(SMALL_WORLD, Weighted(alpha="5/(4+n)"), steps=100_000)
    evaluation, legal = glie.evaluate(SMALL_WORLD, policy), SMALL_WORLD.legal
    assert run.grade().behaviour_value[0] == pytest.approx(evaluation.start_value)
    expected_visits = policy * run.visits[0].sum(axis=1, keepdims=True)
    assert (np.abs(run.visits[0] - expected_visits) <= 4 * np.sqrt(expected_visits)).all()
    np.testing.assert_allclose(run.q[0][legal], evaluation.q[legal], atol=0.15)
    transitions = run.trainer.pop_transitions()[0].tolist()[:100]
    assert all(p == pytest.approx(policy[s, a]) for _, s, a, _, _, p, _, _ in transitions)


@pytest.mark.parametrize(
    "settings", [{"total_probability": 0.9}, {"total_probability": -1}, {"ignores_mask": True}]
)
def test_invalid_probabilities_are_rejected(settings):
    with pytest.raises(glie.GlieError, match="must write a distribution"):
        train_recorded(SMALL_WORLD, Weighted(**settings), steps=100)


@glie.kernel
def select_first_action(learner, state):
    return 0


@pytest.mark.parametrize("base", [glie.QLearning, glie.MBIE, Weighted])
def test_select_action_needs_its_probabilities(base):
    with pytest.raises(glie.GlieError, match="Custom defines select_action without compute_action"):
        type("Custom", (base,), {"select_action": select_first_action})()


def test_select_action_is_kept_beside_its_probabilities():
    members = {
        "select_action": select_first_action,
        "compute_action_probabilities": Weighted.compute_action_probabilities,
    }
    derived = type("Derived", (type("Custom", (glie.QLearning,), members),), {})
    assert derived().kernels["select_action"] is select_first_action


def test_start_hook_runs_once_before_each_episode_across_pauses():
    run = train_recorded(SMALL_WORLD, Weighted(), steps=1000, seeds=2)
    resumed = train_recorded(SMALL_WORLD, Weighted(), steps=1, seeds=2)
    for steps in (*[1] * 20, 979):
        resumed = resumed.resume(steps=steps)
    memory, resumed_memory = read_memory(run), read_memory(resumed)
    assert memory.keys() == {"starts", "start_counts", "last_noise"}
    for seed, transitions in enumerate(run.trainer.pop_transitions()):
        first_steps = np.unique(transitions["episode"], return_index=True)[1]
        states = transitions["state"][first_steps]
        assert memory["starts"][seed].tolist() == list(zip(states, first_steps, strict=True))
        assert memory["start_counts"][seed].tolist() == np.bincount(states, minlength=7).tolist()
        assert resumed_memory["starts"][seed].tolist() == memory["starts"][seed].tolist()
    assert resumed_memory["last_noise"].tolist() == memory["last_noise"].tolist()
    assert memory["last_noise"][0] != memory["last_noise"][1]


def test_start_hook_runs_once_however_often_an_agent_acts():
    agent = glie.Agent(Weighted(), 3, 4)
    agent.act(2)
    agent = pickle.loads(pickle.dumps(agent))
    agent.act(2)
    agent.learn(2, 0, 0, 1)
    agent.learn(1, 0, 0, 0, truncated=True)
    agent.learn(1, 0, 0, 0, terminated=True)  # an episode without a call of `act`
    memory = copy_rule_memory(agent.rule, agent.learners, 3)
    assert memory["starts"][0].tolist() == [(2, 0), (1, 2)]


def test_memory_is_a_copy_without_spare_rows():
    agent = glie.Agent(Weighted(), 8, 4)
    agent.act(1)
    memory = copy_rule_memory(agent.rule, agent.learners, n_states=3)
    agent.learn(1, 0, 0, 2, terminated=True)
    agent.act(2)
    assert memory["start_counts"].tolist() == [[0, 1, 0]]


def test_rule_without_the_start_hook_has_no_field_for_it():
    assert "started_episodes" not in glie.Agent(glie.QLearning(), 2, 4).learners.get_state()
