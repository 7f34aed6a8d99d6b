"""The transition dynamics of a grid world: moves, slip, wind and teleports."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glie.utils.array_types import Int32Array
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.utils.validation import check_float, check_integer
from glie.worlds.grid.layout import DIRECTIONS, CellType, GridLayout, Teleport

MOVE_SETS = {"four": 4, "4": 4, "king": 8, "8": 8, "king+stay": 9, "9": 9}
TELEPORT_KEYS = ("from", "to", "reward")
_TELEPORT_FORMAT = (
    'teleports must be a list such as [{"from": [0, 1], "to": [4, 1], "reward": 10}].'
)

type TeleportSpec = tuple[object, object, float]
"""The source and target of a teleport, not yet resolved to cells, and its reward."""


class Move(NamedTuple):
    """One realization of an action: a direction, and the wind's deviation `gust` in cells."""

    direction: tuple[int, int]
    gust: int


def parse_moves(moves: str | int | Iterable[str]) -> list[str]:
    """Return the action names, given the name of a move set or a list of directions."""
    if isinstance(moves, str) or not isinstance(moves, Iterable):
        if str(moves) not in MOVE_SETS:
            raise create_unknown_name_error("set of moves", moves, MOVE_SETS)
        return list(DIRECTIONS)[: MOVE_SETS[str(moves)]]
    if not (names := list(map(str, moves))):
        raise GlieError("moves must name at least one direction.")
    for name in names:
        if name not in DIRECTIONS:
            raise create_unknown_name_error("move", name, DIRECTIONS)
    return names


def enumerate_move_outcomes(
    direction: tuple[int, int], slip: float, gust: float
) -> list[tuple[Move, float]]:
    """Return each possible realization of the action `direction`, with its probability."""
    down, right = direction
    slips = [(direction, 1 - slip), ((-right, down), slip / 2), ((right, -down), slip / 2)]
    gusts = [(0, 1 - gust), (-1, gust / 2), (1, gust / 2)]
    return [(Move(d, g), p * q) for d, p in slips for g, q in gusts if p * q > 0]


def parse_wind(wind: object, shape: tuple[int, ...]) -> Int32Array | None:
    """Return the (rows, columns, 2) displacement by wind, or None if it is 0 everywhere.

    `wind` is a list of upward strengths per column, or a mapping from directions to lists.
    """
    if wind is None:
        return None
    displacement = np.zeros((*shape, 2), np.int32)
    for name, strengths in (wind if isinstance(wind, Mapping) else {"up": wind}).items():
        if name not in (names := list(DIRECTIONS)[:4]):
            raise create_unknown_name_error("wind direction", name, names)
        axis = 0 if name in ("up", "down") else 1
        length, limit = shape[1 - axis], max(*shape, 100)
        if not isinstance(strengths, list | tuple | np.ndarray) or len(strengths) != length:
            raise GlieError(
                f"wind must list one strength for each of the map's {length} "
                f"{'rows' if axis else 'columns'}."
            )
        values = [check_integer("a wind strength", value, -limit, limit) for value in strengths]
        displacement[:, :, axis] += np.expand_dims(values, axis) * DIRECTIONS[name][axis]
    return displacement if displacement.any() else None


def parse_teleports(teleports: object, step_reward: float) -> list[TeleportSpec]:
    """Validate teleports, each given as a (from, to, reward) tuple or as a mapping."""
    if not isinstance(teleports, list | tuple):
        raise GlieError(_TELEPORT_FORMAT)
    specs = []
    for entry in teleports:
        if isinstance(entry, list | tuple) and len(entry) <= 3:
            entry = dict(zip(TELEPORT_KEYS, entry, strict=False))
        if not isinstance(entry, Mapping) or "from" not in entry or "to" not in entry:
            raise GlieError(_TELEPORT_FORMAT)
        if unknown_keys := entry.keys() - TELEPORT_KEYS:
            raise create_unknown_name_error("teleport key", unknown_keys.pop(), TELEPORT_KEYS)
        reward = check_float("a teleport's reward", entry.get("reward", step_reward))
        specs.append((entry["from"], entry["to"], reward))
    return specs


def resolve_teleports(
    specs: list[TeleportSpec], symbols: NDArray[np.str_], cell_types: NDArray[np.int8]
) -> tuple[Teleport, ...]:
    """Resolve each position, which is a symbol, [row, column] or "row,column", to a cell."""

    def resolve_cell(position: object) -> tuple[int, int]:
        if isinstance(position, str) and re.fullmatch(r"\d{1,9}, *\d{1,9}", position):
            position = list(map(int, position.split(",")))
        elif isinstance(position, str):
            if len(matches := np.argwhere(symbols == position)) != 1:
                raise GlieError(
                    f'teleport: "{position}" is on the map {len(matches)} times, not once.'
                )
            position = matches[0].tolist()
        if not isinstance(position, Sequence) or len(position) != 2:
            raise GlieError(f"teleport: a position is a symbol or [row, column], not {position!r}.")
        row = check_integer("a teleport's row", position[0], 0, cell_types.shape[0] - 1)
        column = check_integer("a teleport's column", position[1], 0, cell_types.shape[1] - 1)
        if cell_types[row, column] == CellType.WALL:
            raise GlieError(f"teleport: the cell {row},{column} is a wall. Choose another.")
        return row, column

    teleports: dict[tuple[int, int], Teleport] = {}
    for source, target, reward in specs:
        if (cell := resolve_cell(source)) in teleports:
            raise GlieError(f"two teleports leave the cell {cell[0]},{cell[1]}. Keep one.")
        teleports[cell] = Teleport(cell, resolve_cell(target), reward)
    return tuple(teleports.values())


def compute_next_states(layout: GridLayout, states: Int32Array, move: Move) -> Int32Array:
    """Return the state that `move` reaches from each of `states`.

    The displacement is the sum of the move and the wind. The agent traverses it one cell at a time,
    slides along the edge of the map, and stops before a wall. Intermediate cells have no effect.
    """
    cells, next_states = layout.cells[states], states
    remaining = np.array([move.direction], np.int32)
    if layout.wind is not None:
        wind = layout.wind[cells[:, 0], cells[:, 1]]
        remaining = remaining + wind + move.gust * np.sign(wind)
    while remaining.any():
        step = np.sign(remaining)
        rows = (cells[:, 0] + step[:, 0]).clip(0, layout.shape[0] - 1)
        columns = (cells[:, 1] + step[:, 1]).clip(0, layout.shape[1] - 1)
        neighbours = layout.state_indices[rows, columns]
        next_states = np.where(neighbours < 0, next_states, neighbours)
        remaining = remaining - step
        if remaining.any():
            remaining = remaining * (neighbours >= 0)[:, None]
            cells = layout.cells[next_states]
    return next_states
