"""Text rendering of grid worlds."""

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from glie.utils.array_types import BoolArray, FloatArray
from glie.utils.encoding import transliterate_for_stdout
from glie.utils.formatting import escape_control_characters
from glie.worlds.grid.layout import CellType, GridLayout
from glie.worlds.mdp.model import MDP

ARROW_BY_DIRECTION = {
    (-1, 0): "↑",
    (1, 0): "↓",
    (0, -1): "←",
    (0, 1): "→",
    (-1, -1): "↖",
    (-1, 1): "↗",
    (1, -1): "↙",
    (1, 1): "↘",
    (0, 0): "○",
}
_CELL_STYLES = {
    CellType.WALL: "dim",
    CellType.START: "bold cyan",
    CellType.GOAL: "bold green",
    CellType.HAZARD: "bold red",
}
_CARDINAL_DIRECTIONS = [(-1, 0), (0, -1), (0, 1), (1, 0)]


def render_policy_map(world: MDP, layout: GridLayout, action_mask: BoolArray) -> Text:
    """Render an arrow for each action in `action_mask`, or a dot where it has every action."""

    def render_cell(row: int, column: int) -> str:
        state = _get_decision_state(world, layout, row, column)
        if state is None:
            return escape_control_characters(layout.symbols[row, column])
        arrows = "".join(
            ARROW_BY_DIRECTION[layout.directions[a]] for a in np.flatnonzero(action_mask[state])
        )
        arrows = "·" if len(arrows) == world.n_actions > 1 else arrows
        return f"S{arrows}" if layout.kinds[row, column] == CellType.START else arrows

    rows, columns = map(range, layout.shape)
    cells = [[transliterate_for_stdout(render_cell(r, c)) for c in columns] for r in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        Text.assemble(
            *(
                (f" {cell:>{width}}", _CELL_STYLES.get(cell_type, ""))
                for cell_type, cell, width in zip(cell_types, row, widths, strict=True)
            )
        )
        for cell_types, row in zip(layout.kinds, cells, strict=True)
    )
    return Text("\n", no_wrap=True).join(lines)


def has_cardinal_actions(layout: GridLayout) -> bool:
    """Return whether the actions are exactly up, down, left and right."""
    return sorted(layout.directions) == sorted(_CARDINAL_DIRECTIONS)


def render_q_value_map(
    world: MDP, layout: GridLayout, q: FloatArray, digits: int = 3, max_side: int | None = None
) -> Table:
    """Render each cell's four Q-values on its sides: the maximum bold, negative ones red.

    With `max_side`, only that many rows and columns from the top left are rendered.
    """

    def render_cell(row: int, column: int) -> Text:
        state = _get_decision_state(world, layout, row, column)
        if state is None:
            symbol = escape_control_characters(layout.symbols[row, column])
            return Text(f"\n{symbol}", _CELL_STYLES.get(layout.kinds[row, column], ""))
        values = q[
            state, [layout.directions.index(direction) for direction in _CARDINAL_DIRECTIONS]
        ]
        up, left, right, down = (
            (
                f"{value + 0.0:.{digits}g}",
                "red " * bool(value < 0) + "bold" * bool(values.min() < value == values.max()),
            )
            for value in values
        )
        return Text.assemble(up, "\n", left, " ", right, "\n", down)

    table = Table(box=box.SQUARE, show_header=False, show_lines=True, padding=0)
    rows, columns = (range(n)[:max_side] for n in layout.shape)
    for _ in columns:
        table.add_column(justify="center", no_wrap=True, min_width=5)
    for row in rows:
        table.add_row(*(render_cell(row, column) for column in columns))
    return table


def _get_decision_state(world: MDP, layout: GridLayout, row: int, column: int) -> int | None:
    """Return the state of a cell, or None if the agent never selects an action there."""
    state = int(layout.state_indices[row, column])
    if state < 0 or world.terminal[state]:
        return None
    # Gymnasium's model gives cliff cells actions, although no transition leads to them.
    is_unreachable = (
        layout.kinds[row, column] == CellType.HAZARD and state not in world.outcomes.next_state
    )
    return None if is_unreachable else state
