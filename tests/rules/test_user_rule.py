"""Rules that are defined outside the package."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from rules.cases import SMALL_WORLD, train_recorded

import glie
from glie.api.rules import make_rule

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_rule.py"


def test_user_update_with_memory_is_bit_identical_to_q_learning():
    run = train_recorded(
        SMALL_WORLD, make_rule(f"{EXAMPLE}:Hysteretic:negative_scale=1"), steps=5000, seeds=2
    )
    assert (
        run.q.tobytes()
        == train_recorded(SMALL_WORLD, glie.QLearning(), steps=5000, seeds=2).q.tobytes()
    )
    assert 0 < run.trainer.runner.learners[0]["negative_counts"].sum() < 10_000
    with pytest.raises(glie.GlieError, match="negative_scale must be from 0 to 1"):
        run.rule.replace(negative_scale=2)


def test_user_target_is_trained_and_graded_from_the_command_line():
    rule = f"{EXAMPLE}:Cautious:caution=0.05"
    command = ["train", "cliff", "--rule", rule, "--steps", "1e6", "--json"]
    output = json.loads(subprocess.check_output([sys.executable, "-m", "glie", *command]))
    assert (output["rule"], output["settings"]["caution"]) == ("cautious", 0.05)
    assert output["optimal_value"] == pytest.approx(-13)
    # The path that is farthest from the cliff takes 17 steps.
    assert output["seeds"][0]["greedy_value"] == pytest.approx(-17)


def return_argument(x):
    return x


def read_unknown_field(learner, step):
    return learner.gama


def allocate_array(learner, step):
    return np.zeros(3).sum()


def call_unmarked_function(learner, step):
    return return_argument(1.0)


def import_module(learner, step):
    import math

    return math.pi


def read_out_of_bounds(learner, step):
    return learner.q[step.next_state, learner.n_actions]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (read_unknown_field, r"'gama' of type me \(test_user_rule.py, line \d+\)"),
        (allocate_array, r"cannot make arrays.*test_user_rule.py"),
        (call_unmarked_function, "'return_argument'.*Mark that function"),
        (import_module, "IMPORT_NAME.*test_user_rule.py"),
        (read_out_of_bounds, "index out of range"),
    ],
)
def test_faulty_kernel_gets_a_one_line_error(function, message):
    class Faulty(glie.OneStep):
        target = glie.kernel(function)

    with pytest.raises(glie.GlieError, match=message) as error_info:
        glie.train("gridworld", Faulty(), steps=100)
    assert "\n" not in str(error_info.value)


def test_index_error_is_explained_in_a_python_world():
    class Faulty(glie.OneStep):
        target = glie.kernel(read_out_of_bounds)

    env = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), float)
    with pytest.raises(glie.GlieError, match="index out of range"):
        glie.train(env, Faulty(), steps=100)


@pytest.mark.parametrize(("base", "name"), [(glie.OneStep, "target"), (glie.Rule, "update")])
def test_unmarked_kernel_is_named_in_the_error(base, name):
    with pytest.raises(glie.GlieError, match=f"Unmarked needs an? {name}.*@kernel"):
        type("Unmarked", (base,), {name: return_argument})()


def test_reserved_name_is_rejected():
    class Clashing(glie.QLearning):
        steps: int = 3

    with pytest.raises(glie.GlieError, match='uses the name "steps"'):
        glie.Agent(Clashing(), 2, 4)
