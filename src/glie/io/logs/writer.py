"""Write a log in chunks, so that a long one never has to fit in memory."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from glie.io.atomic import convert_polars_errors, write_atomically
from glie.io.tables.formula_escaping import escape_formula
from glie.io.tables.writer import check_table_path
from glie.io.text import PathLike
from glie.offline.log import UNKNOWN_STATE, Log
from glie.utils.errors import GlieError
from glie.utils.labels import Labels

CHUNK_ROWS = 1_000_000


def write_log(log: Log, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a log as a table that `read_log` reads back.

    The columns are `episode`, `state`, `action`, `reward`, `next_state`, `terminated`, `truncated`
    and, if the log has the behaviour policy's probabilities, `action_probability`. Episodes are
    numbered from 0, states and actions are written as labels, and an unknown next state is empty.
    In CSV and TSV, a label that a spreadsheet would evaluate as a formula gets a leading
    apostrophe, which `read_log` removes. The file is written atomically.

    Args:
        log: The log, such as a result of `read_log` or `sample_log`.
        path: The output file, with the suffix `.csv`, `.tsv` or `.parquet`.
        overwrite: Whether to replace an existing file.

    Raises:
        GlieError: If the suffix is unsupported, the log is empty, the file exists and `overwrite`
            is false, or writing fails.
    """
    fields = ("episode", "state", "action", "reward", "next_state", "terminated", "truncated")
    columns = {field: getattr(log, field) for field in fields}
    if log.chance is not None:
        columns["chance"] = log.chance
    with open_log_writer(path, log.state_labels, log.action_labels, overwrite=overwrite) as writer:
        for start in range(0, len(log), CHUNK_ROWS):
            writer.append_steps(
                {field: column[start : start + CHUNK_ROWS] for field, column in columns.items()}
            )


@contextlib.contextmanager
def open_log_writer(
    path: PathLike, state_labels: Labels, action_labels: Labels, *, overwrite: bool = False
) -> Iterator[LogWriter]:
    """Yield a writer of a CSV, TSV or Parquet log. The file appears only if the block succeeds."""
    separator = check_table_path(path, overwrite=overwrite, noun="log")
    with write_atomically(path, overwrite=overwrite) as temporary_path:
        writer = LogWriter(temporary_path, separator, state_labels, action_labels)
        yield writer
        writer.finalize_file()


class LogWriter:
    """Writes steps in chunks. A chunk may end inside an episode, and episodes may interleave."""

    def __init__(self, path: Path, separator: str, states: Labels, actions: Labels) -> None:
        self._path, self._separator, self._step_count = path, separator, 0
        self._states = _LabelDecoder(states, escapes_formulas=bool(separator))
        self._actions = _LabelDecoder(actions, escapes_formulas=bool(separator))
        self._chunk_paths: list[Path] = []

    def append_steps(self, steps: Mapping[str, ArrayLike]) -> None:
        """Append columns that are named and encoded as the attributes of `Log`.

        No two episodes may share an `episode` number. Include `chance` in every chunk or in none.
        """
        columns = {
            "episode": np.asarray(steps["episode"], np.int64),
            "state": self._states.decode_indices(steps["state"]),
            "action": self._actions.decode_indices(steps["action"]),
            "reward": np.asarray(steps["reward"], np.float64),
            "next_state": self._states.decode_indices(steps["next_state"]),
            "terminated": np.asarray(steps["terminated"], np.bool_),
            "truncated": np.asarray(steps["truncated"], np.bool_),
        }
        if "chance" in steps:
            columns["action_probability"] = np.asarray(steps["chance"], np.float64)
        if (frame := pl.DataFrame(columns)).is_empty():
            return
        if self._separator:
            with self._path.open("ab") as file:
                frame.write_csv(
                    file, separator=self._separator, include_header=not self._step_count
                )
        else:  # a Parquet file cannot be appended to
            self._chunk_paths.append(self._path.with_name(f"{len(self._chunk_paths)}.part"))
            with convert_polars_errors():
                frame.write_parquet(self._chunk_paths[-1], compression="lz4")
        self._step_count += frame.height

    def finalize_file(self) -> None:
        """Check that the log is not empty, and merge the Parquet chunks."""
        if not self._step_count:
            raise GlieError("there are no steps to write.")
        if self._chunk_paths:
            with convert_polars_errors():
                pl.scan_parquet(self._chunk_paths, glob=False).sink_parquet(self._path)


class _LabelDecoder:
    """Converts indices to cell text. A simulator may add labels between chunks."""

    def __init__(self, labels: Labels, escapes_formulas: bool) -> None:
        self._labels, self._format_label = labels, escape_formula if escapes_formulas else str
        self._cells = pl.Series(dtype=pl.String)

    def decode_indices(self, indices: ArrayLike) -> pl.Series:
        if new_labels := self._labels[len(self._cells) :]:
            self._cells.extend(pl.Series(list(map(self._format_label, new_labels))))
        codes = np.asarray(indices, np.int64)
        return self._cells.gather(
            pl.Series(codes).scatter(np.flatnonzero(codes == UNKNOWN_STATE), None)
        )
