import enum
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from worlds.model_queries import get_outcomes

from glie import MDP, GlieError
from glie.solvers.dispatch import solve


def count_down(n, step):
    yield 1.0, n - step, -1.0, n == step


def test_enumerates_reachable_states_and_legal_actions():
    world = MDP.from_function(count_down, 3, lambda n: [step for step in (2, 1) if step <= n])
    assert (world.states, world.actions) == ([0, 1, 2, 3], [1, 2])
    assert world.legal.tolist() == [[0, 0], [1, 0], [1, 1], [1, 1]]
    assert world.start.tolist() == [0, 0, 0, 1]
    assert solve(world, gamma=1).v == pytest.approx([0, -1, -1, -2])


def test_start_distribution():
    world = MDP.from_function(count_down, {3: 0.25, 9: 0, 1: 0.75}, [1])
    assert world.start.tolist() == [0, 0.75, 0, 0.25]


def test_hashable_states_are_preserved_with_distinct_labels():
    Move = enum.Enum("Move", "ON")
    cycle = [1, "1", None, frozenset({2}), (np.int64(3), "x"), (None,)]

    def advance_cycle(state, action):
        return [(1, cycle[(cycle.index(state) + 1) % len(cycle)], 0, False)]

    world = MDP.from_function(advance_cycle, start=1, actions=Move)
    assert set(world.states) == set(cycle)
    assert world.actions == [Move.ON]
    assert {"1", "'1'", "(3, 'x')"} < set(world.state_labels)


def test_terminating_and_zero_probability_outcomes_are_not_expanded():
    def terminate_immediately(state, action):
        assert state == "here"
        return [(1, "there", 2, True), (0, "never", 0, False)]

    assert MDP.from_function(terminate_immediately, "here", ["go"]).states == ["here", "there"]


def test_successor_of_termination_is_expanded_if_also_entered_without_it():
    transitions = {"a": [(0.5, "b", 1, True), (0.5, "b", 0, False)], "b": [(1, "end", 4, True)]}
    world = MDP.from_function(lambda state, _: transitions[state], "a", ["go"])
    assert get_outcomes(world, "b", "go") == {("end", 4, True): 1}


def test_state_outcome_and_action_limits():
    with pytest.raises(GlieError, match=r"limit of 500 states.*max_states="):
        MDP.from_function(count_down, 0, [1], max_states=500)
    with pytest.raises(GlieError, match="limit of 900 outcomes"):
        MDP.from_function(lambda *_: itertools.repeat((0.5, 0, 0, False)), 0, [1], max_outcomes=900)
    with pytest.raises(GlieError, match="over 50 actions"):
        MDP.from_function(count_down, 0, itertools.count(), max_states=50)
    assert MDP.from_function(count_down, 499, [1], max_states=500).n_states == 500


def test_growing_state_objects_exceed_the_memory_limit(monkeypatch):
    monkeypatch.setenv("GLIE_MEMORY_GB", "0.02")
    with pytest.raises(GlieError, match="If the state space is infinite"):
        MDP.from_function(lambda s, a: [(1, s + a, 0, False)], "", ["step"], max_states=15_000)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "returned None"),
        ([], "sum to 0"),
        ([(1, 0, 0)], "Each outcome must be"),
        ((1, 0, 0, False), "Each outcome must be"),
        ([(1, [0], 0, False)], "hashable"),
        ([(1, 0, False, 5.0)], "True or False"),
        ([(0.7, 0, 0, False)], "sum to 0.7"),
        ([(1, 0, float("nan"), False)], "reward is nan"),
    ],
)
def test_invalid_outcome_error_names_the_pair(result, message):
    with pytest.raises(GlieError, match=f'state "0", action "go": .*{message}'):
        MDP.from_function(lambda *_: result, 0, ["go"])


def test_invalid_argument_errors_name_the_cause():
    with pytest.raises(GlieError, match='state "1" has no legal action'):
        MDP.from_function(count_down, 2, lambda n: [1] * (n - 1))
    with pytest.raises(GlieError, match=r'action "0": outcomes\(\) raised ZeroDivisionError'):
        MDP.from_function(lambda s, a: 1 / a, 2, [0])
    with pytest.raises(GlieError, match="start must be a hashable"):
        MDP.from_function(count_down, [2], [1])
    with pytest.raises(GlieError, match="actions must be a list"):
        MDP.from_function(count_down, 2, 4)


def test_inventory_example_has_an_order_up_to_policy():
    world = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "inventory.py"))["shop"]
    orders = [world.actions[action] for action in solve(world).policy]
    assert len({stock + order for stock, order in enumerate(orders) if order}) == 1
    assert orders == sorted(orders, reverse=True)
