"""Exploration benchmarks.

The time limit of each continuing task is the length of a run in the literature, so the undiscounted
return of the first episode is the total reward that papers report.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from glie.utils.labels import Labels
from glie.utils.validation import check_float, check_integer
from glie.worlds.builtin.reward_noise import QUANTILE_COUNT, discretize_normal
from glie.worlds.mdp.array_builder import check_model_size
from glie.worlds.mdp.function_builder import Outcome
from glie.worlds.mdp.model import MDP

ROOM_ENTRY_PROBABILITIES = 1.0, 0.15, 0.10, 0.05, 0.03, 0.01
ROOM_REWARDS = 50.0, 133.0, 300.0, 800.0, 1_660.0, 6_000.0


def make_six_arms() -> MDP:
    """Build SixArms, a continuing task. Source: Strehl and Littman (2008).

    State 0 is the hub, where the agent starts, and states 1 to 6 are rooms. In the hub, "arm i"
    enters room i with probability 1, 0.15, 0.1, 0.05, 0.03 or 0.01. In room i it stays, with reward
    50, 133, 300, 800, 1,660 or 6,000, and the other arms return to the hub. Room 1 is the
    exception: every arm except "arm 5" stays there. γ = 0.95 and the time limit is 5,000 steps.
    """
    arm_numbers = {f"arm {number}": number for number in range(1, 7)}

    def iter_outcomes(state: int, action: str) -> Iterator[Outcome]:
        arm = arm_numbers[action]
        if state == 0:
            yield ROOM_ENTRY_PROBABILITIES[arm - 1], arm, 0.0, False
            yield 1 - ROOM_ENTRY_PROBABILITIES[arm - 1], 0, 0.0, False
        elif arm == state or (state == 1 and arm != 5):
            yield 1.0, state, ROOM_REWARDS[state - 1], False
        else:
            yield 1.0, 0, 0.0, False

    return MDP.from_function(
        iter_outcomes, start=0, actions=list(arm_numbers), gamma=0.95, max_steps=5_000
    )


def make_chain(states: int = 5, slip: float = 0.2) -> MDP:
    """Build Chain, a continuing task. Source: Dearden, Friedman and Russell (1998).

    The agent starts in state 0. "forward" advances with reward 0, or stays in the last state with
    reward 10. "back" returns to state 0 with reward 2. γ = 0.95 and the time limit is 1,000 steps.

    Args:
        states: The length of the chain, from 2 to 100,000. Default 5.
        slip: The probability that the other action is executed, with its reward. Default 0.2.
    """
    last_state = check_integer("states", states, 2, 100_000) - 1
    slip = check_float("slip", slip, 0, 1)

    def iter_outcomes(state: int, action: str) -> Iterator[Outcome]:
        forward, back = (1 - slip, slip) if action == "forward" else (slip, 1 - slip)
        yield forward, min(state + 1, last_state), 10.0 if state == last_state else 0.0, False
        yield back, 0, 2.0, False

    return MDP.from_function(
        iter_outcomes, start=0, actions=["forward", "back"], gamma=0.95, max_steps=1_000
    )


def make_double_loop() -> MDP:
    """Build Loop, a deterministic continuing task. Source: Dearden, Friedman and Russell (1998).

    Two five-step loops pass through the initial state 0. Action "a" enters states 1 to 4, where
    both actions advance, and the step from 4 to 0 has reward 1. Action "b" enters states 5 to 8,
    where "a" returns to state 0 early, and either action's step from 8 to 0 has reward 2. γ = 0.95
    and the time limit is 1,000 steps.
    """

    def iter_outcomes(state: int, action: str) -> Iterator[Outcome]:
        if state == 0:
            yield 1.0, 1 if action == "a" else 5, 0.0, False
        elif state in (4, 8):
            yield 1.0, 0, 1.0 if state == 4 else 2.0, False
        else:
            yield 1.0, state + 1 if state < 4 or action == "b" else 0, 0.0, False

    return MDP.from_function(
        iter_outcomes, start=0, actions=["a", "b"], gamma=0.95, max_steps=1_000
    )


def make_deep_sea(size: int = 10, seed: int = 0, noise: float = 0.0, slip: float = 0.0) -> MDP:
    """Build DeepSea, where a uniform policy reaches the reward once in 2^`size` episodes.

    Source: bsuite (Osband and others, 2020). The agent starts at the top left of a square grid, and
    each step descends one row and moves left or right. Which of the actions "a" and "b" moves right
    is drawn for each cell. Moving right has reward −0.01/`size`, plus 1 in the bottom right cell,
    so the optimal return without slip is 0.99. The states are the reachable cells, "row,column"
    with column ≤ row, and "end". γ = 1, and each episode terminates after `size` steps, before the
    time limit of 2 · `size`. bsuite's stochastic variant is `noise` = 1 with `slip` = 1/`size`.

    Args:
        size: The number of rows and of columns, from 2 to 2,000. Default 10.
        seed: The seed of the action mapping. Default 0.
        noise: The standard deviation of normal noise, discretized to 101 quantiles, on the rewards
            in the two bottom corners. Default 0.
        slip: The probability that a move to the right keeps its column. Default 0.
    """
    size = check_integer("size", size, 2, 2_000)
    noise, slip = check_float("noise", noise, 0), check_float("slip", slip, 0, 1)
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    cell_count = size * (size + 1) // 2
    check_model_size((3 if slip else 2) * cell_count)

    # Three outcomes per cell: left, right, and right with a slip. The cell below is row + 1 later.
    row, column = np.tril_indices(size)
    cell = np.arange(cell_count)
    column_change = np.where(column[:, None] > 0, [-1, 1, 0], [0, 1, 0])
    next_state = np.minimum((cell + row + 1)[:, None] + column_change, cell_count)
    next_state[-size:] = cell_count
    action = rng.integers(2, size=(cell_count, 1)) ^ [1, 0, 0]
    probability = np.tile([1, 1 - slip, slip], (cell_count, 1))
    reward = np.tile([0, -0.01 / size, -0.01 / size], (cell_count, 1))
    reward[-1, 1:] += 1

    # Drop the impossible outcomes, and split each noisy one into its quantiles.
    repeats = (probability > 0).astype(np.int64)
    if noise:
        repeats[[-size, -1]] *= QUANTILE_COUNT
        probability[[-size, -1]] /= QUANTILE_COUNT
    state, action, next_state, probability, reward = (
        values.repeat(repeats.ravel())
        for values in (cell.repeat(3), action, next_state, probability, reward)
    )
    if noise:
        is_noisy = (state == cell[-size]) | (state == cell[-1])
        reward[is_noisy] += np.resize(discretize_normal(noise), np.count_nonzero(is_noisy))
    return MDP.from_outcomes(
        state,
        action,
        next_state,
        probability,
        reward,
        next_state == cell_count,
        start=0,
        state_labels=Labels(cell_count + 1, partial(_format_deep_sea_label, size)),
        action_labels=["a", "b"],
        gamma=1,
        max_steps=2 * size,
    )


def _format_deep_sea_label(size: int, state: int) -> str:
    """Invert state = row · (row + 1) / 2 + column."""
    row = (math.isqrt(8 * state + 1) - 1) // 2
    return "end" if row == size else f"{row},{state - row * (row + 1) // 2}"


def make_bandit(arms: int = 10, seed: int = 0, mean: float = 0.0, noise: float = 1.0) -> MDP:
    """Build one problem of the ten-armed testbed. Source: S&B Section 2.3.

    The value of each arm is drawn from N(`mean`, 1). An episode is one step, whose reward is that
    value plus normal noise, discretized to 101 quantiles with exact mean and variance. γ = 1 and
    the time limit is 10 steps.

    Args:
        arms: The number of actions, from 1 to 10,000. Default 10.
        seed: The seed of the arms' values. All the seeds of a run share them. Default 0.
        mean: The mean of the distribution of the arms' values. Default 0; S&B Figure 2.5 uses 4.
        noise: The standard deviation of each arm's reward. Default 1.
    """
    arms, noise = check_integer("arms", arms, 1, 10_000), check_float("noise", noise, 0)
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    reward_offsets = discretize_normal(noise) if noise else np.zeros(1)
    reward = (rng.normal(check_float("mean", mean), 1, (arms, 1)) + reward_offsets).ravel()
    return MDP.from_outcomes(
        np.zeros_like(reward),
        np.arange(arms).repeat(len(reward_offsets)),
        np.ones_like(reward),
        np.full_like(reward, 1 / len(reward_offsets)),
        reward,
        np.ones_like(reward),
        start=0,
        state_labels=["start", "end"],
        action_labels=[f"arm {i + 1}" for i in range(arms)],
        gamma=1,
        max_steps=10,
    )
