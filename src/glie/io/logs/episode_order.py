"""Sort the rows of a log by episode, and by step within each episode."""

from typing import NamedTuple

import numpy as np
import polars as pl

from glie.backends.cpu.compiler import compiled
from glie.io.logs.timestamps import Timeline, parse_timelines
from glie.io.tables.factorization import MISSING_CODE
from glie.io.tables.label_encoding import encode_labels
from glie.io.tables.reader import InputTable
from glie.io.text import quote_value
from glie.utils.array_types import BoolArray, FloatArray, Int32Array, IntArray
from glie.utils.errors import GlieError
from glie.utils.labels import Labels


class RowLinks(NamedTuple):
    """The label codes of each row in file order, which show whether one row can follow another."""

    state: Int32Array
    action: Int32Array
    next_state: Int32Array | None


def sort_by_episode(
    table: InputTable, links: RowLinks
) -> tuple[Int32Array | slice, BoolArray | None, Labels | None]:
    """Sort the rows of `table` in place.

    Returns:
        The permutation that was applied; the mask of each episode's last row, or None without an
        episode or step column; and the episode ids, or None without an episode column.
    """
    order: Int32Array | slice = slice(None)
    if "episode" not in table:
        if "step" not in table:
            if "time" in table:
                order = _TimeSorter(table, links, None, order).select_order()
            if not isinstance(order, slice):
                table.reorder_rows(order)
                table.notes.append("The newest row is first, so the log was read in reverse.")
            return order, None, None
        step = table.read_numbers("step")
        is_last = np.append(step[1:] <= step[:-1], True)
        if "next_state" not in table:
            _check_restarts(table, step, is_last)
            _check_steps(table, step, is_last)
        return order, is_last, None

    (episode,), labels = encode_labels(table, "episode")
    table.check_not_missing("episode", episode == MISSING_CODE)
    is_last = _find_last_rows(episode)
    if np.count_nonzero(is_last) > len(labels):
        order = _group_by_episode(episode, np.cumsum(sizes := np.bincount(episode)) - sizes)
        is_last = _find_last_rows(episode[order])
    if "step" in table:
        if ((np.diff(table.read_numbers("step")[order]) < 0) & ~is_last[:-1]).any():
            order = _sort_rows(episode, table.read_numbers("step"))
    elif "time" in table:
        order = _TimeSorter(table, links, episode, order).select_order()
    if not isinstance(order, slice):
        is_last = _find_last_rows(episode[order])
        table.reorder_rows(order)
    if "step" in table:
        _check_steps(table, table.read_numbers("step"), is_last)
    codes = episode[is_last if isinstance(order, slice) else order[is_last]]
    return order, is_last, Labels(len(codes), lambda index: labels[int(codes[index])])


@compiled
def _group_by_episode(episode: Int32Array, next_index: IntArray) -> Int32Array:
    """Return the permutation that groups the rows by episode, by counting sort."""
    order = np.empty(len(episode), np.int32)
    for row in range(len(episode)):
        order[next_index[episode[row]]] = row
        next_index[episode[row]] += 1
    return order


def _find_last_rows(episode: Int32Array) -> BoolArray:
    return np.append(episode[1:] != episode[:-1], True)


def _sort_rows(
    episode: Int32Array, keys: FloatArray | IntArray, *, reverse_ties: bool = False
) -> Int32Array:
    """Return the row indices sorted by episode, `keys`, and file order or its reverse."""
    frame = pl.DataFrame({"episode": episode, "key": keys}).with_row_index()
    sorted_frame = frame.sort("episode", "key", "index", descending=[False, False, reverse_ties])
    return sorted_frame["index"].to_numpy().astype(np.int32)


class _TimeSorter:
    """Orders rows by the time column.

    Each interpretation of the column proposes orders. Next states and termination flags eliminate
    some, and exactly one must remain.

    Args:
        episode: The episode code of each row, or None if there is no episode column.
        file_order: The order that groups the rows by episode and changes nothing else.
    """

    def __init__(
        self,
        table: InputTable,
        links: RowLinks,
        episode: Int32Array | None,
        file_order: Int32Array | slice,
    ) -> None:
        self.table, self.links, self.file_order = table, links, file_order
        self.has_episodes = episode is not None
        self.episode = np.zeros(len(table), np.int32) if episode is None else episode
        self.has_successor = ~_find_last_rows(self.episode[file_order])[:-1]

    def select_order(self) -> Int32Array | slice:
        timelines = parse_timelines(self.table)
        if not timelines:
            self.table.notes.append(
                "Steps were taken in the order of the file, as the column "
                f"{quote_value(self.table.get_header('time'))} holds neither only numbers nor "
                "only dates."
            )
            return self.file_order
        if timelines[0].is_numeric and (self._compute_rank_differences(timelines[0]) >= 0).all():
            del timelines[1:]  # ascending numbers, such as 1.5 and 2.3, need no other explanation
        orders = [order for timeline in timelines for order in self._propose_orders(timeline)]
        if len(orders) > 1:
            orders = self._filter_consistent(orders)
            indices = np.arange(len(self.table))
            for order in orders[1:]:
                if (differs := indices[order] != indices[orders[0]]).any():
                    raise self._build_error(int(indices[order][differs.argmax()]), timelines)
        return orders[0]

    def _compute_rank_differences(self, timeline: Timeline) -> IntArray:
        """Return the rank differences between consecutive rows of the same episode."""
        return np.asarray(np.diff(timeline.ranks[self.file_order])[self.has_successor])

    def _propose_orders(self, timeline: Timeline) -> list[Int32Array | slice]:
        ranks, differences = timeline.ranks, self._compute_rank_differences(timeline)
        has_increase, has_decrease = (differences > 0).any(), (differences < 0).any()
        is_newest_first = not has_increase and (
            has_decrease
            or (timeline.is_reliable and ranks[0] > ranks[-1] and (np.diff(ranks) <= 0).all())
        )
        if not (is_newest_first or (has_decrease and self.has_episodes)):
            return [self.file_order]
        orders: list[Int32Array | slice] = [
            _sort_rows(self.episode, ranks, reverse_ties=reverse) for reverse in (True, False)
        ]
        if (
            is_newest_first and has_decrease
        ):  # tied rows are newest first too, unless that causes conflicts
            orders = self._filter_consistent(orders)[:1]
        return orders if timeline.is_reliable else [self.file_order, *orders]

    def _filter_consistent(self, orders: list[Int32Array | slice]) -> list[Int32Array | slice]:
        """Return the `orders` that conflict with the fewest next states and termination flags."""
        table, (state, action, next_state) = self.table, self.links
        is_done = (
            table.read_booleans("terminated")
            | table.read_booleans("done")
            | table.read_booleans("truncated")
        )

        def count_conflicts(order: Int32Array | slice) -> int:
            has_no_action = action[order] == MISSING_CODE
            stops = is_done[order] | has_no_action
            stops[:-1] &= ~has_no_action[1:]
            continues = ~_find_last_rows(self.episode[order])
            conflicts = stops & continues if self.has_episodes else ~stops & ~continues
            if next_state is not None:
                mismatch = next_state[order][:-1] != state[order][1:]
                conflicts[:-1] |= mismatch & (continues & ~stops)[:-1]
            return int(np.count_nonzero(conflicts))

        counts = [count_conflicts(order) for order in orders]
        return [order for order, count in zip(orders, counts, strict=True) if count == min(counts)]

    def _build_error(self, index: int, timelines: list[Timeline]) -> GlieError:
        fix = "Add a step column, or write dates like 2024-01-31 14:05"
        if len(timelines) == 1 and timelines[0].is_reliable:
            cause = "several rows have the same time, and the file is not oldest first"
            fix = "Add a step column"
        elif len(timelines) == 1 and timelines[0].is_numeric:
            cause = "the numbers do not ascend, and could be durations"
            fix = f'To sort by them, use --columns "time={self.table.get_header("time")}"'
        else:
            cause = "the values do not ascend in every possible date format"
        problem = (
            f"the order of the steps is ambiguous at {self.table.quote_cell('time', index)}: "
            f'{cause}. {fix}. To keep the order of the file, use --columns "time=".'
        )
        return self.table.make_row_error(index, problem, "time")


def _check_restarts(table: InputTable, step: FloatArray, is_last: BoolArray) -> None:
    """Check that the step number, where it does not increase, restarts at its first value."""
    for row in np.flatnonzero(is_last[:-1] & (step[1:] > max(step.min(), 1)))[:1]:
        raise _build_step_error(table, row, "Add an episode column, so that the rows can be sorted")


def _check_steps(table: InputTable, step: FloatArray, is_last: BoolArray) -> None:
    """Check that no step number is repeated or skipped within an episode."""
    differences, has_successor = np.diff(step), ~is_last[:-1]
    if not ((differences != 1) & has_successor).any():
        return
    for row in np.flatnonzero((differences == 0) & has_successor)[:1]:
        raise table.make_row_error(
            row + 1,
            f"step {table.quote_cell('step', row)} is also in row {table.row_numbers[row]}. Delete "
            "the duplicate, or give each episode its own id.",
            "step",
        )
    if "next_state" in table:  # that column shows whether a step is missing
        return
    is_regular = np.isclose(differences, differences[has_successor].min(), rtol=0.2)
    for row in np.flatnonzero(has_successor & ~is_regular)[:1]:
        raise _build_step_error(
            table,
            row,
            "Restore the missing steps. If these are times, use "
            f'--columns "time={table.get_header("step")}"',
        )


def _build_step_error(table: InputTable, row: int, fix: str) -> GlieError:
    previous, current = table.quote_cell("step", row), table.quote_cell("step", row + 1)
    return table.make_row_error(row + 1, f"step {current} follows step {previous}. {fix}.", "step")
