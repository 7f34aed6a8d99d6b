"""Tables of comparisons and sweeps, and their terminal output."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from glie.display.terminal.printing import (
    create_console,
    print_heading,
    print_key_values,
    print_table,
)
from glie.experiments.comparison import Comparison
from glie.experiments.rule_result import RuleResult, format_score
from glie.experiments.sweep import BestSetting, Sweep, format_grid_point
from glie.utils.formatting import format_count

MAX_PRINTED_SETTINGS = 10
MAX_DISPLAYED_WORLDS = 12
MAX_PAIRWISE_ROWS = 15
_SECONDARY_METRICS = ("greedy_value", "behaviour_value", "online_return")


class DisplayTable(NamedTuple):
    """A table for the terminal or a report. The first `text_column_count` columns are text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_column_count: int = 1


def print_comparison(comparison: Comparison) -> None:
    """Print the rules in rank order, and their pairwise differences."""
    print_key_values(comparison.get_summary_rows())
    for table in build_comparison_tables(comparison):
        _print_titled_table(table)
    _print_messages(comparison.notes)


def build_comparison_tables(comparison: Comparison) -> Iterator[DisplayTable]:
    """Yield the tables of the ranking, the secondary metrics and the pairwise differences."""
    results, metric = list(comparison.results.values()), comparison.metric
    title = f"{metric.label[0].upper()}{metric.label[1:]}, with 95% intervals"
    yield _build_results_table(title, "rule", comparison.results, results)
    if other_metrics := [
        name for name in _SECONDARY_METRICS if name in results[0].scores and name != metric.name
    ]:
        means = [
            [result.name, *(_format_metric_mean(result, name) for name in other_metrics)]
            for result in results
        ]
        yield DisplayTable(
            "Other means (rank by one with --metric)", ["rule", *other_metrics], means
        )
    if len(results) * (len(results) - 1) // 2 <= MAX_PAIRWISE_ROWS:
        pairs = comparison.differences
    else:
        pairs = [comparison.versus(results[0].name, result.name) for result in results[1:]]
    differences = [
        [
            *(pair.first, pair.second),
            "within noise"
            if pair.within_noise
            else "A better"
            if pair.better == pair.first
            else "B better",
            pair.difference.to_string(format_score).replace("nan", ""),
            pair.chance.to_string("{:.0%}".format),
        ]
        for pair in pairs
    ]
    yield DisplayTable("Differences", ["A", "B", "verdict", "A − B", "P(A > B)"], differences, 3)


def print_sweep(sweep: Sweep) -> None:
    """Print each world's best settings, and the winner's result on fresh seeds."""
    print_key_values(sweep.get_summary_rows())
    max_rows = MAX_PRINTED_SETTINGS if len(sweep.winners) == 1 else MAX_PRINTED_SETTINGS // 2
    for winner in sweep.winners[:MAX_DISPLAYED_WORLDS]:
        if len(winner.ranking) > 1:
            _print_titled_table(build_ranking_table(sweep, winner, max_rows))
        create_console().print()
        print_key_values(sweep.format_winner_rows(winner))
    _print_messages(get_sweep_messages(sweep))


def build_ranking_table(sweep: Sweep, winner: BestSetting, max_rows: int) -> DisplayTable:
    """Return the table of the best `max_rows` settings in the world of `winner`."""
    indices, group = winner.ranking[:max_rows], sweep.get_group_values(winner)
    is_truncated = len(indices) < len(winner.ranking)
    title = (
        f"The best {max_rows} of {len(winner.ranking):,} settings" if is_truncated else "Settings"
    )
    title += f" for {format_grid_point(group)}" if group else ""
    names = (
        format_grid_point(
            {axis: value for axis, value in sweep.settings[i].items() if axis not in group}
        )
        for i in indices
    )
    return _build_results_table(title, "setting", names, [sweep.results[i] for i in indices])


def get_sweep_messages(sweep: Sweep) -> list[str]:
    """Return the sweep's notes, preceded by the count of any worlds that are not displayed."""
    omitted_count = len(sweep.winners) - MAX_DISPLAYED_WORLDS
    message = f"{omitted_count:,} more worlds are in --save and --json."
    return [message, *sweep.notes] if omitted_count > 0 else sweep.notes


def _build_results_table(
    title: str, name_heading: str, names: Iterable[str], results: Sequence[RuleResult]
) -> DisplayTable:
    cells = [result.format_cells() for result in results]
    header = max((list(row) for row in cells), key=len)
    body = [
        [name, *(row.get(heading, "") for heading in header)]
        for name, row in zip(names, cells, strict=True)
    ]
    return DisplayTable(title, [name_heading, *header], body)


def _format_metric_mean(result: RuleResult, metric_name: str) -> str:
    summary = result.summarize_metric(metric_name)
    has_failures = 0 < summary.failed < len(result.seeds)
    suffix = f" without {format_count(summary.failed, 'seed')}" if has_failures else ""
    return summary.mean.to_string(format_score) + suffix


def _print_titled_table(table: DisplayTable) -> None:
    print_heading(table.title)
    print_table(table.header, table.rows, table.text_column_count)


def _print_messages(messages: Sequence[str]) -> None:
    if messages:
        create_console().print()
        print_key_values([], messages)
