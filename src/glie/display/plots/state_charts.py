"""Bar and line charts of one value per state, for worlds with no 2-D layout."""

import numpy as np
from matplotlib.axes import Axes

from glie.display.plots.color_scales import INFINITE_COLOR
from glie.display.plots.styling import (
    BLUE,
    estimate_label_width,
    format_compact_number,
    get_or_create_axes,
    get_plain_text_style,
    set_tick_labels,
    style_chart,
    truncate_label,
)
from glie.utils.array_types import FloatArray, IntArray
from glie.worlds.base import World

MAX_BARS = 30
MAX_PLOT_POINTS = 2000


def plot_by_state(
    world: World,
    values: FloatArray,
    ax: Axes | None,
    value_label: str,
    color: str = BLUE,
    probabilities: FloatArray | None = None,
    top_count: int | None = None,
) -> Axes:
    """Plot up to `MAX_BARS` states as bars, and more as a line.

    Args:
        probabilities: (states, actions) a policy, whose most probable actions label the bars.
        top_count: Plot only this many states, those with the highest values.
    """
    states = np.flatnonzero(~np.isnan(values))
    if top_count is not None:
        states = states[np.argsort(-values[states], kind="stable")[:top_count]]
    if len(states) <= MAX_BARS:
        return _plot_bars(world, states, values[states], ax, value_label, color, probabilities)
    ax, infinite_count = get_or_create_axes(ax), np.isinf(values[states]).sum()
    states = states[np.isfinite(values[states])]
    y = values[states]
    # Values that vary smoothly with the index imply ordered states, such as inventory levels.
    if 1 < len(y) <= MAX_PLOT_POINTS and np.abs(np.diff(y)).mean() <= 0.05 * np.ptp(y):
        ax.plot(states, y, ".-", color=color, markersize=3)
        set_tick_labels(ax.xaxis, world.state_labels, 11)
        x_label = "state"
    else:
        ranks = np.unique(np.linspace(0, len(y) - 1, min(len(y), MAX_PLOT_POINTS)).astype(int))
        ax.plot(ranks + 1, np.sort(y)[::-1][ranks], color=color)
        x_label = f"{len(y):,} states, from the highest to the lowest"
    style_chart(
        ax,
        f"{x_label} ({infinite_count:,} more are infinite)" if infinite_count else x_label,
        value_label,
    )
    return ax


def format_modal_actions(world: World, probabilities: FloatArray) -> str:
    """Return the labels of the most probable actions, given one state's `probabilities`."""
    modal_actions = np.flatnonzero(probabilities >= probabilities.max() - 1e-12)
    names = " or ".join(
        truncate_label(world.action_labels[a], 16) for a in modal_actions[:2].tolist()
    )
    return names + " or …" * (len(modal_actions) > 2)


def _plot_bars(
    world: World,
    states: IntArray,
    values: FloatArray,
    ax: Axes | None,
    value_label: str,
    color: str,
    probabilities: FloatArray | None,
) -> Axes:
    labels = [world.state_labels[s] for s in states.tolist()]
    ax = get_or_create_axes(
        ax, (max(4.8 + estimate_label_width(labels), 6.4), 1.5 + 0.24 * max(len(states), 3))
    )
    is_infinite = np.isinf(values)
    max_length = 1.1 * np.abs(values[~is_infinite]).max(initial=0) or 1
    bars = ax.barh(
        range(len(states)),
        values.clip(-max_length, max_length),
        0.7,
        color=np.where(is_infinite, INFINITE_COLOR, color),
    )
    bar_labels = [format_compact_number(value, 4) for value in values]
    if probabilities is not None and world.n_actions > 1:
        bar_labels = [
            f"{label}  → {format_modal_actions(world, probabilities[s])}"
            for label, s in zip(bar_labels, states, strict=True)
        ]
    ax.bar_label(bars, bar_labels, padding=3, fontsize="small", **get_plain_text_style())
    set_tick_labels(ax.yaxis, labels)
    ax.margins(x=0.06 + 0.018 * max(map(len, bar_labels), default=0))
    ax.set_ylim(max(len(states), 1) - 0.4, -0.6)
    style_chart(ax, value_label, "state", grid_axis="x")
    return ax
