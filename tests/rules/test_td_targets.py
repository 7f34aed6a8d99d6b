"""The TD targets as functions of values, against hand arithmetic."""

from functools import cache

import numpy as np
import pytest

import glie
from glie.backends.cpu.compiler import compiled
from glie.kernels.struct_array import StructArray
from glie.kernels.structs import get_struct
from glie.rules.action_values import ActionValues
from glie.rules.td import (
    compute_expected_sarsa_target,
    compute_q_learning_target,
    compute_sarsa_target,
)

Q_LEARNING_TARGET = glie.QLearning.target
SARSA_TARGET = glie.Sarsa.target
EXPECTED_SARSA_TARGET = glie.ExpectedSarsa.target


@cache
def compile_q_learning_target(struct_type):
    def call_target(buffer, reward, discount, values, state):
        action_space = get_struct(struct_type, buffer, 0)
        next_q_values = ActionValues(values, action_space, state)
        return compute_q_learning_target(reward, discount, next_q_values)

    return compiled(call_target)


@pytest.mark.parametrize("compute_target", [compute_sarsa_target, compute_expected_sarsa_target])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_sarsa_targets_discount_the_next_value(compute_target, is_compiled):
    def call_target(reward, discount, next_value):
        return compute_target(reward, discount, next_value)

    target = compiled(call_target) if is_compiled else call_target
    assert target(2.0, 0.5, 4.0) == 4
    assert target(-1.0, 0.25, -8.0) == -3
    assert target(2.0, 0.0, 4.0) == 2


@pytest.mark.parametrize(
    ("discount", "values", "mask", "expected"),
    [
        (0.5, [4, 8, 6, -20], None, 6),
        (0.5, [-4, -8, -6, -20], None, 0),
        (0.0, [4, 8, 6, -20], None, 2),
        (0.5, [4, 8, 6, -20], [1, 0, 1, 1], 5),
        (0.25, [4, 8, 6, -20], [0, 0, 0, 1], -3),
    ],
)
def test_q_learning_target_maximizes_over_legal_actions(discount, values, mask, expected):
    """The struct has no Q-table and no discount factor, so the target uses only its arguments."""
    action_space = StructArray(
        1,
        state={},
        settings={"legal": np.array([[1, 1, 1, 1], mask or [1, 1, 1, 1]], np.bool_)},
        constants={"n_actions": 4, "masked": mask is not None},
        kernels={},
    )
    target = compile_q_learning_target(action_space.struct_type)
    assert target(action_space.buffer, 2.0, discount, np.array(values, float), 1) == expected


def test_user_target_can_call_the_built_in_targets():
    class Mixture(glie.Sarsa):
        @glie.kernel
        def target(learner, step):
            return (
                SARSA_TARGET(learner, step)
                + 10 * Q_LEARNING_TARGET(learner, step)
                + 100 * EXPECTED_SARSA_TARGET(learner, step)
            )

    agent = glie.Agent(Mixture(alpha=1, epsilon=0.5), 2, 4, gamma=0.5)
    agent.q[1] = [4, 8, 99, 99]
    agent.learn(0, 0, 2.0, 1, next_legal=[1, 1, 0, 0], next_action=0)
    # The next values are 4, 8 and 0.25·4 + 0.75·8 = 7.
    assert agent.q[0, 0] == (2 + 4 / 2) + 10 * (2 + 8 / 2) + 100 * (2 + 7 / 2)
