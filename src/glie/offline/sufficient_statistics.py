"""The sufficient statistics of a log for each state-action pair, and the MDP that they estimate."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glie.backends.cpu.compiler import compiled
from glie.offline.log import UNKNOWN_STATE, Log, TransitionColumns
from glie.utils.array_types import BoolArray, FloatArray, IntArray
from glie.utils.formatting import format_count, format_labels
from glie.utils.memory import check_memory
from glie.worlds.base import DEFAULT_GAMMA
from glie.worlds.mdp.model import MDP, Outcomes

_STEP_DTYPE = np.dtype([("reward", np.float64), ("outcome_key", np.uint32)])
_BYTES_PER_PAIR = 120  # policy selection holds about a dozen (S, A) tables at once


class WeightedTarget(NamedTuple):
    """The weighted TD target weight[s, a]·(R + γ·v[S′]) of each logged step."""

    weight: FloatArray
    v: FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class LogStatistics:
    """The counts and moments of some steps of a log.

    Attributes:
        model: The maximum-likelihood MDP. Only pairs that were tried are legal, so a state in which
            no action was tried is terminal, with value 0.
        pair_counts: (S, A) the number of steps that took each pair.
        reward_residual_moments: (S·A, 2) the sums of the 2nd and 4th powers of each reward minus
            the mean reward of its outcome.
        censored_outcomes: The indices of the outcomes that terminate in `model` only because the
            log has no step from their next state.
    """

    model: MDP
    pair_counts: IntArray
    reward_residual_moments: FloatArray
    censored_outcomes: IntArray

    @cached_property
    def state_counts(self) -> IntArray:
        """(S,) the number of steps taken from each state."""
        return np.asarray(self.pair_counts.sum(axis=1))

    @cached_property
    def behaviour_policy(self) -> FloatArray:
        """(S, A) the relative frequency of each action in each state."""
        return np.asarray(self.pair_counts / np.maximum(self.state_counts, 1)[:, None])

    @cached_property
    def successor_only_states(self) -> IntArray:
        """The states that were entered without termination, and in which no action was tried."""
        return np.unique(self.model.outcomes.next_state[self.censored_outcomes]).astype(np.int64)

    @property
    def notes(self) -> tuple[str, ...]:
        """The note that lists the successor-only states, if there are any."""
        names = [self.model.state_labels[s] for s in self.successor_only_states.tolist()]
        note = (
            f"The log has no step from {format_count(len(names), 'state')} seen only as a "
            f"successor, and valued at 0: {format_labels(names)}. If such a state is terminal, "
            "name it with --terminal."
        )
        return (note,) if names else ()

    @cached_property
    def censoring_probability(self) -> FloatArray:
        """(S, A) the probability of a transition to a successor-only state."""
        offsets, _, probability, _, _ = self.model.outcomes
        pairs = np.searchsorted(offsets, self.censored_outcomes, side="right") - 1
        total = np.bincount(pairs, probability[self.censored_outcomes], self.pair_counts.size)
        return np.asarray(total, np.float64).reshape(self.pair_counts.shape)

    @cached_property
    def reward_moments(self) -> tuple[FloatArray, FloatArray]:
        """(S, A) each pair's mean reward, and its sum of squared deviations."""
        return self.compute_target_moments(np.zeros(len(self.pair_counts)), 0.0)

    @cached_property
    def reward_variance(self) -> float:
        """The variance of all rewards together."""
        mean, squared_deviations = self.reward_moments
        total = self.pair_counts.sum()
        between = (self.pair_counts * (mean - (self.pair_counts * mean).sum() / total) ** 2).sum()
        return float((between + squared_deviations.sum()) / total)

    def compute_target_moments(self, v: FloatArray, gamma: float) -> tuple[FloatArray, FloatArray]:
        """Return each pair's mean of R + γ·v(S′), and its sum of squared deviations."""
        mean, squared_deviations, _ = self.compute_weighted_moments(
            WeightedTarget(np.ones(self.pair_counts.shape), v), None, gamma
        )
        return mean, squared_deviations

    def compute_pooled_variance(self, squared_deviations: FloatArray) -> float:
        """Return the pooled within-pair variance, from the sums of `compute_target_moments`.

        The variance of all rewards counts as one more sample, for a log that repeats no pair.
        """
        degrees_of_freedom = self.pair_counts.sum() - np.count_nonzero(self.pair_counts)
        return float((squared_deviations.sum() + self.reward_variance) / (degrees_of_freedom + 1))

    def compute_weighted_moments(
        self, target: WeightedTarget, baseline: WeightedTarget | None, gamma: float
    ) -> tuple[FloatArray, ...]:
        """Return each pair's mean of `target` − `baseline`, and its central sums of powers 2, 4."""
        baseline = baseline or WeightedTarget(np.zeros(self.pair_counts.shape), target.v)
        moments = np.zeros((3, self.pair_counts.size))
        terms = target.weight.ravel(), gamma * target.v, baseline.weight.ravel(), gamma * baseline.v
        _compute_pair_moments(
            self.model.outcomes,
            self.reward_residual_moments,
            self.pair_counts.ravel(),
            *terms,
            moments,
        )
        return tuple(moments.reshape(3, *self.pair_counts.shape))


def compute_log_statistics(
    log: Log, step_mask: BoolArray | None = None, gamma: float = DEFAULT_GAMMA
) -> LogStatistics:
    """Return the statistics of `log`, or of the steps in `step_mask`.

    At least one of those steps must have a known next state. The start distribution is that of the
    whole log; without episodes, it is the empirical distribution of all states.
    """
    n_states, n_actions = log.n_states, log.n_actions
    check_memory(
        _BYTES_PER_PAIR * n_states * n_actions,
        f"the tables for the {n_states:,} states and {n_actions:,} actions of {log.name}",
        "If a column holds measurements, discretize it into fewer states or actions",
    )
    step_mask = np.ones(len(log), np.bool_) if step_mask is None else step_mask
    pair_counts = np.zeros((n_states, n_actions), np.int64)
    grouped = np.empty(np.count_nonzero(step_mask), _STEP_DTYPE)
    _group_by_pair(log.to_columns(), step_mask, pair_counts, grouped)

    offsets = np.zeros(pair_counts.size + 1, np.int64)
    next_state, terminated = np.empty(len(grouped), np.int32), np.empty(len(grouped), np.bool_)
    probability, reward = np.empty(len(grouped)), np.empty(len(grouped))
    residual_moments = np.zeros((pair_counts.size, 2))
    buffers = Outcomes(offsets, next_state, probability, reward, terminated)
    _merge_outcomes(grouped, pair_counts.ravel(), n_states, buffers, residual_moments)
    used = slice(offsets[-1])  # the other pages were never touched, so they take no memory
    next_state, terminated = next_state[used], terminated[used]

    visits = pair_counts.sum(axis=1)
    is_untried = visits == 0
    censored_outcomes = (
        np.flatnonzero(is_untried[next_state] & ~terminated) if is_untried.any() else offsets[:0]
    )
    terminated[censored_outcomes] = True
    starts = log.start_counts * ~is_untried if log.episodic else visits
    starts = starts if starts.any() else visits
    model = MDP(
        Outcomes(offsets, next_state, probability[used], reward[used], terminated),
        starts / starts.sum(),
        name=log.name,
        state_labels=log.state_labels,
        action_labels=log.action_labels,
        gamma=gamma,
    )
    return LogStatistics(model, pair_counts, residual_moments, censored_outcomes)


@compiled
def _group_by_pair(
    columns: TransitionColumns,
    step_mask: BoolArray,
    pair_counts: IntArray,
    grouped: NDArray[np.void],
) -> None:
    """Fill `pair_counts`, and counting-sort the complete steps into `grouped` by their pair."""
    state, action, reward, next_state, terminated, _ = columns
    n_actions, sizes = pair_counts.shape[1], pair_counts.reshape(-1)
    for i in range(len(state)):
        sizes[np.uint64(state[i] * n_actions + action[i])] += step_mask[i] & (
            next_state[i] != UNKNOWN_STATE
        )
    cursor, total = np.empty(len(sizes), np.int64), 0
    for pair in range(len(sizes)):
        cursor[pair] = total
        total += sizes[pair]
    for i in range(len(state)):
        if step_mask[i] and next_state[i] != UNKNOWN_STATE:
            step_pair = np.uint64(state[i] * n_actions + action[i])
            step = grouped[np.uint64(cursor[step_pair])]
            step.reward, step.outcome_key = reward[i], 2 * next_state[i] + terminated[i]
            cursor[step_pair] += 1


@compiled
def _merge_outcomes(
    grouped: NDArray[np.void],
    pair_counts: IntArray,
    n_states: int,
    outcomes: Outcomes,
    residual_moments: FloatArray,
) -> None:
    """Merge each pair's steps that have the same next state and termination into one outcome."""
    offsets, next_state, probability, reward, terminated = outcomes
    outcome_index = np.full(2 * n_states, -1, np.int64)
    first_step = outcome_count = 0
    for pair in range(len(pair_counts)):
        begin = outcome_count
        for i in range(first_step, first_step + pair_counts[pair]):
            step = grouped[np.uint64(i)]
            if outcome_index[step.outcome_key] < begin:
                o = np.uint64(outcome_count)
                outcome_index[step.outcome_key] = outcome_count
                next_state[o], terminated[o] = step.outcome_key >> 1, step.outcome_key & 1
                probability[o], reward[o] = 1, step.reward
                outcome_count += 1
            else:  # a running mean, which keeps a constant reward exact
                o = np.uint64(outcome_index[step.outcome_key])
                probability[o] += 1
                reward[o] += (step.reward - reward[o]) / probability[o]
        second = fourth = 0.0
        for i in range(first_step, first_step + pair_counts[pair]):
            step = grouped[np.uint64(i)]
            square = (step.reward - reward[np.uint64(outcome_index[step.outcome_key])]) ** 2
            second, fourth = second + square, fourth + square**2
        residual_moments[pair, 0], residual_moments[pair, 1] = second, fourth
        for i in range(begin, outcome_count):
            probability[np.uint64(i)] /= pair_counts[pair]
        first_step += pair_counts[pair]
        offsets[pair + 1] = outcome_count


@compiled
def _compute_pair_moments(
    outcomes: Outcomes,
    residual_moments: FloatArray,
    pair_counts: IntArray,
    target_weight: FloatArray,
    target_bootstrap: FloatArray,
    baseline_weight: FloatArray,
    baseline_bootstrap: FloatArray,
    moments: FloatArray,
) -> None:
    offsets, next_state, probability, reward, terminated = outcomes
    for pair in range(len(pair_counts)):
        a, b = target_weight[pair], baseline_weight[pair]
        if a == 0 and b == 0:
            continue
        begin, end = np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])
        mean = second = fourth = 0.0
        for is_centred in range(2):
            for o in range(begin, end):
                x = (a - b) * reward[o]
                if not terminated[o]:
                    s = np.uint64(next_state[o])
                    x += a * target_bootstrap[s] - b * baseline_bootstrap[s]
                if is_centred:
                    second += probability[o] * (x - mean) ** 2
                    fourth += probability[o] * (x - mean) ** 4
                else:
                    mean += probability[o] * x
        residual_squares = (a - b) ** 2 * residual_moments[pair, 0]
        moments[0, pair], moments[1, pair] = mean, pair_counts[pair] * second + residual_squares
        # The cross term assumes that a reward's residual is independent of its outcome.
        moments[2, pair] = (
            pair_counts[pair] * fourth
            + 6 * second * residual_squares
            + (a - b) ** 4 * residual_moments[pair, 1]
        )
