"""Executes a plan: first every setting, and then each winner on the held-out seeds."""

import contextlib
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from glie.experiments.executors import Executor, iter_completed_blocks
from glie.experiments.plan import SweepPlan
from glie.experiments.replay import verify_results
from glie.experiments.result_store import ResultStore
from glie.experiments.sweep import rank_settings
from glie.utils.array_types import NamedArrays

_MAX_CHECKPOINT_TIME_FRACTION = 0.02  # a large sweep is saved less often, to stay below this


class CheckpointStore(Protocol):
    """The storage of a sweep's checkpoint."""

    period: float
    """The seconds between saves."""

    def load(self, results: ResultStore, verify: Callable[[ResultStore], bool], /) -> None:
        """Restore any earlier work into `results`. `verify` replays a sample of it."""

    def save(self, arrays: NamedArrays, /) -> None:
        """Replace the checkpoint with this state of a `ResultStore`."""


def execute_plan(
    plan: SweepPlan,
    create_executor: Callable[[SweepPlan], Executor],
    store: CheckpointStore | None = None,
    progress: Callable[[float], None] | None = None,
) -> ResultStore:
    """Return the complete results. Completed blocks are saved to `store`, also after an error."""
    results, executor = ResultStore(plan), create_executor(plan)
    completed_count = saved_count = 0
    total_count = len(plan.settings) * plan.n_seeds + plan.n_fresh_seeds * len(plan.world_options)
    next_save_time = time.monotonic() + (store.period if store else 0)

    def save_checkpoint() -> None:
        nonlocal saved_count, next_save_time
        if store and completed_count > saved_count:
            start_time = time.monotonic()
            store.save(results.get_state())
            min_period = (time.monotonic() - start_time) / _MAX_CHECKPOINT_TIME_FRACTION
            saved_count, next_save_time = (
                completed_count,
                start_time + max(store.period, min_period),
            )

    def run_settings(indices: Iterable[int], *, fresh: bool) -> None:
        nonlocal completed_count
        blocks = [
            block
            for index in indices
            for block in plan.iter_blocks(index, fresh=fresh)
            if not results.has_block(block)
        ]
        for completion in iter_completed_blocks(executor, blocks):
            if completion:
                block, result = completion
                results.store_block(block, *result)
                completed_count += block.stop - block.start
            if time.monotonic() >= next_save_time:
                save_checkpoint()
            if progress:
                progress(min(completed_count / total_count, 1))

    with contextlib.closing(executor):
        if store:
            store.load(results, partial(verify_results, plan, executor))
            completed_count = saved_count = int(results.completed.sum())
        try:
            run_settings(range(len(plan.settings)), fresh=False)
            run_settings([ranking[0] for ranking in rank_settings(plan, results)], fresh=True)
        finally:
            save_checkpoint()
    return results
