"""Converts a grid world to an editable `GridConfig`, and lists the built-in presets."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from glie.lab.config import MAX_REWARD, GridConfig, check_grid_size
from glie.utils.errors import GlieError
from glie.worlds.base import World
from glie.worlds.grid.layout import CellType, GridLayout
from glie.worlds.mdp.model import MDP
from glie.worlds.registry import make_builtin_world

PRESET_NAMES = ("gridworld", "cliff", "windy", "dyna-maze", "four-by-three", "corner-grid", "maze")
_DEFAULT_SYMBOLS = np.array([*".#SGX"])  # indexed by CellType


@cache
def get_presets() -> dict[str, GridConfig]:
    return {name: to_grid_config(make_builtin_world(name)) for name in PRESET_NAMES}


def to_grid_config(world: World) -> GridConfig:
    """Infer the configuration of `world` from its outcomes, and verify it by rebuilding."""
    model = world.model
    if model is not None and model.layout is not None and not model.layout.teleports:
        check_grid_size(*model.layout.shape)
        for candidate in _iter_candidate_configs(model, model.layout):
            columns = zip(candidate.build_world().outcomes, model.outcomes, strict=True)
            if all(
                np.array_equal(np.asarray(actual), np.asarray(expected))
                for actual, expected in columns
            ):
                return candidate
    raise GlieError(
        f"the lab cannot show {world.name}. It takes grids with the four plain moves, and with "
        "no teleports, gusts, sideways wind or bump_reward. `glie train` takes any world."
    )


def _iter_candidate_configs(model: MDP, layout: GridLayout) -> Iterator[GridConfig]:
    """Yield each step reward and slip that the outcomes allow, since a layout stores neither."""
    outcomes, is_state = model.outcomes, layout.state_indices >= 0
    has_reward = np.isin(layout.symbols, list(layout.rewards))
    is_default = ~has_reward & (layout.kinds <= CellType.START)
    shared_options = {
        "name": model.name,
        "map": list(
            map(
                "".join,
                np.where(is_default, _DEFAULT_SYMBOLS[layout.kinds], layout.symbols).tolist(),
            )
        ),
        "wind": None if layout.wind is None else (-layout.wind[0, :, 0]).tolist(),
        "start_anywhere": not np.array_equal(
            model.start > 0, layout.kinds[is_state] == CellType.START
        ),
        "gamma": model.gamma,
        "max_steps": model.time_limit,
    }
    step_rewards = np.unique(outcomes.reward[~has_reward[is_state][outcomes.next_state]])
    slips = (2 * np.unique(outcomes.probability)).clip(0, 1)
    for step_reward in step_rewards.tolist() or [0.0]:
        rewards = dict.fromkeys(layout.symbols[~is_default].tolist(), step_reward) | {
            **layout.rewards
        }
        legend = _build_legend(model, layout, rewards, step_reward)
        for slip in [0.0, *slips.tolist()]:
            yield GridConfig.from_payload(
                shared_options | {"step_reward": step_reward, "slip": slip, "legend": legend}
            )


def _build_legend(
    model: MDP, layout: GridLayout, rewards: dict[str, float], step_reward: float
) -> dict[str, dict[str, object]]:
    """Return the world's symbols, plus a goal, a hazard and a cliff for the editor's brushes."""
    # If a hazard cost only as much as a few steps, entering it would be optimal.
    reward_scale = min(max(map(abs, [100 * step_reward, *rewards.values()])), MAX_REWARD) or 1.0
    legend: dict[str, dict[str, object]] = {
        "G": {"kind": "goal", "reward": reward_scale, "ends": True},
        "X": {"kind": "hazard", "reward": -reward_scale, "ends": True},
        "C": {"kind": "hazard", "reward": -reward_scale, "restart": True},
    }
    is_reachable = np.bincount(model.outcomes.next_state, minlength=model.n_states) > 0
    for symbol, reward in rewards.items():
        cells = layout.symbols == symbol
        states, cell_type = layout.state_indices[cells], CellType(layout.kinds[cells][0])
        is_terminal = bool(model.terminal[states].all())
        restart = is_terminal and cell_type == CellType.HAZARD and not is_reachable[states].any()
        flags = {"ends": is_terminal and not restart, "restart": restart}
        legend[symbol] = {"kind": cell_type.name.lower(), "reward": reward, **flags}
    return legend
