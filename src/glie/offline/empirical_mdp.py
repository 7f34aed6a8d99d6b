"""The estimated MDP with each distinct reward as its own outcome, to preserve reward noise."""

import copy

import numpy as np

from glie.offline.log import Log
from glie.offline.sufficient_statistics import LogStatistics
from glie.worlds.mdp.absorbing import terminate_absorbing_states
from glie.worlds.mdp.model import MDP, Outcomes


def build_empirical_mdp(log: Log, statistics: LogStatistics) -> MDP:
    """Return `statistics.model` with one outcome for each distinct step of `log`."""
    model = copy.copy(statistics.model)
    model.name, model.notes = f"model of {log.name}", statistics.notes
    outcomes = (
        _split_rewards(log, statistics)
        if statistics.reward_residual_moments.any()
        else model.outcomes
    )
    model.outcomes = terminate_absorbing_states(
        outcomes, log.n_actions, statistics.state_counts.astype(np.float64)
    )
    return model


def _split_rewards(log: Log, statistics: LogStatistics) -> Outcomes:
    import polars as pl

    log = log.complete()
    steps = pl.DataFrame(
        {
            "pair": log.state.astype(np.int64) * log.n_actions + log.action,
            "next_state": log.next_state,
            "reward": log.reward,
            "terminated": log.terminated | statistics.model.terminal[log.next_state],
        }
    )
    distinct = steps.group_by(steps.columns).len().sort(steps.columns)
    pair, next_state, reward, terminated, step_counts = (
        column.to_numpy(writable=True) for column in distinct
    )
    offsets = np.append(0, np.cumsum(np.bincount(pair, minlength=statistics.pair_counts.size)))
    return Outcomes(
        offsets, next_state, step_counts / statistics.pair_counts.ravel()[pair], reward, terminated
    )
