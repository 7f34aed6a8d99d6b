"""A grid with obstacles that move periodically."""

from collections.abc import Iterator

from glie.worlds.grid.layout import DIRECTIONS
from glie.worlds.mdp.function_builder import Outcome
from glie.worlds.mdp.model import MDP

LAST_INDEX = 4  # of the rows and of the columns
INITIAL_COLUMN_BY_ROW = {1: 0, 2: 1, 3: 2}
MOVES_PER_PERIOD = 2 * LAST_INDEX
STEPS_PER_PERIOD = 2 * MOVES_PER_PERIOD


def make_moving_obstacles() -> MDP:
    """Build a 5×5 grid with three moving obstacles.

    Source: the Deep SARSA grid of the rlcode reinforcement-learning-kr-v2 examples. The agent
    starts at the top left, and entering the bottom right cell has reward +1 and terminates. The
    obstacles start in columns 0, 1 and 2 of rows 1, 2 and 3, heading right, and reverse at the
    edges. They move one cell on odd-numbered steps, before the agent. A step that ends in an
    obstacle's cell has reward −1 and does not terminate.

    A state is (row, column, phase), where the phase is the step count modulo 16 and determines the
    obstacles' positions and headings. γ = 0.99 and the time limit is 1,000 steps.
    """
    return MDP.from_function(
        _iter_outcomes,
        start=(0, 0, 0),
        actions=["up", "down", "left", "right", "stay"],
        gamma=0.99,
        max_steps=1_000,
    )


def _iter_outcomes(state: tuple[int, int, int], action: str) -> Iterator[Outcome]:
    row, column = (min(max(state[i] + DIRECTIONS[action][i], 0), LAST_INDEX) for i in (0, 1))
    phase = (state[2] + 1) % STEPS_PER_PERIOD
    if row == column == LAST_INDEX:
        yield 1.0, "goal", 1.0, True
    else:
        collides = row in INITIAL_COLUMN_BY_ROW and column == _compute_obstacle_column(row, phase)
        yield 1.0, (row, column, phase), -1.0 if collides else 0.0, False


def _compute_obstacle_column(row: int, step_count: int) -> int:
    """Return the column of the obstacle in `row`, which is a triangle wave in `step_count`."""
    position = (INITIAL_COLUMN_BY_ROW[row] + (step_count + 1) // 2) % MOVES_PER_PERIOD
    return min(position, MOVES_PER_PERIOD - position)
