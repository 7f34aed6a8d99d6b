"""Metadata of Gymnasium's built-in environments that their spaces do not provide."""

from typing import Any

import numpy as np

from glie.worlds.grid.layout import DIRECTIONS, CellType, GridLayout
from glie.worlds.gym.wrappers import Env, has_action_transform

ACTION_NAMES = {
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "TaxiEnv": ("south", "north", "east", "west", "pickup", "dropoff"),
    "BlackjackEnv": ("stick", "hit"),
    "CartPoleEnv": ("left", "right"),
    "MountainCarEnv": ("left", "coast", "right"),
}
_CELL_TYPES = {"S": CellType.START, "G": CellType.GOAL, "H": CellType.HAZARD, "C": CellType.HAZARD}


def get_builtin_env_name(env: Env) -> str | None:
    """Return the class name of a built-in environment, or None for any other, even a subclass."""
    cls = type(env.unwrapped)
    return cls.__name__ if cls.__module__.startswith("gymnasium.envs.") else None


def get_action_names(env: Env) -> tuple[str, ...] | None:
    """Return the action names of a built-in environment, unless a wrapper transforms actions."""
    return None if has_action_transform(env) else ACTION_NAMES.get(get_builtin_env_name(env) or "")


def get_grid_layout(env: Env) -> GridLayout | None:
    """Return the map of FrozenLake or CliffWalking, or None for any other environment."""
    base_env: Any = env.unwrapped
    if (name := get_builtin_env_name(env)) == "FrozenLakeEnv":
        symbols = base_env.desc.astype("U1")
    elif name == "CliffWalkingEnv":
        symbols = np.where(base_env._cliff, "C", ".")
        symbols.flat[base_env.start_state_index], symbols[-1, -1] = "S", "G"
    else:
        return None
    cell_types = np.full(symbols.shape, CellType.FLOOR, np.int8)
    for symbol, cell_type in _CELL_TYPES.items():
        cell_types[symbols == symbol] = cell_type
    return GridLayout(
        symbols, cell_types, tuple(DIRECTIONS[action] for action in ACTION_NAMES[name])
    )


def get_observation_bounds(env: Env) -> list[tuple[float, float] | None] | None:
    """Return CartPole's termination thresholds, which are half of its declared bounds.

    Bins over the declared bounds would mostly cover terminal states. Others have no overrides.
    """
    base_env: Any = env.unwrapped
    if (
        get_builtin_env_name(env) != "CartPoleEnv"
        or env.observation_space is not base_env.observation_space
    ):
        return None
    x, angle = base_env.x_threshold, base_env.theta_threshold_radians
    return [(-x, x), None, (-angle, angle), None]
