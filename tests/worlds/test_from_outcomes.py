import numpy as np
import pytest
from worlds.model_queries import get_outcomes

from glie import MDP, GlieError


def build_from_rows(*rows, **options):
    options = {"state_labels": "abc", "action_labels": ["go", "wait"], **options}
    return MDP.from_outcomes(*zip(*rows, strict=True), **options)


def build_from_probabilities(*values, **options):
    return build_from_rows(*[(0, 0, 0, p, i, False) for i, p in enumerate(values)], **options)


def test_unsorted_rows_keep_their_rewards():
    world = build_from_rows(
        (1, 1, 0, 1.0, 7, False),
        (0, 0, 1, 0.25, 1, False),
        (0, 0, 2, 0.0, 9, False),
        (0, 0, 1, 0.75, 2, True),
    )
    assert get_outcomes(world, "a", "go") == {("b", 1, False): 0.25, ("b", 2, True): 0.75}
    assert world.legal.tolist() == [[True, False], [False, True], [False, False]]
    assert world.start.tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize("values", [(0.6, 0.3, 0.1), np.float32([0.6, 0.3, 0.1])])
def test_rounding_error_adds_no_note(values):
    assert build_from_probabilities(*values).notes == ()


@pytest.mark.parametrize("third", [0.33, 0.333, 0.333333, 0.336])
def test_rounded_probabilities_are_rescaled_with_a_note(third):
    world = build_from_probabilities(third, third, third)
    assert world.outcomes.probability == pytest.approx([1 / 3] * 3, abs=1e-15)
    assert "rescaled" in world.notes[0]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ((0.5, 0.575), "probabilities sum to 1.075, not 1"),
        ((0.0,), "probabilities sum to 0, not 1"),
        ((1.2, -0.2), "a probability is -0.2"),
        ((np.nan, 1), "a probability is nan"),
        ((np.inf,), "a probability is inf"),
    ],
)
def test_invalid_probability_error_names_the_pair(values, problem):
    with pytest.raises(GlieError, match=f'state "a", action "go": {problem}'):
        build_from_probabilities(*values)


def test_errors_report_input_row_indices():
    rows = [(2, 0, 2, 1, 0, 0), (1, 0, 0, 0.5, 0, 0), (0, 0, 1, 1, 0, 0), (1, 0, 1, 0.6, 0, 0)]
    with pytest.raises(GlieError, match=r"1.1, not 1 \(rows \[1, 3\]\)\.$"):
        build_from_rows(*rows, terminal=[2], where=lambda rows: f"rows {rows.tolist()}")


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ((0, 0, 0, 1, np.nan, 0), {}, 'action "go": the reward is nan'),
        ((0, 0, 3, 1, 0, 0), {}, r"next_state\[0\] is 3, .* from 0 to 2"),
        ((-1, 0, 0, 1, 0, 0), {}, r"state\[0\] is -1"),
        ((0, 0.5, 0, 1, 0, 0), {}, r"action\[0\] is 0.5"),
        ((0, 0, 2**32, 1, 0, 0), {}, "is 4294967296"),
        ((0, 0, 0, 1, 0, 5), {}, "terminated must contain only True and False"),
        ((0, 0, 1, 1, 0, 0), {}, 'leads to state "b", which has no legal action'),
        ((0, 0, 0, 1, 0, 0), {"start": [0, 1, 0]}, 'start in state "b"'),
        ((0, 0, 0, 1, 0, 0), {"start": [1, 0]}, "one probability for each of the 3 states"),
        ((0, 0, 0, 1, 0, 0), {"start": [0.5, 0, 0]}, "sum to 0.5"),
        ((0, 0, 0, 1, 0, 0), {"start": [2, -1, 0]}, 'state "b" is -1'),
        ((0, 0, 0, 1, 0, 0), {"terminal": [0]}, "no state has an action"),
        ((0, 0, 0, 1, 0, 0), {"state_labels": "aab"}, 'state label "a" is used twice'),
    ],
)
def test_invalid_input_raises(row, options, message):
    with pytest.raises(GlieError, match=message):
        build_from_rows(row, **options)


def test_columns_must_have_equal_length():
    with pytest.raises(GlieError, match="of equal length"):
        MDP.from_outcomes([0], [0], [0], [1], [0, 0], [0], state_labels="a", action_labels="x")


def test_entering_a_terminal_state_terminates():
    world = build_from_rows((0, 0, 1, 1, 3, False), (1, 0, 0, 0.2, np.nan, False), terminal=[1])
    assert get_outcomes(world, "a", "go") == {("b", 3, True): 1}
    assert world.terminal.tolist() == [False, True, True]


@pytest.mark.parametrize("start", [0, None])
def test_state_entered_only_on_termination_becomes_terminal(start):
    world = build_from_rows((0, 0, 1, 1, 1, True), (1, 0, 1, 1, 5, False), start=start)
    assert world.terminal[1]
    assert world.start.tolist() == [1, 0, 0]


@pytest.mark.parametrize("start", [0, None])
def test_termination_into_the_first_state_leaves_it_nonterminal(start):
    world = build_from_rows((0, 0, 1, 1, 0, False), (1, 0, 0, 1, 1, True), start=start)
    assert world.terminal.tolist() == [False, False, True]


def test_model_shares_no_memory_with_its_input():
    columns = [np.zeros(1, np.int32) for _ in range(3)] + [np.ones(1), np.ones(1), np.ones(1, bool)]
    world = MDP.from_outcomes(*columns, state_labels="a", action_labels="x")
    assert not any(np.shares_memory(a, b) for a in columns for b in world.outcomes)
