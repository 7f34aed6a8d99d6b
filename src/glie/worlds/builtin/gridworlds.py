"""Textbook grid worlds. S&B is Sutton and Barto, Reinforcement Learning, 2nd edition."""

from glie.worlds.grid.builder import grid
from glie.worlds.mdp.model import MDP


def make_gridworld(slip: float = 0.0, step_reward: float = 0.0) -> MDP:
    """Build a 5×5 grid with a goal (+100) behind two hazards (−100).

    Source: the layout and rewards of the rlcode reinforcement-learning-kr-v2 examples. γ = 0.9 and
    the time limit is 1,000 steps.

    Args:
        slip: The probability of moving perpendicular to the intended direction. Default 0.
        step_reward: The reward of every other step. Default 0.
    """
    return grid(
        """
        S....
        ..X..
        .XG..
        .....
        .....
        """,
        legend={"G": 100, "X": -100},
        slip=slip,
        step_reward=step_reward,
        gamma=0.9,
        max_steps=1_000,
    )


def make_cliff(slip: float = 0.0) -> MDP:
    """Build Cliff Walking. Source: S&B Example 6.6.

    Each step has reward −1. Entering the cliff has reward −100 and returns the agent to the start,
    without terminating the episode. γ = 1 and the time limit is 10,000 steps.

    Args:
        slip: The probability of moving perpendicular to the intended direction. Default 0.
    """
    return grid(
        """
        ............
        ............
        ............
        SCCCCCCCCCCG
        """,
        legend={"G": -1, "C": {"reward": -100, "restart": True}},
        step_reward=-1,
        slip=slip,
        gamma=1,
        max_steps=10_000,
    )


def make_windy() -> MDP:
    """Build the Windy Gridworld. Source: S&B Example 6.5.

    Each step has reward −1. γ = 1 and the time limit is 10,000 steps. There are no options.
    """
    return _build_windy_grid()


def make_windy_king(moves: str = "king") -> MDP:
    """Build the Windy Gridworld with king's moves. Source: S&B Exercise 6.9.

    Each step has reward −1. γ = 1 and the time limit is 10,000 steps.

    Args:
        moves: The move set, as in `grid`. Default "king"; "king+stay" adds the ninth action.
    """
    return _build_windy_grid(moves=moves)


def make_windy_stochastic(moves: str = "king", gust: float = 2 / 3) -> MDP:
    """Build the Windy Gridworld with stochastic wind. Source: S&B Exercise 6.10.

    Each step has reward −1. γ = 1 and the time limit is 10,000 steps.

    Args:
        moves: The move set, as in `grid`. Default "king"; "king+stay" adds the ninth action.
        gust: The probability that a nonzero wind differs from its mean by one cell. Default 2/3.
    """
    return _build_windy_grid(moves=moves, gust=gust)


def _build_windy_grid(moves: str = "four", gust: float = 0.0) -> MDP:
    return grid(
        """
        ..........
        ..........
        ..........
        S......G..
        ..........
        ..........
        ..........
        """,
        legend={"G": -1},
        step_reward=-1,
        wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0],
        gamma=1,
        max_steps=10_000,
        moves=moves,
        gust=gust,
    )


def make_dyna_maze(slip: float = 0.0) -> MDP:
    """Build the Dyna Maze. Source: S&B Example 8.1.

    The goal has reward +1. γ = 0.95 and the time limit is 10,000 steps.

    Args:
        slip: The probability of moving perpendicular to the intended direction. Default 0.
    """
    return grid(
        """
        .......#G
        ..#....#.
        S.#....#.
        ..#......
        .....#...
        .........
        """,
        slip=slip,
        gamma=0.95,
        max_steps=10_000,
    )


def make_four_by_three(slip: float = 0.2, step_reward: float = -0.04) -> MDP:
    """Build the 4×3 world, with its rewards on transitions instead of states.

    Source: Russell and Norvig, Artificial Intelligence: A Modern Approach. The exits have rewards
    +1 and −1. γ = 1 and the time limit is 1,000 steps.

    Args:
        slip: The probability of moving perpendicular to the intended direction. Default 0.2.
        step_reward: The reward of a step that enters no exit. Default −0.04.
    """
    return grid(
        """
        ...G
        .#.X
        S...
        """,
        slip=slip,
        step_reward=step_reward,
        gamma=1,
        max_steps=1_000,
    )


def make_teleport_grid() -> MDP:
    """Build the 5×5 continuing gridworld with two teleports. Source: S&B Figure 3.2.

    The teleports have rewards +10 and +5, and a move off the grid has −1. The initial state is
    uniform. γ = 0.9 and the time limit is 100 steps. There are no options.
    """
    return grid(
        """
        .A.B.
        .....
        ...b.
        .....
        .a...
        """,
        teleports=[("A", "a", 10), ("B", "b", 5)],
        bump_reward=-1,
        start_anywhere=True,
        gamma=0.9,
        max_steps=100,
    )


def make_corner_grid() -> MDP:
    """Build the 4×4 gridworld with two terminal corners. Source: S&B Figure 4.1.

    Each step has reward −1, and the initial state is uniform. γ = 1 and the time limit is 1,000
    steps. There are no options.
    """
    return grid(
        """
        G...
        ....
        ....
        ...G
        """,
        legend={"G": -1},
        step_reward=-1,
        start_anywhere=True,
        gamma=1,
        max_steps=1_000,
    )
