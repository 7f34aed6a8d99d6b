"""Samples an MDP from Python. Training does not use this: it steps the model in compiled code."""

from typing import Any

import numpy as np

from glie.utils.array_types import BoolArray, FloatArray
from glie.worlds.mdp.absorbing import OutcomeArrays


class MDPStepper:
    """A `Stepper` over the arrays of an MDP. `legal` is None if the MDP has no action masks."""

    def __init__(self, outcomes: OutcomeArrays, start: FloatArray, legal: BoolArray | None) -> None:
        self._outcomes, self._legal = outcomes, legal
        self._n_actions = (len(outcomes[0]) - 1) // len(start)
        self._start_states = np.flatnonzero(start)
        self._start_cdf = start[self._start_states].cumsum()
        self._state = 0
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def reset(self) -> tuple[int, BoolArray | None]:
        self._state = int(self._start_states[self._sample_index(self._start_cdf)])
        return self._state, self._get_action_mask()

    def step(self, action: int) -> tuple[int, float, bool, bool, BoolArray | None]:
        offsets, next_state, probability, reward, terminated = self._outcomes
        pair = self._state * self._n_actions + action
        first, end = offsets[pair : pair + 2]
        i = first + self._sample_index(probability[first:end].cumsum())
        self._state = int(next_state[i])
        return self._state, float(reward[i]), bool(terminated[i]), False, self._get_action_mask()

    def get_random_state(self) -> object:
        return self._rng.bit_generator.state

    def set_random_state(self, state: Any) -> None:
        self._rng.bit_generator.state = state

    def _sample_index(self, cdf: FloatArray) -> int:
        return int(cdf[:-1].searchsorted(self._rng.random(), side="right"))

    def _get_action_mask(self) -> BoolArray | None:
        return None if self._legal is None else self._legal[self._state]
