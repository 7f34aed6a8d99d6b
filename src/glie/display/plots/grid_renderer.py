"""Draws a `StateGrid`, with a level of detail that depends on the cell size."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from glie.display.plots.color_scales import MISSING_COLOR, get_contrast_colors
from glie.display.plots.plot_data import get_modal_mask
from glie.display.plots.state_grid import StateGrid
from glie.display.plots.styling import (
    FOREGROUND_COLOR,
    GREEN,
    StyleOptions,
    format_compact_number,
    get_or_create_axes,
    get_plain_text_style,
    set_axis_labels,
    set_tick_labels,
    truncate_label,
)
from glie.utils.array_types import BoolArray, FloatArray
from glie.worlds.grid.layout import CellType, GridLayout

_DATA_UNITS: StyleOptions = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x"}
"""Options for `quiver` that give arrows their length and width in cells."""
_CELL_TYPE_COLORS = {CellType.WALL: "#555b63", CellType.GOAL: GREEN, CellType.HAZARD: "#882255"}
MIN_FONT_SIZE = 5.0
"""In points, like `GridRenderer.cell_size`."""
MIN_DETAILED_CELL_SIZE = 9.0


class GridRenderer:
    """Draws the visible cells of `grid` on `ax`.

    Attributes:
        cell_size: The side length of a cell, in points.
        cell_colors: (rows, columns, 4) the RGBA fill of the visible cells.
    """

    def __init__(self, grid: StateGrid, ax: Axes | None, max_cell_inches: float = 0.9) -> None:
        rows, columns = grid.shape
        max_width = 10.0 if columns > 1.5 * rows else 7.5
        cell_inches = min(max_cell_inches, max_width / columns, 7.5 / rows)
        size = max(cell_inches * columns + 1.3, 4.8), max(cell_inches * rows, 1.0) + 1.1
        self.grid, self.ax = grid, get_or_create_axes(ax, size)
        bounds = self.ax.get_window_extent()
        self.cell_size = float(
            72 * min(bounds.width / columns, bounds.height / rows) / self.ax.figure.dpi
        )
        # An elongated grid would be too thin to read with square cells, so it fills the axes.
        is_elongated = max(rows, columns) > 8 * min(rows, columns)
        self.aspect: Literal["auto", "equal"] = (
            "auto" if is_elongated and self.cell_size < MIN_DETAILED_CELL_SIZE else "equal"
        )
        self.cell_colors = np.ones((rows, columns, 4))
        self.is_nonterminal = grid.is_nonterminal[grid.window]

    def draw_cells(self, colors: FloatArray | None = None) -> None:
        """Fill the cells, and draw the axes and the map's walls, goals, hazards and starts."""
        grid = self.grid
        self.cell_colors[:] = to_rgba(MISSING_COLOR) if colors is None else colors
        if grid.layout is not None:
            for cell_type, color in _CELL_TYPE_COLORS.items():
                self.cell_colors[
                    (grid.layout.kinds[grid.window] == cell_type) & ~self.is_nonterminal
                ] = to_rgba(color)
        self.ax.imshow(
            self.cell_colors, extent=grid.extent, interpolation="none", aspect=self.aspect
        )
        self._draw_axes()
        if grid.layout is not None:
            self._draw_map_symbols(grid.layout)

    def draw_labels(
        self,
        x: Iterable[float],
        y: Iterable[float],
        texts: list[str],
        text_colors: FloatArray | list[str],
        max_width: float,
        bold: BoolArray | bool = False,
    ) -> bool:
        """Centre `texts` on (x, y) if they are legible in `max_width` cells. Return whether so."""
        max_length = max(map(len, texts), default=1)
        font_size = min(
            max_width * self.cell_size / (0.62 * max_length), 0.5 * max_width * self.cell_size, 12
        )
        if font_size >= MIN_FONT_SIZE:
            weights = np.where(np.broadcast_to(bold, len(texts)), "bold", "normal").tolist()
            for text_x, text_y, text, text_color, weight in zip(
                x, y, texts, text_colors, weights, strict=True
            ):
                self.ax.text(
                    text_x,
                    text_y,
                    text,
                    color=text_color,
                    weight=weight,
                    in_layout=False,
                    zorder=4,
                    ha="center",
                    va="center_baseline",
                    fontsize=font_size,
                    **get_plain_text_style(),
                )
        return font_size >= MIN_FONT_SIZE

    def draw_values(self, values: FloatArray, max_width: float = 0.85) -> bool:
        """Write (states,) values with as many digits as fit. Return whether any format fits."""
        if max_width * self.cell_size < 2 * MIN_FONT_SIZE:
            return False
        has_value = ~np.isnan(self.grid.to_grid(values))
        x, y, states = self.grid.find_cells(has_value)
        text_colors = get_contrast_colors(self.cell_colors[has_value])
        return any(
            self.draw_labels(x, y, texts, text_colors, max_width)
            for texts in iter_number_formats(values[states])
        )

    def draw_policy_arrows(
        self, probabilities: FloatArray, *, at_edge: bool = False, scale: float = 1
    ) -> None:
        """Draw an arrow for each most probable action, except where all actions tie.

        With `scale` above 1, arrows are that many cells long and that many cells apart.
        """
        assert self.grid.layout
        is_modal = get_modal_mask(np.nan_to_num(self.grid.to_grid(probabilities)))
        is_modal &= ~is_modal.all(axis=-1, keepdims=True)
        if scale > 1:
            is_sampled = np.indices(self.grid.shape) % int(scale) == int(scale) // 2
            is_modal &= is_sampled.all(axis=0)[..., None]
        for action, (dy, dx) in enumerate(self.grid.layout.directions):
            x, y, _ = self.grid.find_cells(is_modal[..., action])
            text_colors = get_contrast_colors(self.cell_colors[is_modal[..., action]])
            if not (dy or dx):
                diameter = (0.7 if at_edge else 0.35) * self.cell_size * scale
                self.ax.scatter(
                    x, y, diameter**2, facecolors="none", edgecolors=text_colors.tolist()
                )
                continue
            is_unique = is_modal.sum(axis=-1)[is_modal[..., action]] == 1
            tail, tip = (0.26, 0.48) if at_edge else (np.where(is_unique, -0.34, 0.0), 0.38)
            if dy and dx:
                tail, tip = tail * (1 if at_edge else 0.8), tip * 0.9
            tail, length = tail * scale, np.broadcast_to((tip - tail) * scale, x.shape)
            self.ax.quiver(
                *(x + dx * tail, y + dy * tail, dx * length, dy * length),
                color=text_colors,
                zorder=3,
                width=0.04 if at_edge else 0.06 * scale,
                headwidth=4.5,
                headlength=4,
                headaxislength=3.6,
                **_DATA_UNITS,
            )

    def _draw_axes(self) -> None:
        grid, ax = self.grid, self.ax
        left, right, bottom, top = grid.extent
        if grid.layout is None:
            max_ticks = 21 if self.cell_size >= 15 or grid.is_blackjack else 11
            set_tick_labels(ax.xaxis, grid.column_labels, max_ticks)
            set_tick_labels(ax.yaxis, grid.row_labels, max_ticks)
        else:
            for axis, n in zip((ax.yaxis, ax.xaxis), grid.shape, strict=True):
                max_ticks = max(int(n * self.cell_size / (20 if n < 25 else 40)), 1)
                axis.set_major_locator(MaxNLocator(max_ticks + 1, integer=True, min_n_ticks=1))
        ax.tick_params(length=0, labelsize="small")
        set_axis_labels(ax, *grid.axis_labels)
        if self.cell_size >= MIN_DETAILED_CELL_SIZE:
            line_style: StyleOptions = {
                "colors": "white" if grid.layout is None else "#6b737c",
                "linewidths": min(self.cell_size / 50, 1),
                "zorder": 2,
            }
            ax.vlines(np.arange(left, right), top, bottom, **line_style)
            ax.hlines(np.arange(top, bottom), left, right, **line_style)
        ax.spines[:].set_visible(grid.layout is not None)
        ax.set(xlim=(left, right), ylim=(bottom, top))

    def _draw_map_symbols(self, layout: GridLayout) -> None:
        grid = self.grid
        cell_types = layout.kinds[grid.window]
        if self.cell_size < MIN_DETAILED_CELL_SIZE:  # too small for text, so use markers
            for cell_type, marker, area, color in (
                (CellType.START, "o", 60, "white"),
                (CellType.GOAL, "*", 160, GREEN),
            ):
                x, y, _ = grid.find_cells(cell_types == cell_type)
                if len(x) <= 20:
                    self.ax.scatter(
                        x,
                        y,
                        area,
                        color,
                        marker=marker,
                        edgecolors=FOREGROUND_COLOR,
                        zorder=5,
                        clip_on=False,
                    )
            return
        is_special = (cell_types != CellType.WALL) & ~self.is_nonterminal
        x, y, _ = grid.find_cells(is_special)
        symbols = layout.symbols[y, x].tolist()
        text_colors = get_contrast_colors(self.cell_colors[is_special])
        reward_labels = [_format_reward(layout.rewards.get(symbol)) for symbol in symbols]
        shows_rewards = (
            self.cell_size >= 24
            and any(reward_labels)
            and self.draw_labels(x, y + 0.2, reward_labels, text_colors, 0.7)
        )
        self.draw_labels(
            x,
            y - 0.15 * shows_rewards,
            list(map(truncate_label, symbols)),
            text_colors,
            0.7 if shows_rewards else 1.3,
            bold=True,
        )
        is_start = cell_types == CellType.START
        x, y, _ = grid.find_cells(is_start)
        if self.cell_size >= 24:
            text_colors = get_contrast_colors(self.cell_colors[is_start])
            self.draw_labels(x - 0.36, y - 0.34, ["S"] * len(x), text_colors, 0.5, bold=True)
        for start_x, start_y in zip(x, y, strict=True):
            corners = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
            self.ax.plot(
                start_x + corners[0], start_y + corners[1], color=FOREGROUND_COLOR, lw=1.8, zorder=4
            )

    def draw_world(self) -> None:
        """Draw the cells, with the wind, the teleports and the rewards of nonterminal cells."""
        self.draw_cells()
        grid, layout = self.grid, self.grid.layout
        assert layout
        if self.cell_size < MIN_DETAILED_CELL_SIZE:
            return
        has_reward = np.isin(layout.symbols, [*layout.rewards])[grid.window] & self.is_nonterminal
        x, y, _ = grid.find_cells(has_reward)
        texts = [_format_reward(layout.rewards[symbol]) for symbol in layout.symbols[y, x].tolist()]
        self.draw_labels(x, y, texts, [FOREGROUND_COLOR] * len(x), 0.7)
        if layout.wind is not None:
            x, y, _ = grid.find_cells(layout.wind[grid.window].any(axis=-1) & self.is_nonterminal)
            down, right = (layout.wind[y, x] * 0.8 / max(np.abs(layout.wind).max(), 1)).T
            self.ax.quiver(
                x, y, right, down, color="#56b4e9", pivot="middle", width=0.05, **_DATA_UNITS
            )
        for source, target, reward in layout.teleports:
            self.ax.add_patch(
                FancyArrowPatch(
                    source[::-1],
                    target[::-1],
                    arrowstyle="->",
                    color=FOREGROUND_COLOR,
                    connectionstyle="arc3,rad=-0.25",
                    mutation_scale=16,
                    shrinkA=12,
                )
            )
            if source[0] in grid.visible_ranges[0] and source[1] in grid.visible_ranges[1]:
                self.draw_labels(
                    [source[1]], [source[0]], [_format_reward(reward)], [FOREGROUND_COLOR], 0.7
                )


def iter_number_formats(values: FloatArray) -> Iterator[list[str]]:
    """Yield `values` as text: to 3 significant digits, to 2, then rounded to 2 of the largest."""
    yield [format_compact_number(value) for value in values]
    yield [format_compact_number(value, 2) for value in values]
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    if 1e-3 < largest < 1e5:
        yield [
            format_compact_number(value)
            for value in values.round(1 - int(np.floor(np.log10(largest))))
        ]


def _format_reward(reward: float | None) -> str:
    return "" if reward is None else "+" * (reward > 0) + format_compact_number(reward)
