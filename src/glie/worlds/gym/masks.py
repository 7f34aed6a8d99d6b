"""Converts `info["action_mask"]` to one flag per action."""

import reprlib
from collections.abc import Mapping
from functools import reduce
from itertools import starmap
from typing import Any

import numpy as np
from gymnasium import spaces

from glie.utils.array_types import BoolArray
from glie.utils.errors import GlieError
from glie.worlds.gym.codecs import SpaceCodec, TupleCodec


def read_mask(mask: object, space: object, actions: SpaceCodec) -> BoolArray:
    """Return one flag per action, given a flat mask or any mask that `space.sample` accepts."""
    try:
        legal = _expand_mask(mask, space, actions)
    except (TypeError, ValueError, LookupError):  # fmt: skip
        raise GlieError(
            f'info["action_mask"] is {reprlib.repr(mask)}, which does not fit action_space '
            f"{space}. Give one flag per action, or a mask that action_space.sample accepts."
        ) from None
    if len(legal) != actions.size:
        raise GlieError(
            f'info["action_mask"] has {len(legal)} entries, but there are {actions.size} actions. '
            "Give one for each."
        )
    return legal


def _expand_mask(mask: Any, space: object, actions: SpaceCodec) -> BoolArray:
    if mask is None:
        return np.ones(actions.size, np.bool_)
    if not isinstance(actions, TupleCodec):
        return np.array(mask, np.bool_).ravel()
    subspaces: list[object] = [None] * len(actions.subcodecs)
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        submasks, subspaces = [mask[key] for key in space.spaces], list(space.spaces.values())
    elif isinstance(space, spaces.MultiBinary) and np.shape(mask) == space.shape:
        submasks = [{0: (1, 0), 1: (0, 1), 2: (1, 1)}[entry] for entry in np.ravel(mask).tolist()]
    elif not _is_nested(mask):
        return np.array(mask, np.bool_).ravel()
    elif isinstance(space, spaces.Tuple):
        submasks, subspaces = list(mask), list(space.spaces)
    else:
        submasks = _flatten_submasks(mask)
    components = zip(submasks, subspaces, actions.subcodecs, strict=True)
    factors = list(starmap(_expand_mask, components))
    for factor, subcodec in zip(factors, actions.subcodecs, strict=True):
        if len(factor) != subcodec.size:
            raise ValueError(mask)
        factor[0] |= not factor.any()  # `sample` gives an all-zero component its first value
    return np.ravel(reduce(np.logical_and.outer, factors))


def _is_nested(mask: object) -> bool:
    return isinstance(mask, tuple) and bool(mask) and not np.isscalar(mask[0])


def _flatten_submasks(mask: Any) -> list[object]:
    if not _is_nested(mask):
        return [mask]
    return [submask for component in mask for submask in _flatten_submasks(component)]
