import json

import numpy as np
import pytest

import glie
from glie import MDP, GlieError, grid
from glie.io.policies import read_policy

WORLD = grid("S.G")
RIGHT_POLICY = [[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]]
STOCHASTIC_POLICY = [[0.25, 0, 0, 0.75], [0, 0, 0, 1], [0, 0, 0, 0]]
SOLUTION_JSON = {"start_value": 1, "policy": {"0,0": "right", "0,1": "right", "0,2": None}}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("p.csv", 'state,action\n"0,0",right\n"(0, 1)",Right\n"0,2",\n', RIGHT_POLICY),
        ("p.csv", "state;action\n0,0;3\n0,1;3\n", RIGHT_POLICY),
        ("p.csv", "s;a\n0,0;ｒｉｇｈｔ\n0,1;RIGHT\n", RIGHT_POLICY),
        ("p.csv", "s;a;p\n0,0;up;25%\n0,0;right;0,75\n0,1;right;1\n", STOCHASTIC_POLICY),
        ("p.tsv", "state\tright\tup\n0,0\t0.75\t0.25\n0,1\t1\t\n", STOCHASTIC_POLICY),
        ("p.json", json.dumps(SOLUTION_JSON), RIGHT_POLICY),
        ("p.json", '{"0,0": {"up": 0.25, "right": 0.75}, "0,1": [0, 0, 0, 1]}', STOCHASTIC_POLICY),
        ("p.json", "[3, 3, 0]", RIGHT_POLICY),
        ("p.json", '["right", "right", null]', RIGHT_POLICY),
        ("p.json", json.dumps(STOCHASTIC_POLICY), STOCHASTIC_POLICY),
        ("p.json", '[{"s": "0,0", "a": "right"}, {"s": "0,1", "a": "right"}]', RIGHT_POLICY),
    ],
)
def test_every_policy_format_is_read(write_file, name, text, expected):
    assert read_policy(write_file(text, name), WORLD).tolist() == expected


def test_action_labels_may_equal_role_aliases(write_file):
    world = MDP.from_arrays([[[1], [1], [1]]], [[0, 1, 2]], action_labels=["a", "p", "s"])
    probabilities = read_policy(write_file("state,a,p,s\n0,0.333,0.333,0.333\n"), world)
    assert probabilities == pytest.approx(np.full((1, 3), 1 / 3))


def test_arrays_are_read_without_pickle(tmp_path):
    np.save(path := tmp_path / "p.npy", [3, 3, 0])
    assert read_policy(path, WORLD).tolist() == RIGHT_POLICY
    np.save(path, np.array([3, 3, None]), allow_pickle=True)
    with pytest.raises(GlieError, match=r"not a \.npy file of numbers"):
        read_policy(path, WORLD)


def test_partial_policy_is_allowed_when_not_strict(write_file):
    probabilities = read_policy(write_file("s;a\n0,0;up\n9,9;up\n"), WORLD, strict=False)
    assert probabilities.tolist() == [[1, 0, 0, 0], [0] * 4, [0] * 4]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "s;a\n0,0;right\n", 'no action in the state "0,1"'),
        ("p.csv", "s;a\n0,0;rihgt\n", 'row 2: unknown action "rihgt". Did you mean "right"'),
        ("p.csv", "s;a\n5,5;up\n", 'row 2: unknown state "5,5"'),
        ("p.csv", "s;a\n0,0;up\n0,0;down\n", "rows 2 and 3.*more than once"),
        ("p.csv", "s;a;p\n0,0;up;0,5\n0,1;up;1\n", r'state "0,0": the \w+ sum to 0.5'),
        ("p.csv", "s;choice\n0,0;up\n", "no action column"),
        ("p.json", '{"0,0": "up", "0,0": "down"}', "appears twice"),
        ("p.json", "[3, 3]", "has (the )?shape"),
        pytest.param("p.json", "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_invalid_policy_error_names_the_location(write_file, name, text, message):
    with pytest.raises(GlieError, match=message):
        read_policy(write_file(text, name), WORLD)


@pytest.mark.parametrize(
    "policy",
    [{"0,0": "right", (0, 1): "right"}, ["right", "right", None], lambda _: "right"],
)
def test_policy_may_be_specified_by_labels(policy):
    assert glie.evaluate(WORLD, policy, gamma=0.9).v == pytest.approx([0.9, 1, 0])


def test_solution_is_evaluated_with_its_exploration():
    solution = glie.solve(WORLD, epsilon=0.5)
    assert glie.evaluate(WORLD, policy=solution).v == pytest.approx(solution.v)


def test_prediction_rule_accepts_a_policy_file(write_file):
    path = write_file('{"0,0": "right", "0,1": "right"}', "p.json")
    run = glie.train(WORLD, f"td0:alpha=1,policy={path}", gamma=0.9, episodes=2)
    assert run.v[0] == pytest.approx([0.9, 1, 0])
    with pytest.raises(GlieError, match="must be an array"):
        glie.TD0(path)


def test_short_action_list_and_misspelt_option_are_reported():
    with pytest.raises(GlieError, match="lists 1 actions"):
        glie.evaluate(WORLD, ["up"])
    with pytest.raises(GlieError, match='Did you mean "gamma"'):
        glie.solve(WORLD, gama=0.5)
