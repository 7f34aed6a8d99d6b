"""A mask allows exactly the actions that `space.sample(mask=)` returns."""

import numpy as np
import pytest
from gymnasium import spaces

from glie import GlieError
from glie.worlds.gym.masks import read_mask
from glie.worlds.gym.spaces import build_action_codec

DICT_SPACE = spaces.Dict({"b": spaces.Discrete(3, start=4), "a": spaces.MultiBinary(2)}, seed=0)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.Discrete(3, start=-1), np.int8([1, 0, 1])),
        (spaces.MultiBinary(1), np.int8([1])),
        (spaces.MultiBinary(3), np.int8([2, 0, 1])),
        (spaces.MultiBinary([2, 2]), np.int8([[2, 1], [0, 2]])),
        (spaces.MultiDiscrete([2, 3], start=[5, 1]), (np.int8([0, 0]), np.int8([0, 1, 1]))),
        (spaces.MultiDiscrete([[2, 2], [2, 2]]), ((np.int8([0, 1]), np.int8([1, 1])),) * 2),
        (DICT_SPACE, {"b": np.int8([0, 1, 1]), "a": np.int8([2, 1])}),
        (DICT_SPACE, {"a": None, "b": np.int8([1, 0, 0])}),
        (
            spaces.Tuple([spaces.Box(0, 1, (1,), np.int64), DICT_SPACE]),
            (None, {"a": np.int8([0, 1]), "b": None}),
        ),
    ],
)
def test_mask_agrees_with_sample(space, mask):
    space.seed(0)
    actions = build_action_codec(space, None)
    expected = {actions.encode(space.sample(mask=mask)) for _ in range(200)}
    assert set(np.flatnonzero(read_mask(mask, space, actions))) == expected


@pytest.mark.parametrize(
    "mask", [{"a": None}, {"a": np.int8([3, 0]), "b": None}, {"a": None, "b": np.int8([1, 1])}]
)
def test_malformed_mask_raises(mask):
    with pytest.raises(GlieError, match="does not fit action_space"):
        read_mask(mask, DICT_SPACE, build_action_codec(DICT_SPACE, None))
