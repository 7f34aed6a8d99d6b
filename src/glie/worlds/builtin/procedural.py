"""Seeded random worlds of any size."""

import numpy as np

from glie.utils.array_types import IntArray
from glie.utils.labels import Labels
from glie.utils.memory import check_memory
from glie.utils.validation import check_float, check_integer
from glie.worlds.grid.builder import grid
from glie.worlds.mdp.array_builder import BYTES_PER_OUTCOME
from glie.worlds.mdp.model import MDP


def make_maze(size: int = 15, seed: int = 0, loops: float = 0.0, slip: float = 0.0) -> MDP:
    """A maze of `size` × `size` cells, carved depth first, from top left to bottom right.

    Each step costs 1. There is one route between any two cells, until a share `loops` of the walls
    between corridors is taken out.
    """
    size = check_integer("size", size, 3, 4_001)
    random = np.random.default_rng(check_integer("seed", seed, 0))
    cells = _carve(size, random)
    odd = np.arange(size) % 2 == 1
    between = odd[:, None] != odd
    cells[between & (random.random(cells.shape) < check_float("loops", loops, 0, 1))] = b"."
    if size % 2 == 0:  # corridors lie on even rows and columns, so the corner needs a way in
        cells[-1, -2] = b"."
    cells[0, 0], cells[-1, -1] = b"S", b"G"
    lines = [row.tobytes().decode() for row in cells]
    return grid(
        lines, legend={"G": -1}, step_reward=-1, slip=slip, gamma=1, max_steps=100 * size * size
    )


def _carve(size: int, random: np.random.Generator) -> np.ndarray:
    width = size + 4  # a border of floor, which counts as visited, saves checking for edges
    cells = np.full((width, width), b".")
    cells[2:-2, 2:-2] = b"#"
    flat, wall, floor = cells.view(np.uint8).ravel().data, ord("#"), ord(".")
    draws = iter(random.integers(12, size=size * size, dtype=np.uint8).data)  # 12 = lcm(1, …, 4)
    path = [2 * width + 2]
    flat[path[0]] = floor
    while path:
        here = path[-1]
        if ways := [way for way in (-width, width, -1, 1) if flat[here + 2 * way] == wall]:
            way = ways[next(draws) % len(ways)]
            flat[here + way] = flat[here + 2 * way] = floor
            path.append(here + 2 * way)
        else:
            path.pop()
    return cells[2:-2, 2:-2]


def make_garnet(
    states: int = 100, actions: int = 4, branching: int | None = None, seed: int = 0
) -> MDP:
    """A Garnet MDP. Each pair leads to `branching` distinct states (5 by default), and none ends.

    Their chances are the gaps between uniform cuts of [0, 1]. A pair's reward is uniform on [0, 1].
    """
    n, m = check_integer("states", states, 1, 2**31 - 1), check_integer("actions", actions)
    width = min(5, n) if branching is None else check_integer("branching", branching, 1, n)
    check_memory(BYTES_PER_OUTCOME * n * m * width, f"a model of {n * m * width:,} outcomes")
    random = np.random.default_rng(check_integer("seed", seed, 0))
    state, action = np.divmod(np.arange(n * m), m)
    return MDP.from_outcomes(
        state.repeat(width),
        action.repeat(width),
        np.sort(_distinct(n, n * m, width, random)).ravel(),
        random.dirichlet(np.ones(width), n * m).ravel(),
        random.random(n * m).repeat(width),
        np.zeros(n * m * width, np.bool_),
        state_labels=Labels(n),
        action_labels=Labels(m),
        gamma=0.95,
        max_steps=1_000,
    )


def _distinct(n: int, rows: int, width: int, random: np.random.Generator) -> IntArray:
    """Rows of `width` distinct numbers below `n`: drawn freely, and again where some repeat."""
    picks = np.sort(random.integers(n, size=(rows, width)))
    for row in np.flatnonzero((picks[:, 1:] == picks[:, :-1]).any(axis=1)):
        picks[row] = random.choice(n, width, replace=False)
    return picks
