"""Builds the MDP of a grid world from a text map."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from glie.utils.array_types import BoolArray, FloatArray, Int32Array
from glie.utils.errors import GlieError
from glie.utils.labels import Labels
from glie.utils.memory import check_memory
from glie.utils.validation import check_float
from glie.worlds.grid.dynamics import (
    Move,
    compute_next_states,
    enumerate_move_outcomes,
    parse_moves,
    parse_teleports,
    parse_wind,
    resolve_teleports,
)
from glie.worlds.grid.layout import DIRECTIONS, CellType, GridLayout
from glie.worlds.grid.text_map import LegendEntry, TextMap
from glie.worlds.mdp.absorbing import terminate_absorbing_states
from glie.worlds.mdp.model import MDP, Outcomes

BYTES_PER_OUTCOME = 21
BYTES_PER_CELL = 100  # the layout and the successor table
STATES_PER_BLOCK = 8192  # keeps temporary arrays in the CPU cache
_NO_START_MESSAGE = "the map has no start. Mark at least one cell with S."


def grid(
    map_text: str | Iterable[str],
    *,
    legend: Mapping[str, LegendEntry] | None = None,
    step_reward: float = 0.0,
    bump_reward: float | None = None,
    slip: float = 0.0,
    wind: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    gust: float = 0.0,
    teleports: Sequence[Mapping[str, object] | Sequence[object]] = (),
    moves: str | int | Sequence[str] = "four",
    start_anywhere: bool = False,
    gamma: float | None = None,
    max_steps: int | None = None,
    name: str = "grid",
) -> MDP:
    """Build a grid world from a text map. A TOML world file takes the same options.

    | Symbol, in either case | Cell |
    |---|---|
    | `S` | Start. Several starts are equally likely. |
    | `.` | Floor. `F` is also floor, in a map without `.` |
    | `#` | Wall |
    | `G` | Goal: reward +1, and terminates |
    | `X`, `H` | Hazard: reward −1, and terminates |

    Every cell except a wall is a state, labelled "row,column" from 0 at the top left. A move into a
    wall or off the map leaves the agent in its cell. A move and the wind add up, and only the cell
    at the end of that displacement has an effect. An absorbing cell with reward 0 is terminal.

    Args:
        map_text: The map, or a list of its rows. Indentation is ignored, and symbols may all be
            separated by spaces. To read a file, use `glie.make(path)`.
        legend: Additional symbols, or overrides of those above. Each maps to a kind ("floor",
            "wall", "start", "goal" or "hazard"), to a reward, or to a mapping with any of `kind`,
            `reward` (received on entry instead of `step_reward`), `ends` (entry terminates the
            episode) and `restart` (entry returns the agent to a start, as the cliff does).
        step_reward: The reward of a step, unless it enters a cell that has its own reward.
        bump_reward: The reward of a move that leaves the agent in its cell. By default,
            `step_reward`.
        slip: The probability of moving perpendicular to the intended direction, half to each side.
        wind: The upward displacement, in cells, for each column. Or a mapping from "up" and "down"
            to such lists, and from "left" and "right" to lists with one strength per row.
        gust: The probability that a nonzero wind is one cell stronger or weaker, half each.
        teleports: Mappings with the keys `from`, `to` and `reward` (by default `step_reward`), or
            tuples in that order. Every action in `from` leads to `to`. A position is
            [row, column], "row,column", or a symbol that occurs once on the map.
        moves: The actions: "four" (up, down, left, right), "king" (with diagonals), "king+stay", or
            a list of directions such as ["up", "down-left", "stay"].
        start_anywhere: Start uniformly in any cell where the agent can act. No `S` is then needed.
        gamma: The default discount factor. None means 0.99.
        max_steps: The episode time limit. With None, training truncates at 10,000 steps.
        name: The name shown in results and error messages.

    Returns:
        An MDP with a `layout`. Its `notes` report any goal that is unreachable from the start.

    Raises:
        GlieError: If the map has no start, an unknown symbol or rows of unequal length (the message
            gives the line), an option is invalid, or the model exceeds the memory limit.

    >>> world = grid("S.#\\n..G", slip=0.2, gamma=0.9)
    >>> world.state_labels
    Labels('0,0', '0,1', '1,0', '1,1', '1,2')
    """
    step_reward = check_float("step_reward", step_reward)
    bump_reward = step_reward if bump_reward is None else check_float("bump_reward", bump_reward)
    slip, gust = check_float("slip", slip, 0, 1), check_float("gust", gust, 0, 1)
    if not isinstance(start_anywhere, bool):
        raise GlieError(f"start_anywhere must be true or false, not {start_anywhere!r}.")
    actions, teleport_specs = parse_moves(moves), parse_teleports(teleports, step_reward)
    teleport_symbols = [end for spec in teleport_specs for end in spec[:2] if isinstance(end, str)]
    text_map = TextMap(map_text, legend or {}, teleport_symbols, name)
    if not (start_anywhere or text_map.count_cells(lambda cell: cell.cell_type == CellType.START)):
        raise GlieError(f"{name}: {_NO_START_MESSAGE}")
    outcomes_per_action = len(enumerate_move_outcomes((0, 1), slip, 0 if wind is None else gust))
    _check_size(text_map, len(actions) * outcomes_per_action)
    specs, cell_types = text_map.cell_specs, text_map.cell_types
    layout = GridLayout(
        text_map.symbols,
        cell_types,
        tuple(DIRECTIONS[action] for action in actions),
        {symbol: cell.reward for symbol, cell in specs.items() if cell.reward is not None},
        parse_wind(wind, cell_types.shape),
        resolve_teleports(teleport_specs, text_map.symbols, cell_types),
    )

    # For each state, the effect of entering it.
    spec_indices = text_map.symbol_indices[cell_types != CellType.WALL]
    rewards = np.array([layout.rewards.get(symbol, step_reward) for symbol in specs])[spec_indices]
    terminates = np.array([cell.terminates for cell in specs.values()])[spec_indices]
    restarts = np.array([cell.restarts for cell in specs.values()])[spec_indices]
    has_actions = ~(terminates | restarts)
    is_start = (
        has_actions if start_anywhere else cell_types[cell_types != CellType.WALL] == CellType.START
    )
    if not is_start.any():
        raise GlieError(f"{name}: {_NO_START_MESSAGE}")
    for teleport in layout.teleports:
        if not has_actions[layout.state_indices[teleport.source]]:
            raise text_map.create_cell_error(
                *teleport.source, "the agent never acts here, so a teleport cannot start here."
            )

    distributions = [
        enumerate_move_outcomes(direction, slip, 0 if layout.wind is None else gust)
        for direction in layout.directions
    ]
    distinct_moves = list(dict.fromkeys(move for pairs in distributions for move, _ in pairs))
    successors = _compute_successors(layout, distinct_moves)
    messages = _describe_unreachable_goals(layout, successors, has_actions, is_start)
    outcomes = _build_outcomes(
        layout,
        distributions,
        distinct_moves,
        successors,
        entry_rewards=rewards,
        stay_rewards=[bump_reward if any(m.direction) else step_reward for m in distinct_moves],
        terminates=terminates,
        has_actions=has_actions,
    )
    if restarts.any():
        outcomes = _apply_restarts(outcomes, restarts, np.flatnonzero(is_start).astype(np.int32))
    start = is_start / is_start.sum()
    return MDP(
        terminate_absorbing_states(outcomes, len(actions), start),
        start,
        layout=layout,
        name=name,
        state_labels=Labels(len(start), layout.format_state_label),
        action_labels=Labels.from_iterable(actions, "move"),
        gamma=gamma,
        max_steps=max_steps,
        notes=messages,
    )


def _check_size(text_map: TextMap, outcomes_per_state: int) -> None:
    state_count = text_map.count_cells(lambda cell: cell.cell_type != CellType.WALL)
    terminal_count = text_map.count_cells(lambda cell: cell.terminates or cell.restarts)
    outcome_bytes = BYTES_PER_OUTCOME * (state_count - terminal_count) * outcomes_per_state
    check_memory(outcome_bytes + BYTES_PER_CELL * state_count, f"a grid of {state_count:,} cells")


def _compute_successors(layout: GridLayout, moves: list[Move]) -> Int32Array:
    """Return the (states, moves) table of next states, with teleports applied."""
    states = np.arange(len(layout.cells), dtype=np.int32)
    successors = np.empty((len(states), len(moves)), np.int32)
    for first in range(0, len(states), STATES_PER_BLOCK):
        block = slice(first, first + STATES_PER_BLOCK)
        for i, move in enumerate(moves):
            successors[block, i] = compute_next_states(layout, states[block], move)
    for teleport in layout.teleports:
        successors[layout.state_indices[teleport.source]] = layout.state_indices[teleport.target]
    return successors


def _build_outcomes(
    layout: GridLayout,
    distributions: list[list[tuple[Move, float]]],
    moves: list[Move],
    successors: Int32Array,
    *,
    entry_rewards: FloatArray,
    stay_rewards: list[float],
    terminates: BoolArray,
    has_actions: BoolArray,
) -> Outcomes:
    """Return the outcomes of every state that has actions.

    Args:
        distributions: For each action, its moves with their probabilities.
        moves: The move of each column of `successors`.
        entry_rewards: For each state, the reward of entering it.
        stay_rewards: For each move, its reward if the agent remains in the same cell.
        terminates: For each state, whether entering it terminates the episode.
    """
    # Every state has the same sequence of moves, so the final arrays can be filled in place.
    columns = [moves.index(move) for distribution in distributions for move, _ in distribution]
    states = np.flatnonzero(has_actions)
    shape = len(states), len(columns)
    next_state, reward, terminated = (np.empty(shape, t) for t in (np.int32, np.float64, np.bool_))
    for first in range(0, len(states), STATES_PER_BLOCK):
        block = slice(first, first + STATES_PER_BLOCK)
        targets = successors[states[block]]
        rewards = np.where(targets == states[block, None], stay_rewards, entry_rewards[targets])
        next_state[block], reward[block] = targets[:, columns], rewards[:, columns]
        terminated[block] = terminates[targets][:, columns]
    for teleport in layout.teleports:
        reward[np.searchsorted(states, layout.state_indices[teleport.source])] = teleport.reward

    offsets = np.zeros(len(has_actions) * len(distributions) + 1, np.int64)
    pair_sizes = offsets[1:].reshape(len(has_actions), len(distributions))
    np.multiply(has_actions[:, None], len(distributions[0]), out=pair_sizes)
    np.cumsum(offsets, out=offsets)
    probability = np.tile([p for pairs in distributions for _, p in pairs], len(states))
    return Outcomes(offsets, next_state.ravel(), probability, reward.ravel(), terminated.ravel())


def _apply_restarts(outcomes: Outcomes, restarts: BoolArray, start_states: Int32Array) -> Outcomes:
    """Redirect each transition into a restart cell to `start_states`, with equal probabilities."""
    is_restart = restarts[outcomes.next_state]
    restart_count, start_count = int(np.count_nonzero(is_restart)), len(start_states)
    if start_count > 1:
        outcome_count = len(is_restart) + restart_count * start_count
        check_memory(2 * BYTES_PER_OUTCOME * outcome_count, f"restarting at {start_count:,} starts")
        repeats = np.where(is_restart, start_count, 1)
        outcomes = Outcomes(
            np.concatenate([[0], np.cumsum(repeats)])[outcomes.offsets],
            outcomes.next_state.repeat(repeats),
            (outcomes.probability / repeats).repeat(repeats),
            outcomes.reward.repeat(repeats),
            outcomes.terminated.repeat(repeats),
        )
        is_restart = is_restart.repeat(repeats)
    outcomes.next_state[is_restart] = np.tile(start_states, restart_count)
    return outcomes


def _describe_unreachable_goals(
    layout: GridLayout, successors: Int32Array, has_actions: BoolArray, is_start: BoolArray
) -> tuple[str, ...]:
    """Return a note about the goals that are unreachable from every start, if there are any."""
    unreached = set(layout.state_indices[layout.kinds == CellType.GOAL].tolist())
    # Indexing bytes and memoryviews from Python is faster than indexing arrays.
    width, targets = successors.shape[1], successors.ravel().data
    visited, is_expandable = bytearray(is_start.tobytes()), has_actions.tobytes()
    stack = np.flatnonzero(is_start).tolist()
    while stack and unreached:
        state = stack.pop()
        unreached.discard(state)
        if is_expandable[state]:
            for target in targets[state * width : (state + 1) * width]:
                if not visited[target]:
                    visited[target] = True
                    stack.append(target)
    if not unreached:
        return ()
    label = layout.format_state_label(min(unreached))
    others = f", nor can {len(unreached) - 1:,} more" if len(unreached) > 1 else ""
    return (f"The goal at {label} cannot be reached from the start{others}.",)
