"""The racetrack of S&B Exercise 5.12, on a right-hand bend like the book's first."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from glie.utils.errors import GlieError
from glie.utils.memory import check_memory
from glie.utils.validation import check_float, check_integer
from glie.worlds.grid.layout import CellType
from glie.worlds.grid.text_map import TextMap
from glie.worlds.mdp.function_builder import Outcome
from glie.worlds.mdp.model import MDP

type CarState = tuple[int, int, int, int]
type Acceleration = tuple[int, int]

BYTES_PER_CELL = 250  # a cell's coordinates in a Python set
DEFAULT_TRACK = "\n".join(
    ["###.............G"]
    + ["##..............G"] * 2
    + ["#...............G"]
    + ["................G"] * 2
    + ["..........#######"]
    + [".........########"] * 7
    + ["#........########"] * 8
    + ["##.......########"] * 7
    + ["###......########"] * 2
    + ["###SSSSSS########"]
)


def make_racetrack(noise: float = 0.1, max_speed: int = 4, track: str | None = None) -> MDP:
    """Build the Racetrack. Source: S&B Exercise 5.12.

    A state is (row, column, upward speed, rightward speed), and an action changes each speed by −1,
    0 or +1. Each step has reward −1. A car whose path leaves the track before it crosses the finish
    line returns to the start line. γ = 1 and the time limit is 10,000 steps.

    Args:
        noise: The probability that the speeds do not change. Default 0.1.
        max_speed: The largest value of each speed, from 1 to 20. Default 4.
        track: A text map with S for the start line, G for the finish line and # for cells off the
            track. `glie.make` also accepts the path of such a file. By default, `DEFAULT_TRACK`.
    """
    noise = check_float("noise", noise, 0, 1)
    max_speed = check_integer("max_speed", max_speed, 1, 20)
    text_map = TextMap(DEFAULT_TRACK if track is None else track, {}, (), "track")
    cell_count = text_map.count_cells(lambda cell: cell.cell_type != CellType.WALL)
    check_memory(BYTES_PER_CELL * cell_count, f"a track of {cell_count:,} cells")

    def find_cells(*cell_types: CellType) -> set[tuple[int, int]]:
        cells = np.argwhere(np.isin(text_map.cell_types, cell_types)).tolist()
        return {(row, column) for row, column in cells}

    start_states = [(row, column, 0, 0) for row, column in sorted(find_cells(CellType.START))]
    road, finish = find_cells(CellType.FLOOR, CellType.START), find_cells(CellType.GOAL)
    if not start_states or not finish:
        raise GlieError("the track needs a start line of S and a finish line of G.")

    @cache
    def list_successors(row: int, column: int, up: int, right: int) -> list[CarState] | list[str]:
        length = max(up, right)
        for i in range(1, length + 1):
            cell = row - int(up * i / length + 0.5), column + int(right * i / length + 0.5)
            if cell in finish:
                return ["finish"]
            if cell not in road:
                return start_states
        return [(row - up, column + right, up, right)]

    def iter_outcomes(state: CarState, action: Acceleration) -> Iterator[Outcome]:
        row, column, up, right = state
        for probability, (up_change, right_change) in ((1 - noise, action), (noise, (0, 0))):
            successors = list_successors(row, column, up + up_change, right + right_change)
            for successor in successors:
                yield probability / len(successors), successor, -1.0, successor == "finish"

    def iter_legal_actions(state: CarState) -> Iterator[Acceleration]:
        for action in product((-1, 0, 1), (-1, 0, 1)):
            speeds = state[2] + action[0], state[3] + action[1]
            if min(speeds) >= 0 and 0 < max(speeds) <= max_speed:
                yield action

    start = dict.fromkeys(start_states, 1 / len(start_states))
    world = MDP.from_function(iter_outcomes, start, iter_legal_actions, gamma=1, max_steps=10_000)
    if not world.outcomes.terminated.any():
        cause = (
            "with noise=1 the car never accelerates. Set noise below 1."
            if noise == 1
            else "the car moves only up and to the right. Redraw track so that such a path leads "
            "from S to G."
        )
        raise GlieError(f"the finish is unreachable from the start line: {cause}")
    return world
