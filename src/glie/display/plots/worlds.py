"""Plots of a world's layout or transition structure."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from glie.display.plots import color_scales
from glie.display.plots.grid_renderer import GridRenderer
from glie.display.plots.state_grid import GridWindow, build_state_grid
from glie.display.plots.styling import (
    FOREGROUND_COLOR,
    GREEN,
    PALETTE,
    add_legend,
    escape_legend_label,
    get_or_create_axes,
    get_plain_text_style,
    set_axis_labels,
    set_tick_labels,
    set_title,
    truncate_label,
)
from glie.utils.array_types import FloatArray, IntArray
from glie.utils.errors import GlieError
from glie.utils.formatting import format_count, format_setting
from glie.worlds.base import World
from glie.worlds.mdp.model import MDP

MAX_GRAPH_NODES = 12
MAX_EDGE_COLORS = 4
MAX_MATRIX_SIDE = 200
_LINE_STYLES = ("-", "--", "-.", ":")


def plot_world(world: World, ax: Axes | None = None, *, window: GridWindow | None = None) -> Axes:
    """Implement `glie.plot.world` for a `World`."""
    model, grid = world.model, build_state_grid(world, window)
    if model is None:
        raise GlieError(f"{world.name} has no model to plot. Train on it, and plot the run.")
    if grid and grid.layout:
        renderer = GridRenderer(grid, ax, 0.6)
        renderer.draw_world()
        ax = renderer.ax
    elif model.n_states <= MAX_GRAPH_NODES:
        ax = _plot_transition_graph(model, get_or_create_axes(ax, (6.0, 4.4)))
    else:
        ax = _plot_transition_matrix(model, get_or_create_axes(ax, (5.8, 5.2)))
    size = f"{format_count(world.n_states, 'state')}, {format_count(world.n_actions, 'action')}"
    set_title(ax, world.name, f"{size}, γ = {format_setting(world.gamma)}")
    return ax


def _get_outcome_pairs(model: MDP) -> tuple[IntArray, IntArray]:
    """Return the state and the action of each outcome."""
    pairs = np.repeat(np.arange(model.legal.size), np.diff(model.outcomes.offsets))
    return np.divmod(pairs, model.n_actions)


def _plot_transition_graph(model: MDP, ax: Axes) -> Axes:
    """Plot the states on a circle, with edge widths that grow with the transition probability."""
    state_count, (state, action) = model.n_states, _get_outcome_pairs(model)
    is_per_action = model.n_actions <= MAX_EDGE_COLORS
    probabilities = np.zeros((model.n_actions if is_per_action else 1, state_count, state_count))
    weight = model.outcomes.probability / (1 if is_per_action else model.legal.sum(axis=1)[state])
    np.add.at(probabilities, (action * is_per_action, state, model.outcomes.next_state), weight)
    angles = np.pi - 2 * np.pi * np.arange(state_count) / state_count
    positions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    for a, table in enumerate(probabilities):
        name = model.action_labels[a] if is_per_action else "a random action"
        ax.plot([], [], _LINE_STYLES[a], color=PALETTE[a], label=escape_legend_label(name))
        for source, target in np.argwhere(table):
            _draw_edge(ax, positions[source], positions[target], a, table[source, target])
    ax.scatter(
        positions[:, 0],
        positions[:, 1],
        500,
        np.where(model.terminal, GREEN, "white"),
        edgecolors=FOREGROUND_COLOR,
        lw=np.where(model.start > 0, 2.5, 0.8),
    )
    for (x, y), label in zip(positions, model.state_labels, strict=True):
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1} if len(label) > 3 else None
        ax.text(
            x,
            y - 0.22 * bool(box),
            truncate_label(label, 18),
            ha="center",
            va="center",
            fontsize="small",
            bbox=box,
            **get_plain_text_style(),
        )
    ax.set(xlim=(-1.5, 1.5), ylim=(-1.45, 1.45), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.set_xlabel("width: probability; thick outline: start; green: terminal", fontsize="small")
    add_legend(ax, outside=True)
    return ax


def _draw_edge(
    ax: Axes, source: FloatArray, target: FloatArray, action: int, probability: float
) -> None:
    curvature, margin = 0.12 + 0.16 * action, 13
    if np.array_equal(source, target):  # a self-loop, drawn outside the circle
        side = 0.07 * np.array([-source[1], source[0]])
        source, target, curvature, margin = (
            1.11 * source - side,
            1.11 * source + side,
            2.2 + action,
            0,
        )
    edge = FancyArrowPatch(
        tuple(source),
        tuple(target),
        connectionstyle=f"arc3,rad={curvature}",
        color=PALETTE[action],
        linestyle=_LINE_STYLES[action],
        linewidth=0.5 + 2 * probability,
        arrowstyle="-|>",
        mutation_scale=11,
        shrinkA=margin,
        shrinkB=margin,
    )
    ax.add_patch(edge)


def _plot_transition_matrix(model: MDP, ax: Axes) -> Axes:
    """Plot the transition matrix of the uniform random policy, in blocks if it is large."""
    state_count, (state, _) = model.n_states, _get_outcome_pairs(model)
    block_size = -(-state_count // MAX_MATRIX_SIDE)
    block_count = -(-state_count // block_size)
    weight = model.outcomes.probability / model.legal.sum(axis=1)[state] / block_size
    cell_indices = state // block_size * block_count + model.outcomes.next_state // block_size
    probabilities = (
        np.bincount(cell_indices, weight, block_count * block_count)
        .astype(np.float64)
        .reshape(block_count, block_count)
    )
    scale = color_scales.make_log_scale(np.where(probabilities > 1e-6, probabilities, 0))
    edge = block_count * block_size - 0.5
    ax.imshow(scale.to_colors(probabilities), extent=(-0.5, edge, edge, -0.5), interpolation="none")
    for axis in (ax.xaxis, ax.yaxis):
        set_tick_labels(axis, model.state_labels, 8)
    set_axis_labels(ax, "next state", "state")
    scale.add_colorbar(ax, "probability under the random policy")
    return ax
