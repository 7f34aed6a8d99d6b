"""`read_log`: load logged transitions for offline learning and off-policy evaluation."""

import functools
import os
from collections.abc import Sequence

from glie.io.logs.minari_datasets import MinariDatasetLike
from glie.io.logs.reader import read_log_table
from glie.io.tables.column_schema import ColumnMapping, TableSource
from glie.io.tables.label_encoding import find_label_indices
from glie.offline.fitting import Fit
from glie.offline.log import Log
from glie.offline.terminations import infer_terminations
from glie.serialization.archive import is_archive_path, open_archive
from glie.utils.errors import GlieError

type LogSource = TableSource | MinariDatasetLike | Log | Fit | Sequence[LogSource]


def read_log(source: LogSource, *, columns: ColumnMapping = None, terminal: object = None) -> Log:
    """Read logged transitions from a file, a data frame or a local Minari dataset.

    **Formats.** Text (`.csv`, `.tsv`, `.txt`) is separated by commas, semicolons, tabs or `|`, in
    UTF-8, UTF-16 or a Windows code page. A code page is detected statistically, and a few short
    labels can fit several, so save the file as UTF-8 if labels look wrong. The other formats are
    `.parquet`; `.xlsx`, `.xls` and `.ods` (the first visible sheet with the required columns; extra
    `excel`); and `.jsonl`, `.ndjson` and `.json` (one object per line, or an array of objects).
    Compressed text is refused. Long logs load fastest from Parquet, or from UTF-8 text with decimal
    points in which every row has as many cells as the header.

    A Minari dataset (extra `minari`) is an object, a directory, or `"minari:"` and its id. Nothing
    is downloaded. Its observations and actions must be integers, or arrays, tuples or dicts of
    them. Its hdf5 format needs h5py, which has no wheel for Python 3.15.

    **Columns.** Headers match regardless of case, spaces, punctuation and a unit in brackets. A
    title above the header, empty rows and spaces around cells are ignored. A log needs `state`,
    `action` and `reward`, and a column that shows which step follows which.

    | Role | Also recognised as | Meaning |
    |---|---|---|
    | `state` | `s`, `from`, `obs`, `observation` | |
    | `action` | `a`, `move`, `decision` | |
    | `reward` | `r`, `payoff` | At most 10⁵⁰ in magnitude |
    | `cost` | `costs` | Negated, in place of `reward` |
    | `next_state` | `sp`, `s'`, `s2`, `next`, `to`, `next_obs` | |
    | `terminated` | `terminal`, `terminateds`, `end` | |
    | `truncated` | `truncateds`, `timeout`, `cut` | |
    | `done` | `last`, `finished` | Termination, unless `truncated` or `terminated` contradicts it |
    | `episode` | `ep`, `episode_id`, `trajectory`, `session` | |
    | `step` | `t`, `timestep` | Sorts the rows of an episode |
    | `time` | `timestamp`, `date` | Sorts the rows of an episode |
    | `probability` | `p`, `propensity`, `action_prob` | The behaviour policy's, for the action |

    **Episodes.**

    - With `next_state` alone, the rows are independent transitions in any order.
    - With `episode`, each step leads to the state in its episode's next row, and episodes may be
      interleaved. Without flags, the last step of an episode terminates it.
    - With both, the two must agree. Without flags, an episode terminates if its last next state is
      empty or an inferred terminal state, and is otherwise truncated.
    - With `terminated` or `done` and no `episode`, a new episode starts after each flagged row.
    - A repeated `step` is an error, and so is a gap if there is no `next_state`. Without `episode`,
      a new episode starts where the count restarts.
    - A last row with a state but no action or reward records the episode's final state. If an
      episode stops without such a row, a termination or a next state, its last next state is
      unknown.

    **Times.** Complete dates (`2024-01-31 14:05`, `31.01.2024`, `1/31/24`, `31 Jan 2024`,
    `01312024`) are sorted by the calendar. Unix times, and numbers under `timestamp` or `date` or
    named in `columns`, are sorted by value. Other numbers under `time` (possibly durations),
    partial dates and times of day are ambiguous unless they ascend. Other text keeps the file
    order. A log that is newest first is read in reverse, ties included, even without `episode`.
    Ties in a shuffled log are ambiguous, as are dates that sort differently day-first and
    month-first. Next states and flags resolve an ambiguous order if they can; otherwise it is an
    error. `columns="time="` keeps the file order.

    **Inferred terminal states.** With `next_state` and no `terminated` or `done` column, a state
    that is entered and never left is terminal if truncation is an improbable explanation:

    - it is entered at least three times, and more often than the log's truncation rate explains
      (p < 0.05 over all such states);
    - or at least 95% of the remaining episodes stop in such states, although the states one step
      earlier are often left elsewhere (p < 0.001);
    - or every positive reward, or every negative one, enters such a state, unlike the steps with
      reward 0 (p < 0.001).

    Batches are tested together, so a later batch that leaves a state retracts the inference. A step
    that is marked `truncated` is never read as terminated.

    **Cells.** Labels keep their spelling: `007`, `7`, `1e3` and `NA` are four labels, and only an
    empty cell is missing. Integer labels are sorted by value, and others by first appearance. In
    JSON, Parquet or a polars data frame, the list `[0, 1]` is the label `0,1`, and the record
    `{"y": 1, "x": 0}` is `x=0,y=1`. In a pandas data frame, a tuple, list or array is `(0, 1)`.
    Numbers may be written `0.5`, `0,5`, `1 250,5`, `$1,250.50`, `(20)`, `25%` or `1/3`. The whole
    table determines the decimal separator. If no cell does, as with `1.250` beside `980`, that is
    an error, unless the column is formatted throughout as programs print floats. Flags are `true`,
    `yes`, `1` or `x`, and `false`, `no`, `0` or empty. Spreadsheet error values such as `#N/A` are
    refused in every column that has a role.

    **Limits.** The header must be in the first 100 rows, with at most 20,000 columns. Against the
    memory limit (`GLIE_MEMORY_GB`), a file counts as six times its size, and a sheet or Parquet
    file as 32 bytes per cell.

    Args:
        source: A path, a pandas or polars data frame, a Minari dataset, a `Log`, a `Fit` or the
            path of a saved one, or a list of such batches, which are joined by label.
        columns: Roles for headers that are not recognised, as `{"state": ["x", "y"]}` or
            `"state=x+y,episode=patient"`. A state that spans `x` and `y` has the label `x,y`, and
            its next state is found in `next_x` and `next_y`, or `x'` and `y'`. `"probability="`
            assigns the role to no column.
        terminal: The label or labels of states whose entry terminates the episode.

    Returns:
        The transitions in episode order. `Log.notes` lists each assumption made in reading.

    Raises:
        GlieError: If the source is unreadable, ambiguous or inconsistent. The message names the
            file and, where it applies, the row, column and value.
    """
    log = _read_source(source, columns, terminal)
    find_label_indices(terminal, log.state_labels, "terminal")  # each must occur in some batch
    return infer_terminations(log) if isinstance(source, list | tuple) and len(source) > 1 else log


def _read_source(source: LogSource, columns: ColumnMapping, terminal: object) -> Log:
    if isinstance(source, Sequence) and not isinstance(source, str):
        if not source:
            raise GlieError("source is an empty list. List at least one batch.")
        return functools.reduce(
            Log.concatenate, (_read_source(batch, columns, terminal) for batch in source)
        )
    if isinstance(source, Log):
        return source
    if isinstance(source, Fit):
        return source.log
    if isinstance(source, str | os.PathLike) and is_archive_path(source):
        from glie.serialization.fits import read_fit_log

        with open_archive(source, "fit") as archive:
            return read_fit_log(archive)
    return read_log_table(source, columns, terminal)
