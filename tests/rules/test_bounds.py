"""glie's functions check their arguments when a user-defined rule calls them."""

import gymnasium
import numpy as np
import pytest

import glie

pytestmark = pytest.mark.slow

SARSA_LAMBDA_UPDATE = glie.SarsaLambda.update
CALLS = (
    BEST_VALUE, RANDOM_ACTION, POLICY_VALUE, BEST_ACTION, MOVE_STATE, MOVE_ACTION,
    GREEDY_PROBABILITY, STEP_SIZE, RANDOM_BELOW, APPEND_ROWS, ROW_LENGTH, ROW_STRIDE,
    BUILT_IN_UPDATE,
) = range(13)  # fmt: skip


class Caller(glie.SarsaLambda):
    """Makes the call that the setting `call` selects, so that all cases share one compilation."""

    call: int = 0
    argument: int = 0

    @glie.kernel
    def update(learner, step):
        call, argument = learner.call, learner.argument
        if call == BEST_VALUE:
            glie.best_value(learner, argument)
        elif call == RANDOM_ACTION:
            glie.random_action(learner, argument)
        elif call == POLICY_VALUE:
            learner.policy_value(argument)
        elif call == BEST_ACTION:
            glie.best_action(learner, learner.q[0], argument)
        elif call == MOVE_STATE:
            glie.move_towards(learner, argument, 0, 1.0)
        elif call == MOVE_ACTION:
            glie.move_towards(learner, 0, argument, 1.0)
        elif call == GREEDY_PROBABILITY:
            glie.greedy_chance(learner, learner.q[0], 0, argument)
        elif call == STEP_SIZE:
            glie.step_size(learner, argument)
        elif call == RANDOM_BELOW:
            glie.random_below(learner, argument)
        elif call == APPEND_ROWS:
            for _ in range(argument):
                glie.append_row(learner, "active_traces")
        elif call == ROW_LENGTH:
            glie.best_action(learner, learner.q[0, :argument], 0)
        elif call == ROW_STRIDE:
            glie.best_action(learner, learner.q[0, ::argument], 0)
        else:
            SARSA_LAMBDA_UPDATE(learner, glie.Step(argument, 0, 0.0, 0, 0, True, False, 1.0))


def train_caller(call, argument):
    return glie.train("gridworld", Caller(call=call, argument=argument), steps=1)


@pytest.mark.parametrize(
    ("call", "valid", "invalid", "message"),
    [
        *(
            (call, [0, 24], [-1, 25, 10**9], "a state passed")
            for call in (*CALLS[: MOVE_STATE + 1], BUILT_IN_UPDATE)
        ),
        (MOVE_ACTION, [0, 3], [-1, 4], "an action passed"),
        (GREEDY_PROBABILITY, [0, 3], [-1, 4], "an action passed"),
        (STEP_SIZE, [0, 2**43], [-1, 2**43 + 1], r"step_size\(me, n\)"),
        (RANDOM_BELOW, [1], [0, -1], r"random_below\(me, n\)"),
        (APPEND_ROWS, [64], [65], "has no free row"),
        (ROW_LENGTH, [4], [0, 3], "a row passed"),
        (ROW_STRIDE, [1], [-1], "a row passed"),
    ],
)
def test_arguments_are_accepted_up_to_their_bounds(call, valid, invalid, message):
    for argument in valid:
        assert train_caller(call, argument).steps == [1]
    for argument in invalid:
        with pytest.raises(glie.GlieError, match=message):
            train_caller(call, argument)


def test_arguments_are_checked_in_a_python_environment():
    class StateOutOfRange(glie.OneStep):
        @glie.kernel
        def target(learner, step):
            return glie.best_value(learner, 10**9)

    env = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), float)
    with pytest.raises(glie.GlieError, match="a state passed"):
        glie.train(env, StateOutOfRange(), steps=100)


def test_selected_action_is_checked():
    class ActionOutOfRange(glie.QLearning):
        @glie.kernel
        def select_action(learner, state):
            return learner.n_actions

        @glie.kernel
        def compute_action_probabilities(learner, state):
            learner.action_probabilities[0] = 1

    with pytest.raises(glie.GlieError, match="select_action must return a legal action"):
        glie.train("gridworld", ActionOutOfRange(), steps=1)


def test_best_action_reads_rows_of_any_numeric_type():
    class TypedRows(glie.Rule):
        def parameters(self, task):
            rows = {
                "int8_row": np.int8([-1, -3, 2, 0]),
                "float32_row": np.float32([-1, 0.5, 0.25, -2]),
            }
            return super().parameters(task) | rows

        @glie.kernel
        def update(learner, step):
            learner.q[0, 0] = glie.best_action(learner, learner.int8_row, 0)
            learner.q[0, 1] = glie.best_action(learner, learner.float32_row, 0)

    assert glie.train("gridworld", TypedRows(), steps=1).q[0, 0, :2].tolist() == [2, 1]


def test_built_in_rules_compile_without_checks():
    assert not glie.Agent(glie.QLearning(), 2, 4).learners.struct_type.constants["checks_bounds"]
