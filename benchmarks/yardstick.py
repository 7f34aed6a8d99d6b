"""Builds and times yardstick.c: Q-learning as a careful C programmer would write it."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from timing import time_call


@cache
def _load_q_learning():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        source, library = Path(__file__).with_suffix(".c"), Path(directory, "yardstick.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library)).q_learning


def pad_outcomes(world):
    """Return the peers' (pairs, width) cumulative probability, next state, reward and flag.

    They know no masks, so an illegal action does what the state's first legal one does.
    """
    offsets, next_state, probability, reward, terminated = world.outcomes
    pair_indices = np.arange(world.legal.size).reshape(world.legal.shape)
    pair = np.where(
        world.legal, pair_indices, pair_indices[:, :1] + world.legal.argmax(axis=1)[:, None]
    ).ravel()
    first, count = offsets[pair], np.diff(offsets)[pair]
    slot = np.arange(count.max())
    is_real = slot < count[:, None]
    outcome_indices = np.clip(first[:, None] + np.minimum(slot, count[:, None] - 1), 0, None)
    cumulative = np.where(
        slot < count[:, None] - 1, (probability[outcome_indices] * is_real).cumsum(axis=1), 1.0
    )
    return (
        cumulative,
        next_state[outcome_indices],
        reward[outcome_indices],
        terminated[outcome_indices],
    )


def make_timer(world, steps):
    """A function that measures its steps a second, with α = 0.1, ε = 0.1 and γ = 0.99."""
    cumulative, next_state, reward, terminated = pad_outcomes(world)
    threshold = (np.minimum(cumulative, 1) * (2**32 - 1)).astype(np.uint32)
    starts = np.flatnonzero(world.start).astype(np.int32)
    arrays = [_get_address(a) for a in (threshold, next_state, reward, terminated, starts)]
    model = (
        world.n_actions,
        cumulative.shape[1],
        *arrays,
        len(starts),
        ctypes.c_long(world.time_limit),
    )

    def measure_speed():
        q = _get_address(np.zeros(world.legal.shape))
        return steps / time_call(_load_q_learning(), *model, q, ctypes.c_long(steps)).wall

    return measure_speed


def _get_address(array):
    return array.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive
