"""Machine code follows edits to the values that user-defined code reads."""

import enum
import os
import subprocess
import sys
from collections import namedtuple

import numba
import numpy as np
import pytest

import glie
from glie.kernels.fingerprint import FingerprintError, compute_fingerprint
from glie.kernels.function_snapshot import snapshot_kernels

pytestmark = pytest.mark.slow

NOTEBOOK = """
import enum, sys
import glie, numba

BONUS = Reward = None

@glie.kernel
def get_bonus():
    return BONUS

@numba.njit
def get_scale():
    return Reward.SCALE.value

for argument in sys.argv[1:]:
    BONUS, scale = map(int, argument.split(","))
    Reward = enum.Enum("Reward", {"SCALE": scale})

    class Constant(glie.Rule):
        @glie.kernel
        def update(learner, step):
            learner.q[0, 0] = get_bonus() * get_scale()

    print(int(glie.train("gridworld", Constant(), steps=1).q[0, 0, 0]))
"""


def test_edited_global_and_enum_are_compiled_in_this_process_and_the_next(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)

    def run_notebook(*arguments):
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "notebook.py", *arguments]
        return subprocess.check_output(command, env=env, text=True).split()

    assert run_notebook("2,10", "3,10") == ["20", "30"]
    assert run_notebook("3,10", "3,100") == ["30", "300"]
    assert len(list(tmp_path.rglob("*loop*.nbi"))) == 3  # the repeated variant shares its entry


def test_simulator_follows_an_edited_enum_member():
    def step(state, action, rng):
        return 0, reward.value, True

    reward = enum.Enum("Reward", {"GOAL": 2.0}).GOAL
    world = glie.Simulator(lambda rng: 0, step, states=1, actions=4, check_steps=2)
    assert glie.train(world, glie.QLearning(alpha=1), steps=5).q.max() == 2
    reward = enum.Enum("Reward", {"GOAL": 3.0}).GOAL
    assert glie.train(world, glie.QLearning(alpha=1), steps=5).q.max() == 3
    assert world.compiled


@pytest.mark.parametrize(
    "make_value",
    [
        lambda number: enum.IntEnum("Mode", {"FAST": number}),
        lambda number: enum.Enum("Mode", {"FAST": 0, "SLOW": number}).FAST,
        lambda number: namedtuple("Costs", "fuel", defaults=[number]),
        lambda number: namedtuple("Costs", "fuel")(np.array([number])),
        lambda number: numba.njit(fastmath=number == 1)(lambda: 0),
    ],
)
def test_digest_depends_on_content_and_not_on_identity(make_value):
    assert (
        compute_fingerprint(make_value(1))
        == compute_fingerprint(make_value(1))
        != compute_fingerprint(make_value(2))
    )


def test_code_that_cannot_be_cloned_is_not_cached():
    @numba.extending.register_jitable
    def get_bonus():
        return 1

    class Parameters:
        bonus = 1

    for function in (lambda: get_bonus(), lambda: Parameters.bonus):
        with pytest.raises(FingerprintError):
            compute_fingerprint(snapshot_kernels({"update": glie.kernel(function)}))
