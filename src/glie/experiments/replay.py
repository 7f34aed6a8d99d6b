"""Verifies stored results against a plan by running some of their seeds again."""

import numpy as np
from numpy.typing import ArrayLike

from glie.experiments.executors import Executor, iter_completed_blocks
from glie.experiments.plan import SeedBlock, SweepPlan
from glie.experiments.result_store import ResultStore


def verify_results(plan: SweepPlan, executor: Executor, results: ResultStore) -> bool:
    """Return whether `plan` reproduces every stored column for a sample of `results`.

    The sample has one entry of each finished setting and one of each finished seed, so its cost
    is the sum of their counts and not the product.
    """
    blocks = _select_blocks(plan, results)
    for block, (scores, optimal_value) in filter(None, iter_completed_blocks(executor, blocks)):
        index, seeds = block.setting_index, slice(block.start, block.stop)
        stored, is_done = results.get_scores(index, seeds), results.completed[index, seeds]
        optimum = np.nan if optimal_value is None else optimal_value
        if not (
            stored.keys() == scores.keys()
            and all(_is_close(stored[name][is_done], scores[name][is_done]) for name in scores)
            and _is_close(results.optimal_values[index], optimum)
        ):
            return False
    return bool(blocks)


def _select_blocks(plan: SweepPlan, results: ResultStore) -> list[SeedBlock]:
    is_selected = np.zeros_like(completed := results.completed)
    setting_count, seed_count = completed.shape
    is_selected[np.arange(setting_count), completed.argmax(axis=1)] = True
    is_selected[completed.argmax(axis=0), np.arange(seed_count)] = True
    is_selected &= completed
    return [
        SeedBlock(index, start + offsets[0], start + offsets[-1] + 1)
        for index in np.flatnonzero(is_selected.any(axis=1)).tolist()
        for _, start, stop in (*plan.iter_blocks(index), *plan.iter_blocks(index, fresh=True))
        if (offsets := np.flatnonzero(is_selected[index, start:stop]).tolist())
    ]


def _is_close(stored: ArrayLike, replayed: ArrayLike) -> bool:
    """Return whether the values are equal but for the rounding of another machine or solver."""
    return bool(np.allclose(stored, replayed, rtol=1e-9, atol=1e-12, equal_nan=True))
