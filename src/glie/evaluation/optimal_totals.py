"""The highest expected undiscounted reward within a number of episodes or steps.

As in training, an episode ends on termination or at the time limit, and the next one begins in the
start distribution. The maximum is over all policies, including non-stationary ones.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glie.backends.cpu.compiler import compiled
from glie.evaluation.optimum import MAX_BACKUPS
from glie.kernels.decorators import kernel
from glie.utils.array_types import FloatArray, IntArray
from glie.worlds.mdp.model import MDP, Outcomes

MAX_EXACT_BACKUPS = 10**8
"""The most outcome backups for the exact totals over steps of a world that can terminate."""
MAX_STAGES = 10**6
_MAX_NEWTON_ITERATIONS = 50
_RELATIVE_TOLERANCE = 1e-11


class EpisodeSolution(NamedTuple):
    """The result of backward induction over one episode.

    Attributes:
        returns: The optimal return for each horizon from 0, as far as it was computed.
        slope: Its increase per step from there on, or NaN if the induction did not converge.
        length: The expected length of an optimal episode, within the time limit.
    """

    returns: FloatArray
    slope: float
    length: float

    def get_returns(self, horizons: IntArray | int) -> FloatArray:
        computed = np.minimum(horizons, len(self.returns) - 1)
        remaining = horizons - computed
        return np.asarray(self.returns[computed] + np.where(remaining, remaining * self.slope, 0))


class OptimalTotals:
    """The optimal totals of one MDP. A total that needs more than `MAX_BACKUPS` backups is NaN."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self._tolerance = _RELATIVE_TOLERANCE * max(map(abs, mdp.reward_range))
        self._can_terminate = bool(mdp.outcomes.terminated.any())
        self._step_totals = np.zeros(1)

    def compute_episode_totals(self, episodes: IntArray) -> FloatArray:
        """Return `episodes` times the highest expected return within the time limit."""
        return np.where(episodes, episodes * self._episode.get_returns(self.mdp.time_limit), 0)

    def compute_step_totals(self, steps: IntArray) -> FloatArray:
        """Return the highest expected total reward in the first `steps` steps.

        Without termination, all episodes have the same length, and the totals are exact. Otherwise
        they are exact up to `exact_step_limit`, and each further step adds `reward_rate`.
        """
        if not self._can_terminate:
            episodes, remainders = np.divmod(steps, self.mdp.time_limit)
            return self.compute_episode_totals(episodes) + self._episode.get_returns(remainders)
        exact_steps = np.minimum(steps, self.exact_step_limit)
        totals = self._get_exact_step_totals(int(exact_steps.max()))[exact_steps]
        if (steps > exact_steps).any():
            totals += np.where(steps > exact_steps, (steps - exact_steps) * self.reward_rate, 0)
        return totals

    @property
    def exact_step_limit(self) -> int:
        """The longest affordable induction. Past the time limit, each age needs its own values."""
        stage_count = MAX_EXACT_BACKUPS // len(self.mdp.outcomes.reward)
        time_limit = self.mdp.time_limit
        return min(max(min(stage_count, time_limit), stage_count // time_limit), MAX_STAGES)

    @cached_property
    def reward_rate(self) -> float:
        """The highest long-run reward per step: the maximum of E[return] / E[episode length].

        It is the cost per step at which the optimal episode returns 0. Dinkelbach's method, which
        is Newton's method on that convex function, finds it in a few inductions.
        """
        rate, episode, remaining_backups = 0.0, self._episode, MAX_BACKUPS
        for _ in range(_MAX_NEWTON_ITERATIONS):
            correction = float(episode.get_returns(self.mdp.time_limit)) / episode.length
            rate += correction
            if not abs(correction) > self._tolerance:  # also if it is NaN
                return rate
            episode = self._solve_episode(rate, remaining_backups)
            remaining_backups -= (len(episode.returns) - 1) * len(self.mdp.outcomes.reward)
        return math.nan

    @cached_property
    def _episode(self) -> EpisodeSolution:
        return self._solve_episode(0.0, MAX_BACKUPS)

    def _solve_episode(self, step_cost: float, max_backups: int) -> EpisodeSolution:
        mdp = self.mdp
        returns = np.zeros(
            min(mdp.time_limit, max_backups // len(mdp.outcomes.reward), MAX_STAGES) + 1
        )
        horizon, slope, length = _induct_episode(
            mdp.outcomes,
            mdp.start,
            step_cost,
            self._tolerance,
            self._can_terminate,
            np.zeros((4, mdp.n_states)),
            np.zeros(mdp.n_states, np.int64),
            returns,
        )
        return EpisodeSolution(returns[: horizon + 1].copy(), slope, max(length, 1.0))

    def _get_exact_step_totals(self, step_count: int) -> FloatArray:
        """Return the totals from 0 steps to at least `step_count`. The table grows by doubling."""
        mdp, totals = self.mdp, self._step_totals
        if step_count >= len(totals):
            step_count = min(max(step_count, 2 * len(totals)), self.exact_step_limit)
            can_truncate, totals = step_count > mdp.time_limit, np.zeros(step_count + 1)
            v = np.zeros(((mdp.time_limit if can_truncate else 1) + 1, mdp.n_states))
            best_pairs = np.zeros(mdp.n_states, np.int64)
            _induct_with_restarts(mdp.outcomes, mdp.start, can_truncate, v, best_pairs, totals)
            self._step_totals = totals
        return totals


def get_optimal_totals(mdp: MDP) -> OptimalTotals:
    """Return the optimal totals, which are cached on `mdp`."""
    totals = mdp.__dict__.get("_optimal_totals")
    if totals is None or totals.mdp is not mdp:
        totals = mdp.__dict__["_optimal_totals"] = OptimalTotals(mdp)
    return totals


@kernel
def _back_up_values(
    outcomes: Outcomes,
    step_cost: float,
    terminal_value: float,
    next_v: FloatArray,
    v: FloatArray,
    best_pairs: IntArray,
) -> None:
    """Write the optimal backup of `next_v` to `v`. A tie keeps the entry of `best_pairs`."""
    offsets, next_state, probability, reward, terminated = outcomes
    n_actions = (len(offsets) - 1) // len(v)
    for state in range(len(v)):
        best, previous_pair = -math.inf, best_pairs[state]
        for pair in range(state * n_actions, (state + 1) * n_actions):
            total = 0.0 if offsets[pair + 1] > offsets[pair] else -math.inf
            for o in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])):
                future = terminal_value if terminated[o] else next_v[np.uint64(next_state[o])]
                total += probability[o] * (reward[o] - step_cost + future)
            if total > best or (total == best and pair == previous_pair):
                best, best_pairs[state] = total, pair
        if best == -math.inf:  # a terminal state
            best, best_pairs[state] = 0.0, state * n_actions
        v[state] = best


@kernel
def _compute_start_mean(start: FloatArray, values: FloatArray) -> float:
    total = 0.0
    for state in range(len(start)):
        total += start[state] * values[state]
    return total


@compiled
def _induct_episode(
    outcomes: Outcomes,
    start: FloatArray,
    step_cost: float,
    tolerance: float,
    can_terminate: bool,
    scratch: FloatArray,
    best_pairs: IntArray,
    returns: FloatArray,
) -> tuple[int, float, float]:
    """Fill `returns` until all values grow at one rate. Return the horizon, slope and length."""
    offsets, next_state, probability, _, terminated = outcomes
    v, next_v, lengths, next_lengths = scratch[0], scratch[1], scratch[2], scratch[3]
    for horizon in range(1, len(returns)):
        v, next_v, lengths, next_lengths = next_v, v, next_lengths, lengths
        _back_up_values(outcomes, step_cost, 0.0, next_v, v, best_pairs)
        returns[horizon] = _compute_start_mean(start, v)
        # The value after a termination is always 0, so that is the only possible common rate.
        low = high = 0.0 if can_terminate else returns[horizon] - returns[horizon - 1]
        length_change = 0.0
        for state in range(len(v)):
            pair, length = best_pairs[state], 0.0
            for o in range(offsets[pair], offsets[pair + 1]):
                future = 0.0 if terminated[o] else next_lengths[next_state[o]]
                length += probability[o] * (1.0 + future)
            lengths[state], change = length, v[state] - next_v[state]
            length_change = max(length_change, abs(length - next_lengths[state]))
            low, high = min(low, change), max(high, change)
        if high - low <= tolerance:
            if not can_terminate:
                return horizon, (low + high) / 2, math.nan
            if length_change <= 1e-6 or abs(returns[horizon]) <= tolerance:
                return horizon, 0.0, _compute_start_mean(start, lengths)
    return len(returns) - 1, math.nan, _compute_start_mean(start, lengths)


@compiled
def _induct_with_restarts(
    outcomes: Outcomes,
    start: FloatArray,
    can_truncate: bool,
    v: FloatArray,
    best_pairs: IntArray,
    totals: FloatArray,
) -> None:
    """Fill `totals`. `v` has a row for each age that matters, and one for the age after those."""
    age_count = len(v) - 1
    for steps in range(1, len(totals)):
        restart_value = totals[steps - 1]
        for state in range(len(start)):
            v[age_count, state] = restart_value if can_truncate else v[0, state]
        for age in range(age_count):  # in ascending order, v[age + 1] is still the previous stage
            _back_up_values(outcomes, 0.0, restart_value, v[age + 1], v[age], best_pairs)
        totals[steps] = _compute_start_mean(start, v[0])
