"""A callback that streams transitions to a log file, in bounded memory."""

import contextlib
from collections.abc import Iterator

import numpy as np

from glie.io.logs.writer import LogWriter, open_log_writer
from glie.io.text import PathLike
from glie.training.trainer import Callback, Limits, Trainer
from glie.utils.validation import MAX_COUNT

MAX_BUFFERED_STEPS = 500_000
_MIN_BUFFERED_STEPS_PER_SEED = 1000  # fits the initial capacity of a transition buffer


class Recorder(Callback):
    """Writes a chunk of each seed in turn. Seed i of n numbers its episodes i, i + n, i + 2n …"""

    def __init__(self, trainer: Trainer, writer: LogWriter) -> None:
        self._trainer, self._writer = trainer, writer
        chunk_steps = MAX_BUFFERED_STEPS // len(trainer.seeds)
        self._chunk_steps = max(chunk_steps, _MIN_BUFFERED_STEPS_PER_SEED)
        self._step_limit = trainer.steps + self._chunk_steps

    def get_limits(self) -> Limits:
        return self._step_limit, MAX_COUNT

    def on_pause(self) -> None:
        # Only complete chunks are written, so the row order does not depend on other callbacks.
        if self._trainer.has_work() and not self._trainer.has_work(self._step_limit):
            self._write_chunk()

    def on_end(self) -> None:
        self._write_chunk()

    def _write_chunk(self) -> None:
        buffers = self._trainer.pop_transitions()
        for index, rows in enumerate(buffers):
            rows["episode"] = rows["episode"] * len(buffers) + index
        chunk = np.concatenate(buffers)
        self._writer.append_steps({name: chunk[name].copy() for name in chunk.dtype.names or ()})
        self._step_limit = self._trainer.steps + self._chunk_steps


@contextlib.contextmanager
def open_recorder(trainer: Trainer, path: PathLike, overwrite: bool) -> Iterator[Recorder]:
    """Open a log file for a trainer that was created with `record=True`."""
    world = trainer.world
    with open_log_writer(
        path, world.state_labels, world.action_labels, overwrite=overwrite
    ) as writer:
        try:
            yield Recorder(trainer, writer)
        finally:
            trainer.record = False  # a resumed copy must not buffer transitions
