"""An absorbing state with reward 0 is terminal."""

import gymnasium
import numpy as np
import pytest
from worlds.model_queries import get_outcomes

import glie


def build_corridor():
    """Return P and R. States 0 and 7 absorb. Action 0 advances; action 1 enters 0 with 0.05."""
    P, R = np.zeros((8, 2, 8)), np.zeros((8, 2))
    P[0, :, 0] = P[7, :, 7] = 1
    for state in range(1, 7):
        P[state, 0, state + 1], P[state, 0, max(state - 1, 1)] = 0.9, 0.1
        P[state, 1, 0], R[state, 1] = 1, 0.05
    R[6, 0] = 0.9
    return P, R


@pytest.mark.parametrize("start", [1, None])
def test_absorbing_states_equal_declared_terminal_states(start):
    inferred = glie.MDP.from_arrays(*build_corridor(), start=start)
    declared = glie.MDP.from_arrays(*build_corridor(), start=start, terminal=[0, 7])
    assert all(map(np.array_equal, inferred.outcomes, declared.outcomes))
    assert inferred.start.tolist() == declared.start.tolist()


def test_absorbing_start_state_keeps_its_probability():
    world = glie.MDP.from_arrays(*build_corridor(), start=np.full(8, 1 / 8))
    assert world.start[0] == 1 / 8
    assert get_outcomes(world, 0, 0) == {("0", 0, True): 1}
    assert get_outcomes(world, 3, 1) == {("0", 0.05, True): 1}


def test_state_with_a_reward_or_an_exit_is_not_terminal():
    P, R = build_corridor()
    R[7, 1], P[0, 0, :2] = -1, 0.5
    assert not glie.MDP.from_arrays(P, R, start=1).outcomes.terminated.any()


def test_model_of_only_absorbing_states_is_unchanged():
    assert not glie.MDP.from_arrays([[[1]]], [[0]]).outcomes.terminated.any()


class AbsorbingEnv(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)
    P = (([(1, 1, 1, False)],), ([(1, 1, 0, False)],))

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, self.state = 1 - self.state, 1
        return 1, reward, False, False, {}


def test_every_source_terminates_absorbing_states(tmp_path):
    table = tmp_path / "sink.csv"
    table.write_text("state,action,next_state,reward\na,go,b,1\nb,go,b,0\n")
    for world in (
        glie.make(table),
        glie.make(AbsorbingEnv()),
        glie.MDP.from_function(lambda state, _: [(1, 1, 1 - state, False)], 0, ["go"]),
        glie.grid("S.", moves=["right"]),
    ):
        assert world.terminal.tolist() == [False, True]
        assert world.outcomes.terminated.tolist() == [True]
