"""Submits blocks to workers a few at a time, so that memory is bounded by the pending work."""

import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Protocol

from glie.experiments.plan import BlockResult, SeedBlock, SweepPlan
from glie.training.scheduler import resolve_worker_count

_POLL_TIMEOUT_SECONDS = 0.25  # bounds the delay of checkpoints, and of Ctrl-C on Windows


class Executor(Protocol):
    """Runs blocks asynchronously."""

    def get_capacity(self) -> int:
        """Return how many blocks may be running or queued."""

    def submit_block(self, block: SeedBlock, block_count: int) -> Any:
        """Start one of `block_count` blocks, and return its `concurrent.futures` or Dask future."""

    def get_result(self, future: Any) -> BlockResult:
        """Return the result of a completed future."""

    def close(self) -> None:
        """Cancel all unfinished work."""


class ThreadExecutor:
    """Runs blocks on local threads. Training and exact grading both release the GIL."""

    def __init__(self, plan: SweepPlan, workers: int | None) -> None:
        self._plan, self._thread_count = plan, resolve_worker_count(workers)
        self._capacity = 2 * self._thread_count
        if not all(world.is_thread_safe for world in plan.world_metadata):
            # Python steps these worlds, and all their seeds and options may share one environment.
            self._thread_count = self._capacity = 1
        self._pool, self._closed = ThreadPoolExecutor(self._thread_count), threading.Event()

    def get_capacity(self) -> int:
        return self._capacity

    def submit_block(self, block: SeedBlock, block_count: int) -> Future[BlockResult]:
        _, rule, world_index, gamma = self._plan.settings[block.setting_index]
        return self._pool.submit(
            self._plan.job.run_seeds,
            self._plan.get_world(world_index),
            rule,
            self._plan.seeds[block.start : block.stop],
            gamma=gamma,
            workers=max(self._thread_count // block_count, 1),
            progress=self._raise_if_closed,
        )

    def get_result(self, future: Future[BlockResult]) -> BlockResult:
        return future.result()

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def _raise_if_closed(self, _: object) -> None:
        if self._closed.is_set():
            raise CancelledError


def iter_completed_blocks(
    executor: Executor, blocks: Sequence[SeedBlock]
) -> Iterator[tuple[SeedBlock, BlockResult] | None]:
    """Yield each block with its result as it completes, and None after each poll timeout."""
    pending: dict[object, SeedBlock] = {}
    completed, submitted_count = queue.SimpleQueue[object](), 0
    while pending or submitted_count < len(blocks):
        # `get_capacity` comes first, so that a cluster is still checked after the last submission.
        while len(pending) < executor.get_capacity() and submitted_count < len(blocks):
            future = executor.submit_block(blocks[submitted_count], len(blocks))
            pending[future] = blocks[submitted_count]
            future.add_done_callback(completed.put)
            submitted_count += 1
        try:
            future = completed.get(timeout=_POLL_TIMEOUT_SECONDS)
        except queue.Empty:
            yield None
        else:
            yield pending.pop(future), executor.get_result(future)
