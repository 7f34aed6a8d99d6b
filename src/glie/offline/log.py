"""Logged transitions, as columns of indices in episode order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glie.utils.array_types import BoolArray, FloatArray, Int32Array, IntArray
from glie.utils.errors import GlieError
from glie.utils.formatting import format_count
from glie.utils.labels import Labels

UNKNOWN_STATE = -1
"""The next state of a truncated step whose successor was not logged."""

_MIN_SEGMENT_COUNT = 20
_MIN_PREFIX_LENGTH = 20  # a shorter prefix may match by coincidence
MAX_ABSOLUTE_REWARD = 1e50  # confidence intervals use fourth powers of returns


class TransitionColumns(NamedTuple):
    """The columns that every log has."""

    state: Int32Array
    action: Int32Array
    reward: FloatArray
    next_state: Int32Array
    terminated: BoolArray
    truncated: BoolArray


TRANSITION_COLUMN_NAMES = TransitionColumns._fields


def to_read_only[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    """Return a contiguous read-only view, so that Numba compiles one signature for any source."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A data set of transitions, in episode order. `glie.read_log` and `glie.sample_log` make one.

    Each array has one entry per step, and may be read-only. `len(log)` is the number of steps. The
    last step of an episode, and no other, is terminated or truncated (or both). Within an episode,
    each step's next state is the state of the following step.

    Attributes:
        state: The index of each step's state in `state_labels`.
        action: The index of each step's action in `action_labels`.
        reward: The reward of each step.
        next_state: The index of each step's successor. If that was not logged, it is the step's own
            state after a termination, and −1 after a truncation; `complete` drops the latter.
        terminated: Whether the step reached a terminal state.
        truncated: Whether the episode was stopped after the step, as by a time limit.
        state_labels: The label of each state.
        action_labels: The label of each action.
        chance: The behaviour policy's probability of each logged action, or None.
        episodic: Whether the source marked its episodes. If not, an episode is only a sequence of
            consecutive transitions, and its first state need not be a start state.
        episode_labels: The id of each episode in the source, or None.
        name: The name that messages use.
        notes: The assumptions that were made in reading. Every result repeats them.
        unmarked: The mask of last steps for which the source does not say whether they terminated,
            or None. Their flags are inferred.
    """

    state: Int32Array
    action: Int32Array
    reward: FloatArray
    next_state: Int32Array
    terminated: BoolArray
    truncated: BoolArray
    state_labels: Labels
    action_labels: Labels
    chance: FloatArray | None = None
    episodic: bool = True
    episode_labels: Labels | None = None
    name: str = "log"
    notes: tuple[str, ...] = ()
    unmarked: BoolArray | None = None

    def __len__(self) -> int:
        return len(self.state)

    @property
    def n_states(self) -> int:
        """The number of state labels."""
        return len(self.state_labels)

    @property
    def n_actions(self) -> int:
        """The number of action labels."""
        return len(self.action_labels)

    @property
    def n_episodes(self) -> int:
        """The number of episodes."""
        return len(self.offsets) - 1

    @cached_property
    def offsets(self) -> IntArray:
        """(episodes + 1,) episode e has the steps `offsets[e]:offsets[e + 1]`."""
        return np.flatnonzero(np.concatenate([[True], self.terminated | self.truncated]))

    @cached_property
    def episode(self) -> Int32Array:
        """(steps,) the index of each step's episode."""
        return np.repeat(np.arange(self.n_episodes, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def start_counts(self) -> IntArray:
        """(states,) the number of episodes that start in each state."""
        return np.bincount(self.state[self.offsets[:-1]], minlength=self.n_states)

    @property
    def n_start_samples(self) -> int:
        """The sample size of the start distribution: episodes, or steps if not `episodic`."""
        return self.n_episodes if self.episodic else len(self)

    def compute_action_frequencies(self) -> FloatArray:
        """Return the (states, actions) relative frequencies; 0 in states without a step."""
        pairs = self.state.astype(np.int64) * self.n_actions + self.action
        n = np.bincount(pairs, minlength=self.n_states * self.n_actions).reshape(self.n_states, -1)
        return np.asarray(n / np.maximum(n.sum(axis=1, keepdims=True), 1))

    def to_columns(self) -> TransitionColumns:
        """Return the six columns from `state` to `truncated`, as read-only arrays."""
        return TransitionColumns(
            *(to_read_only(getattr(self, name)) for name in TRANSITION_COLUMN_NAMES)
        )

    def has_complete_steps(self, mask: BoolArray | bool = True) -> bool:
        """Return whether any step has a known next state.

        Args:
            mask: The steps to consider; by default all.
        """
        return bool(((self.next_state != UNKNOWN_STATE) & mask).any())

    def check_transitions(self) -> Log:
        """Return this log after checking that a model can be estimated from it.

        Raises:
            GlieError: If no step has a known next state, or a reward exceeds 1e50 in magnitude.
        """
        if not self.has_complete_steps():
            raise GlieError(
                f"{self.name} has no step with a known next state. Add a next_state column, or "
                "mark the steps that terminate their episodes."
            )
        if max(self.reward.max(), -self.reward.min()) > MAX_ABSOLUTE_REWARD:
            raise GlieError(
                f"{self.name} has a reward beyond ±{MAX_ABSOLUTE_REWARD:g}. Scale the rewards down."
            )
        return self

    def format_description(self) -> str:
        """Return the name and the counts of steps, episodes, states and actions, on one line."""
        episodes = f" in {format_count(self.n_episodes, 'episode')}" if self.episodic else ""
        sizes = format_count(self.n_states, "state"), format_count(self.n_actions, "action")
        return ", ".join([self.name, format_count(len(self), "step") + episodes, *sizes])

    def to_dict(self) -> dict[str, object]:
        """Return the name and the counts of steps, episodes, states and actions, as JSON data."""
        return {
            "log": self.name,
            "steps": len(self),
            "episodes": self.n_episodes if self.episodic else None,
            "n_states": self.n_states,
            "n_actions": self.n_actions,
        }

    def complete(self) -> Log:
        """Return this log without the truncated steps whose next state was not logged."""
        return self.select_steps(self.next_state != UNKNOWN_STATE)

    def select_steps(self, mask: BoolArray) -> Log:
        """Return a log of some steps. An episode is truncated wherever its next step is dropped.

        Args:
            mask: (steps,) True for each step to keep.
        """
        if mask.all():
            return self
        truncated = self.truncated.copy()
        truncated[:-1] |= ~mask[1:] & ~self.terminated[:-1]
        subset = replace(self._filter_rows(mask), truncated=truncated[mask])
        has_same_episodes = len(subset.episode_labels or ()) == subset.n_episodes
        return subset if has_same_episodes else replace(subset, episode_labels=None)

    def sample_split_mask(self, seed: int) -> BoolArray:
        """Return a random (steps,) mask of about half of the log.

        Episodes stay whole, except that one longer than a twentieth of the log is split.

        Args:
            seed: The seed of the random split.
        """
        boundaries, max_length = self.offsets, max(len(self) // _MIN_SEGMENT_COUNT, 1)
        sizes = np.diff(boundaries)
        if sizes.max() > max_length:
            split_points = np.arange(0, len(self), max_length)
            is_in_long_episode = (
                sizes[np.searchsorted(boundaries, split_points, side="right") - 1] > max_length
            )
            sizes = np.diff(np.union1d(boundaries, split_points[is_in_long_episode]))
        # Each half gets one of every two adjacent segments, so both span the same period.
        is_first_selected = np.random.default_rng(seed).integers(
            2, size=(len(sizes) + 1) // 2, dtype=np.bool_
        )
        return np.repeat(
            np.column_stack([is_first_selected, ~is_first_selected]).ravel()[: len(sizes)], sizes
        )

    def select_episodes(self, mask: BoolArray) -> Log:
        """Return a log of some episodes, with the same state and action labels.

        Args:
            mask: (episodes,) True for each episode to keep.
        """
        return self._filter_rows(np.repeat(mask, np.diff(self.offsets)))

    def relabel(self, state_labels: Labels, action_labels: Labels) -> Log:
        """Return the same steps, indexed by other labels.

        Args:
            state_labels: The new state labels, which must include all of this log's.
            action_labels: The new action labels, which must include all of this log's.

        Raises:
            GlieError: If a label of this log is missing.
        """
        states = [state_labels.find(label, "state") for label in self.state_labels]
        actions = [action_labels.find(label, "action") for label in self.action_labels]
        new_state = np.array([*states, UNKNOWN_STATE], np.int32)  # index −1 maps to itself
        return replace(
            self,
            state=new_state[self.state],
            action=np.array(actions, np.int32)[self.action],
            next_state=new_state[self.next_state],
            state_labels=state_labels,
            action_labels=action_labels,
        )

    def with_action_labels(self, labels: Labels) -> Log:
        """Return this log with more actions. Existing actions keep their indices.

        Args:
            labels: The actions to append, unless the log has them already.
        """
        return replace(self, action_labels=_merge_labels(self.action_labels, labels))

    def has_common_prefix(self, other: Log) -> bool:
        """Return whether one log appears to be a prefix of the other, of at least 20 steps.

        Args:
            other: The log to compare with. All rewards and terminations are compared, and the
                states and actions of 100 steps.
        """
        n = min(len(self), len(other))
        pairs = (self.reward, other.reward), (self.terminated, other.terminated)
        if n < _MIN_PREFIX_LENGTH or not all(np.array_equal(a[:n], b[:n]) for a, b in pairs):
            return False
        # Compare labels, because the two logs may index them differently.
        return all(
            self.state_labels[self.state[i]] == other.state_labels[other.state[i]]
            and self.action_labels[self.action[i]] == other.action_labels[other.action[i]]
            for i in np.linspace(0, n - 1, 100, dtype=int)
        )

    def concatenate(self, later: Log) -> Log:
        """Return this log followed by another. Existing labels keep their indices.

        Args:
            later: The batch to append. Action probabilities are kept only if both logs have them.
        """
        later = later.relabel(
            _merge_labels(self.state_labels, later.state_labels),
            _merge_labels(self.action_labels, later.action_labels),
        )
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(later, name)])
            for name in TRANSITION_COLUMN_NAMES
        }
        messages = [*self.notes, *later.notes]
        if self.has_common_prefix(later):
            messages.append(
                f"{later.name} repeats the first steps of {self.name}. Both were counted."
            )
        if self.chance is not None and later.chance is not None:
            columns["chance"] = np.concatenate([self.chance, later.chance])
        elif self.chance is not None or later.chance is not None:
            messages.append("Only some batches have action probabilities, so none are used.")
        if self.unmarked is not None or later.unmarked is not None:
            columns["unmarked"] = np.concatenate(
                [
                    np.zeros(len(log), np.bool_) if log.unmarked is None else log.unmarked
                    for log in (self, later)
                ]
            )
        return Log(
            **columns,
            state_labels=later.state_labels,
            action_labels=later.action_labels,
            episodic=self.episodic and later.episodic,
            name=f"{self.name} + {later.name}",
            notes=tuple(dict.fromkeys(messages)),
        )

    def _filter_rows(self, mask: BoolArray) -> Log:
        columns: dict[str, Any] = {
            name: column[mask]
            for name in (*TRANSITION_COLUMN_NAMES, "chance", "unmarked")
            if (column := getattr(self, name)) is not None
        }
        if (episode_ids := self.episode_labels) is not None:
            kept_episodes = np.flatnonzero(mask[self.offsets[:-1]])
            columns["episode_labels"] = Labels(
                len(kept_episodes), lambda e: episode_ids[int(kept_episodes[e])]
            )
        return replace(self, **columns)

    def __getstate__(self) -> dict[str, object]:
        """Materialize lazily generated labels, which cannot be pickled."""
        return {
            name: Labels.from_iterable(list(value)) if isinstance(value, Labels) else value
            for name, value in vars(self).items()
        }

    def __repr__(self) -> str:
        return f"<Log {self.format_description()}>"


def _merge_labels(first: Labels, second: Labels) -> Labels:
    return Labels.from_iterable(dict.fromkeys([*first, *second]))
