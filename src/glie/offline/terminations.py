"""Infers the terminal states of a log that has no termination column.

A state that is entered and never left is either terminal or the point of a truncation. It counts
as terminal only where truncation is an improbable explanation. Otherwise it stays successor-only.
"""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from glie.offline.log import Log
from glie.utils.array_types import BoolArray, Int32Array, IntArray
from glie.utils.formatting import format_labels

MIN_ENTRY_COUNT = 3
MIN_TERMINAL_SHARE = 0.95
STATE_SIGNIFICANCE = 0.05
GROUP_SIGNIFICANCE = 0.001
_NOTE_PREFIX = "No column marks terminations"


def infer_terminations(log: Log) -> Log:
    """Return `log` with each `unmarked` step terminated if it enters an inferred terminal state.

    An earlier inference is discarded, because a later batch may leave such a state.
    """
    if log.unmarked is None:
        return log
    is_terminal = _find_terminal_states(log, log.unmarked)
    inferred = log.unmarked & is_terminal[log.next_state]
    messages = [note for note in log.notes if not note.startswith(_NOTE_PREFIX)]
    if is_terminal.any():
        names = [log.state_labels[state] for state in np.flatnonzero(is_terminal).tolist()]
        messages.append(
            f"{_NOTE_PREFIX}. These states are entered and never left, and were read as "
            f"terminal: {format_labels(names)}."
        )
    elif log.episodic and not (log.terminated & ~log.unmarked).any():
        messages.append(
            f"{_NOTE_PREFIX}, so each episode was read as truncated. Add a terminated column, or "
            "name the terminal states."
        )
    return replace(
        log,
        terminated=np.where(log.unmarked, inferred, log.terminated),
        truncated=np.where(log.unmarked, ~inferred, log.truncated),
        notes=tuple(messages),
    )


def _find_terminal_states(log: Log, unmarked: BoolArray) -> BoolArray:
    def count_states(states: Int32Array) -> IntArray:
        return np.bincount(states, minlength=log.n_states)

    exit_count = count_states(log.state)
    is_candidate = unmarked & (exit_count == 0)[log.next_state]
    entry_count = count_states(log.next_state[is_candidate])
    if not entry_count.any():
        return entry_count > 0
    continues = ~(log.terminated | log.truncated)

    # Frequent states: every entry would have had to coincide with a truncation. In shuffled rows,
    # a sample of a non-terminal state is as likely to be an exit as an entry, hence the 1/2.
    truncation_count = np.count_nonzero(unmarked & ~is_candidate)
    truncation_rate = min(_estimate_rate(truncation_count, np.count_nonzero(continues)), 0.5)
    p_value = np.count_nonzero(entry_count) * truncation_rate**entry_count
    is_terminal = (entry_count >= MIN_ENTRY_COUNT) & (p_value < STATE_SIGNIFICANCE)

    # Rare states, such as a game's final positions: nearly all other episodes stop in one, though
    # the states one step earlier are often left elsewhere. Net inflow does not depend on row order.
    is_rare = is_candidate & ~is_terminal[log.next_state]
    rare_count = np.count_nonzero(is_rare)
    net_inflow = count_states(log.next_state[continues | unmarked]) - exit_count
    stop_count = rare_count + net_inflow[exit_count > 0].clip(0).sum()
    unique_count = np.count_nonzero(exit_count[log.state[is_rare]] == 1)
    novelty_rate = _estimate_rate(unique_count, rare_count - unique_count)
    if (
        rare_count >= max(MIN_TERMINAL_SHARE * stop_count, MIN_ENTRY_COUNT)
        and bdtrc(rare_count - 1, stop_count, novelty_rate) < GROUP_SIGNIFICANCE
    ):
        return entry_count > 0

    # Terminal rewards: every step with a reward of one sign enters a state that is never left.
    for has_sign in (log.reward > 0, log.reward < 0):
        if is_candidate[has_sign].all():
            others = is_candidate[log.reward == 0]
            base_rate = _estimate_rate(np.count_nonzero(others), np.count_nonzero(~others))
            if base_rate ** np.count_nonzero(has_sign) < GROUP_SIGNIFICANCE and (
                np.count_nonzero(has_sign) >= MIN_ENTRY_COUNT
            ):
                is_terminal[log.next_state[has_sign]] = True
    return np.asarray(is_terminal)


def _estimate_rate(success_count: int | np.intp, failure_count: int | np.intp) -> float:
    """Return the success probability by Laplace's rule of succession."""
    return float((success_count + 1) / (success_count + failure_count + 2))
