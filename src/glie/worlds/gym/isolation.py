"""Finds the state of an environment that `reset(seed=)` does not control."""

import copy
import io
import pickle
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import NamedTuple

import gymnasium
import numpy as np

from glie.worlds.gym.codecs import SpaceCodec
from glie.worlds.gym.env_metadata import get_builtin_env_name
from glie.worlds.gym.masks import read_mask
from glie.worlds.gym.wrappers import (
    Env,
    find_modifying_wrapper,
    is_monkey_patched,
    is_passive_wrapper,
    iter_wrapper_chain,
)
from glie.worlds.randomness import (
    find_generators,
    get_global_generators,
    preserve_global_random_state,
    seed_global_generators,
    serialize_state,
)

TRIAL_STEPS = 100


class HiddenState(NamedTuple):
    """What an episode depends on besides the environment's own generator and the actions.

    Attributes:
        stateful: Whether it depends on earlier episodes, as under `NormalizeReward`, or cannot be
            replayed. Each seed then needs a copy of the environment.
        uses_global_generators: Whether it may draw from `random` or `np.random`.
    """

    stateful: bool = False
    uses_global_generators: bool = False


def copy_if_possible(env: Env) -> Env:
    """Return a deep copy, or `env` itself if it holds a resource such as a lock or a socket."""
    try:
        return copy.deepcopy(env)
    except Exception:  # an attribute that cannot be copied may raise any exception
        return env


def detect_hidden_state(
    env: Env, actions: SpaceCodec, compute_key: Callable[[object], Hashable]
) -> HiddenState:
    """Inspect the code of `env`, and run the same seeded trial twice on a copy."""
    if (
        get_builtin_env_name(env)
        and not find_modifying_wrapper(env)
        and not is_monkey_patched(env.unwrapped)
    ):
        return HiddenState()
    global_generators = get_global_generators()
    uses_global = any(generator in global_generators for generator in find_generators([env]))
    if (trial_env := copy_if_possible(env)) is env:
        return HiddenState(False, uses_global)
    trial_env = _remove_passive_wrappers(trial_env)
    with preserve_global_random_state():
        seed_global_generators(0)
        seeded_states = list(map(serialize_state, global_generators))
        try:
            first_trace = _run_trial(trial_env, actions, compute_key)
            uses_global |= list(map(serialize_state, global_generators)) != seeded_states
            seed_global_generators(0)
            stateful = _run_trial(trial_env, actions, compute_key) != first_trace
        except Exception:  # training reports an error of the environment in full
            stateful = True
    return HiddenState(stateful, uses_global)


def _remove_passive_wrappers(env: Env) -> Env:
    """Unlink, in place, the wrappers that count or record, and turn rendering off."""
    *wrappers, inner = iter_wrapper_chain(env)
    vars(inner)["render_mode"] = None
    for wrapper in reversed(wrappers):
        if isinstance(wrapper, gymnasium.Wrapper) and not is_passive_wrapper(wrapper):
            wrapper.env, inner = inner, wrapper
    return inner


def _run_trial(
    env: Env, actions: SpaceCodec, compute_key: Callable[[object], Hashable]
) -> list[object]:
    """Return the transitions of a seeded random policy, and the attributes after them."""
    rng = np.random.default_rng(0)
    trace: list[object] = []
    info = env.reset(seed=0)[1]
    for _ in range(TRIAL_STEPS):
        legal = read_mask(info.get("action_mask"), env.action_space, actions)
        action = actions.decode(int(rng.choice(np.flatnonzero(legal))))
        observation, reward, terminated, truncated, info = env.step(action)
        trace.append((compute_key(observation), float(reward), bool(terminated)))
        if terminated or truncated:
            info = env.reset()[1]
    stream = io.BytesIO()
    _AttributePickler(stream).dump([vars(layer) for layer in iter_wrapper_chain(env)])
    return [*trace, stream.getvalue()]


class _AttributePickler(pickle.Pickler):
    """Serializes for comparison only, so code is represented by its identity."""

    def persistent_id(self, value: object) -> int | None:
        return id(value) if isinstance(value, FunctionType | type) else None
