"""Classifies the wrappers of a Gymnasium environment."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

type Env = gymnasium.Env[Any, Any]

_REDUNDANT_WRAPPERS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_PASSIVE_WRAPPERS = (
    *_REDUNDANT_WRAPPERS,
    wrappers.Autoreset,
    wrappers.HumanRendering,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
)


def iter_wrapper_chain(env: Env) -> Iterator[Env]:
    """Yield the wrappers from the outermost inwards, and then the unwrapped environment."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def is_monkey_patched(layer: Env) -> bool:
    """Return whether `step` or `reset` is overridden on the instance."""
    return "step" in vars(layer) or "reset" in vars(layer)


def strip_passive_wrappers(env: Env) -> Env:
    """Return `env` without the outer wrappers that validate or limit time, as glie itself does."""
    return next(
        layer
        for layer in iter_wrapper_chain(env)
        if type(layer) not in _REDUNDANT_WRAPPERS or is_monkey_patched(layer)
    )


def is_passive_wrapper(layer: Env) -> bool:
    """Return whether `layer` only validates, counts or records."""
    return type(layer) in _PASSIVE_WRAPPERS and not is_monkey_patched(layer)


def find_modifying_wrapper(env: Env) -> str | None:
    """Name the outermost wrapper that may change observations, actions or rewards, if any."""
    *layers, _ = iter_wrapper_chain(env)
    return next((type(layer).__name__ for layer in layers if not is_passive_wrapper(layer)), None)


def has_action_transform(env: Env) -> bool:
    """Return whether a wrapper may change an action before the environment receives it."""
    return any(
        isinstance(layer, gymnasium.ActionWrapper) for layer in iter_wrapper_chain(env)
    ) or env.action_space != getattr(env.unwrapped, "action_space", None)


def get_time_limit(env: Env) -> int | None:
    """Return the smallest limit of the `TimeLimit` wrappers, or None if there is none."""
    limiters = (layer for layer in iter_wrapper_chain(env) if isinstance(layer, wrappers.TimeLimit))
    return min((limiter._max_episode_steps for limiter in limiters), default=None)
