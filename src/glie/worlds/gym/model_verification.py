"""Samples an environment, and tests whether the sample is consistent with a transition model."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import SupportsFloat

import numpy as np

from glie.utils.array_types import BoolArray
from glie.worlds.gym.codecs import SpaceCodec
from glie.worlds.gym.masks import read_mask
from glie.worlds.gym.wrappers import Env

SIGNIFICANCE_LEVEL = 1e-6
PRIOR_CONCENTRATIONS = (1.0, 10.0, 100.0)

type OutcomeKey = tuple[int, float, bool]


class ModelMismatchError(Exception):
    """An environment's `P` cannot be used as its model. The message is the reason."""


def make_outcome_key(next_state: int, reward: SupportsFloat, terminated: object) -> OutcomeKey:
    """Return a key whose reward is rounded, so that float32 and float64 rewards match."""
    return next_state, float(f"{float(reward):.5g}"), bool(terminated)


class TransitionCounts:
    """Counts from a seeded policy that takes the least-tried action, for fast coverage.

    Args:
        has_outcomes: (S, A), True for the pairs that `P` lists.
        use_action_masks: Whether `info["action_mask"]` restricts the actions.
    """

    def __init__(
        self,
        env: Env,
        states: SpaceCodec,
        actions: SpaceCodec,
        has_outcomes: BoolArray,
        use_action_masks: bool,
    ) -> None:
        self._env, self._states, self._actions = env, states, actions
        self._has_outcomes, self._use_action_masks = has_outcomes, use_action_masks
        self.start_counts: Counter[int] = Counter()
        self.outcome_counts: dict[tuple[int, int], Counter[OutcomeKey]] = defaultdict(Counter)
        self.action_masks: dict[int, BoolArray] = {}
        env.reset(seed=0)

    def sample_reset(self) -> int:
        """Reset the environment, and count and return the initial state."""
        observation, info = self._env.reset()
        state = self._states.encode(observation)
        self.start_counts[state] += 1
        self._record_mask(state, info)
        return state

    def sample_transitions(self, steps: int, time_limit: int) -> None:
        """Count `steps` transitions, in episodes of at most `time_limit` steps."""
        visits: Counter[int] = Counter()
        state, episode_step = self.sample_reset(), 0
        for _ in range(steps):
            legal_actions = np.flatnonzero(self.action_masks.get(state, self._has_outcomes[state]))
            action = int(legal_actions[visits[state] % len(legal_actions)])
            visits[state] += 1
            observation, reward, terminated, truncated, info = self._env.step(
                self._actions.decode(action)
            )
            if truncated and not terminated:
                raise ModelMismatchError("it truncates episodes without a TimeLimit wrapper")
            next_state = self._states.encode(observation)
            outcome = make_outcome_key(next_state, reward, terminated)
            self.outcome_counts[state, action][outcome] += 1
            if not terminated:
                self._record_mask(next_state, info)
            is_done = terminated or episode_step + 1 >= time_limit
            state, episode_step = (
                (self.sample_reset(), 0) if is_done else (next_state, episode_step + 1)
            )

    def _record_mask(self, state: int, info: Mapping[str, object]) -> None:
        legal = self._has_outcomes[state]
        if self._use_action_masks and info.get("action_mask") is not None:
            legal = read_mask(info["action_mask"], self._env.action_space, self._actions)
        if (self.action_masks.setdefault(state, legal) != legal).any():
            raise ModelMismatchError("its action masks depend on more than the state")


def is_consistent_with_model[K](
    samples: Iterable[tuple[Mapping[K, int], Mapping[K, float]]],
) -> bool:
    """Return whether the counts of each (counts, probabilities) sample fit its probabilities.

    The statistic is the Bayes factor of a Dirichlet prior centred on the probabilities, against the
    probabilities themselves. Under the null hypothesis it is a martingale, so by Ville's inequality
    it exceeds 1/p with probability at most p, under any sampling policy. It is tested per sample,
    which detects one large discrepancy, and jointly, which detects many small ones.
    """
    samples = list(samples)
    if any(key not in probabilities for counts, probabilities in samples for key in counts):
        return False
    threshold = math.log(len(PRIOR_CONCENTRATIONS) * (len(samples) + 1) / SIGNIFICANCE_LEVEL)
    for concentration in PRIOR_CONCENTRATIONS:
        log_factors = [_compute_log_bayes_factor(*sample, concentration) for sample in samples]
        if max([sum(log_factors), *log_factors]) > threshold:
            return False
    return True


def _compute_log_bayes_factor[K](
    counts: Mapping[K, int], probabilities: Mapping[K, float], concentration: float
) -> float:
    total = math.lgamma(concentration) - math.lgamma(concentration + sum(counts.values()))
    for key, n in counts.items():
        p = probabilities[key]
        total += (
            math.lgamma(concentration * p + n) - math.lgamma(concentration * p) - n * math.log(p)
        )
    return total
