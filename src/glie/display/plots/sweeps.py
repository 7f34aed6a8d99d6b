"""Heat maps and line plots of a hyperparameter sweep."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from glie.display.plots import color_scales
from glie.display.plots.plot_data import make_input_type_error
from glie.display.plots.styling import (
    VERMILION,
    add_legend,
    draw_optimum_line,
    escape_legend_label,
    format_compact_number,
    get_line_style,
    get_or_create_axes,
    set_axis_labels,
    set_tick_labels,
    set_title,
    style_chart,
)
from glie.experiments.rule_result import RuleResult, compute_finite_mean
from glie.experiments.sweep import Sweep, format_grid_point
from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.utils.formatting import format_count, format_setting

_EXCLUDED_SEEDS_NOTE = "   (*: without seeds that have no finite value)"


def sweep(
    source: Sweep,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    lines: str | None = None,
    where: Mapping[str, object] | None = None,
) -> Axes:
    """Plot a sweep's mean metric as a heat map over two axes, or as lines along one.

    An axis that is not drawn is reduced to its best setting, except that of several worlds or
    discount factors the first is shown. The best cell is outlined. A `*` marks a mean that
    excludes seeds with no finite value.

    Args:
        source: The result of `glie.sweep`.
        ax: The axes to draw on; by default, those of a new figure.
        x: The horizontal axis; by default the one with the most values.
        y: The vertical axis of a heat map; by default the one with the next most values.
        lines: Instead of `y`, the axis that gets a line per value. By default, "rule" does.
        where: Values to hold fixed, as in `{"rule": "sarsa"}`.

    Returns:
        The axes.

    Raises:
        GlieError: If an axis is unknown or named twice, `y` and `lines` are both given, or no
            setting matches `where`.
    """
    if not isinstance(source, Sweep):
        raise make_input_type_error(source, "the result of glie.sweep")
    where = dict(where or {})
    if unknown_axes := {x, y, lines, *where} - {None, *source.axes}:
        raise create_unknown_name_error("axis", unknown_axes.pop(), source.axes)
    if (y and lines) or (x and x in (y, lines)):
        raise GlieError("x must be one axis, and either y or lines a different one.")
    varying_axes = [
        axis for axis, values in source.axes.items() if values[1:] and axis not in where
    ]
    hidden_axes = sorted(
        {*varying_axes} - {x, y, lines}, key=lambda a: (a == "rule", -len(source.axes[a]), a)
    )
    x = x or (hidden_axes.pop(0) if hidden_axes else next(iter(source.axes), "rule"))
    second_axis = y or lines or (hidden_axes.pop(0) if hidden_axes else None)
    # Scores from different worlds are not comparable, so those axes are fixed, not maximized over.
    for axis in source.get_group_values(source.winners[0]).keys() & hidden_axes:
        where[axis] = source.axes[axis][0]
        hidden_axes.remove(axis)
    indices = [i for i, setting in enumerate(source.settings) if _matches_setting(setting, where)]
    if not indices:
        raise GlieError(
            f"no setting has {format_grid_point(where)}. The values are in the sweep's .axes."
        )
    grid = _select_best_results(source, indices, x, second_axis)
    if y or (second_axis and not lines and second_axis != "rule"):
        ax = _plot_heat_map(source, grid, x, second_axis or "", ax)
    else:
        ax = _plot_lines(source, grid, x, second_axis, ax)
    detail = [
        format_grid_point(where),
        f"the best over {', '.join(hidden_axes)}" if hidden_axes else "",
    ]
    seeds_label = format_count(len(source.seeds), "seed")
    heading = f"Mean {source.metric.label} on {source.world_name}, {seeds_label}"
    set_title(ax, heading, "; ".join(filter(None, detail)))
    return ax


type ResultGrid = dict[tuple[object, object], RuleResult]


def _matches_setting(setting: Mapping[str, object], where: Mapping[str, object]) -> bool:
    return all(setting.get(axis, value) == value for axis, value in where.items())


def _select_best_results(
    result: Sweep, indices: list[int], x: str, second_axis: str | None
) -> ResultGrid:
    """Return the best result at each (x, y). A rule that lacks an axis is constant along it."""

    def get_rank_key(i: int) -> tuple[int, float]:
        rule_result = result.results[i]
        return -rule_result.failed, compute_finite_mean(
            rule_result.metric.get_signed_scores(rule_result.scores)
        )

    def get_axis_values(i: int, axis: str | None) -> Sequence[object]:
        setting = result.settings[i]
        return [setting[axis]] if axis in setting else result.axes.get(axis or "", [None])

    return {
        (x_value, y_value): result.results[i]
        for i in sorted(indices, key=get_rank_key)
        for x_value in get_axis_values(i, x)
        for y_value in get_axis_values(i, second_axis)
    }


def _plot_heat_map(result: Sweep, grid: ResultGrid, x: str, y: str, ax: Axes | None) -> Axes:
    x_values, y_values, sign = result.axes[x], result.axes[y], result.metric.sign
    means: FloatArray = np.full((len(y_values), len(x_values)), np.nan)
    failure_counts = np.zeros(means.shape, np.int64)
    for (column, row), rule_result in grid.items():
        cell = y_values.index(row), x_values.index(column)
        means[cell], failure_counts[cell] = (
            compute_finite_mean(rule_result.scores[result.metric.name]),
            rule_result.failed,
        )
    ax = get_or_create_axes(
        ax,
        (np.clip(2.6 + 0.62 * len(x_values), 5.5, 11), np.clip(1.9 + 0.42 * len(y_values), 3, 8)),
    )
    # All settings of one world share a scale, so that its heat maps are comparable.
    scale_values = np.array(result.means) if len(result.winners) == 1 else means
    scale = color_scales.make_sequential_scale(scale_values, reverse=sign < 0)
    colors = scale.to_colors(means)
    ax.imshow(colors, aspect="auto", origin="lower", interpolation="none")
    text_colors, shows_values = color_scales.get_contrast_colors(colors), max(means.shape) <= 14
    for row, column in np.argwhere(~np.isnan(means) & (shows_values | (failure_counts > 0))):
        text = format_compact_number(float(means[row, column]), 4) if shows_values else ""
        text += "*" if failure_counts[row, column] else ""
        ax.text(
            column,
            row,
            text,
            color=text_colors[row, column],
            ha="center",
            va="center",
            size="small",
        )
    if len(result.winners) == 1:
        ranks = {result.results[i]: rank for rank, i in enumerate(result.best.ranking)}
        best_point = min(grid, key=lambda point: ranks[grid[point]])
        corner = x_values.index(best_point[0]) - 0.5, y_values.index(best_point[1]) - 0.5
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, color=VERMILION, lw=2.5, clip_on=False))
    set_tick_labels(ax.xaxis, list(map(_format_tick, x_values)), 20)
    set_tick_labels(ax.yaxis, list(map(_format_tick, y_values)), 20)
    set_axis_labels(ax, x + _EXCLUDED_SEEDS_NOTE * bool(failure_counts.any()), y)
    scale.add_colorbar(ax, result.metric.label)
    return ax


def _plot_lines(
    result: Sweep, grid: ResultGrid, x: str, second_axis: str | None, ax: Axes | None
) -> Axes:
    ax, x_values = get_or_create_axes(ax), result.axes.get(x, [None])
    is_numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in x_values)
    x_values = sorted(x_values) if is_numeric else x_values
    positions = np.array(x_values if is_numeric else range(len(x_values)), np.float64)
    for i, value in enumerate(result.axes[second_axis] if second_axis else [None]):
        present = [k for k, column in enumerate(x_values) if (column, value) in grid]
        rule_results, style = [grid[x_values[k], value] for k in present], get_line_style(i)
        mean, low, high = (
            np.array([rule_result.mean for rule_result in rule_results]).reshape(-1, 3).T
        )
        name = (
            escape_legend_label(format_grid_point({second_axis: _format_tick(value)}))
            if second_axis
            else "mean"
        )
        style |= {"marker": "o", "markersize": 3.5} | ({} if is_numeric else {"linestyle": ""})
        ax.plot(positions[present], mean, label=name, **style)
        ax.vlines(positions[present], low, high, style["color"], alpha=0.6)
        for position, height, rule_result in zip(
            positions[present], mean, rule_results, strict=True
        ):
            if rule_result.failed and np.isfinite(height):
                ax.text(position, height, " *", color=style["color"], size="large")
    optimum = result.winners[0].optimal_value
    if len(result.winners) == 1 and optimum is not None and result.metric.is_start_value:
        draw_optimum_line(ax, optimum)
    if not is_numeric:
        set_tick_labels(ax.xaxis, [_format_tick(v) if v is not None else "" for v in x_values])
        ax.set_xlim(-0.5, len(x_values) - 0.5)
    elif (
        positions[0] > 0
        and positions[-1] >= 30 * positions[0]
        and np.median(positions) < positions[-1] / 4
    ):
        ax.set_xscale("log")
    style_chart(
        ax,
        x + _EXCLUDED_SEEDS_NOTE * any(rule_result.failed for rule_result in grid.values()),
        result.metric.label,
    )
    add_legend(ax)
    return ax


def _format_tick(value: object) -> str:
    return format_setting(value) if isinstance(value, float) else str(value)
