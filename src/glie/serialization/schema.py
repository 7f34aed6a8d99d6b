"""The mapping between the fields of training state and the array keys of format version 1.

File keys never change. To rename a field, add it here beside the key that it had; a field that is
not listed, such as one in a user's rule, is stored under its own name.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from glie.rules.base import Rule
from glie.rules.double_q import DoubleQLearning
from glie.rules.eligibility_traces import EligibilityTraceRule
from glie.rules.importance_sampling import ImportanceSamplingRule
from glie.rules.model_based.dyna import DynaQPlus
from glie.rules.model_based.empirical_model import ModelBasedRule
from glie.rules.model_based.prioritised_sweeping import PrioritisedSweeping
from glie.rules.monte_carlo import MonteCarlo
from glie.rules.n_step import NStepRule
from glie.serialization.archive import Archive, ShapeSpec
from glie.utils.array_types import NamedArrays

# Each table maps a field to its file key. A state name is "<prefix>[<player>].<field>".
PREFIX_KEYS = {
    "step_budget": "goal_steps",
    "episode_budget": "goal_episodes",
    "world_state": "walk",
    "policy_record": "record",
    "callback": "kept",
}
CALLBACK_KEY_PREFIX = PREFIX_KEYS["callback"] + "."
WORLD_STATE_KEYS = {
    "episode_return": "earned",
    "truncation_count": "cuts",
    "auxiliary_rng": "stream",
    "state_words": "words",
    "active_call": "calling",
    "previous_rng": "stream_before",
    "previous_state_words": "words_before",
    "stable_periods": "span",
    "stop_after_periods": "patience",
    "last_change_period": "changed_at",
    "stopped": "halted",
}
LEARNER_KEYS: dict[type[Rule], dict[str, str]] = {
    Rule: {
        "pending_action": "pending",
        "pending_probability": "pending_chance",
        "taken_action": "taken",
        "action_probabilities": "chances",
        "state_status": "entered",
    },
    DoubleQLearning: {"q_tables": "halves", "update_counts": "updates"},
    MonteCarlo: {"trajectory": "notes", "n_trajectory": "n_notes", "is_visited": "seen"},
    ImportanceSamplingRule: {"trajectory": "notes", "n_trajectory": "n_notes"},
    NStepRule: {"step_buffer": "recent"},
    EligibilityTraceRule: {"active_traces": "notes", "n_active_traces": "n_notes"},
    ModelBasedRule: {
        "model_transitions": "notes",
        "n_model_transitions": "n_notes",
        "first_in_pair": "outcomes_of",
        "first_predecessor": "outcomes_into",
    },
    DynaQPlus: {"last_visit_step": "last_tried"},
    PrioritisedSweeping: {"heap_index": "queue_place"},
}
COLUMN_KEYS = {
    "trajectory": {
        "is_counted": "counts",
        "behaviour_probability": "b",
        "target_probability": "pi",
    },
    "step_buffer": {"visit_count": "visit"},
    "model_transitions": {
        "probability": "chance",
        "next_in_pair": "sibling",
        "next_predecessor": "cousin",
    },
}
"""The columns of the built-in rules' structured arrays."""


def _collect_learner_keys(rule: Rule) -> dict[str, str]:
    """Return the file keys of the fields that `rule` inherits from built-in classes."""
    # If two base classes use the same key, the last gets it, and the other field keeps its name.
    fields_by_key = {
        key: field
        for rule_class, keys in LEARNER_KEYS.items()
        if isinstance(rule, rule_class)
        for field, key in keys.items()
    }
    return {field: key for key, field in fields_by_key.items()}


class StateSchema:
    """Translates the state of learners with these `rules`, one per player."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._learner_keys = [_collect_learner_keys(rule) for rule in rules]

    def get_file_key(self, name: str) -> str:
        """Return the key under which the state array `name` is stored."""
        section, dot, field = name.partition(".")
        prefix = section.rstrip("0123456789")
        keys = self._get_field_keys(section)
        # A subclass may name its own field like a file key. Swapping the two keeps keys distinct.
        keys = {key: field for field, key in keys.items()} | keys
        return (
            PREFIX_KEYS.get(prefix, prefix) + section[len(prefix) :] + dot + keys.get(field, field)
        )

    def to_file_arrays(self, state: Mapping[str, NDArray[np.generic]]) -> NamedArrays:
        """Return views of `state` with the file's keys and column names."""
        return {
            self.get_file_key(name): array.view(self._get_file_dtype(name, array.dtype))
            for name, array in state.items()
        }

    def read_array(
        self, archive: Archive, name: str, dtype: DTypeLike, shape: ShapeSpec
    ) -> NDArray[Any]:
        """Read the state array `name`, which must have `dtype` and `shape`."""
        file_dtype = self._get_file_dtype(name, np.dtype(dtype))
        return archive.read_array(self.get_file_key(name), file_dtype, shape).view(dtype)

    def _get_field_keys(self, section: str) -> dict[str, str]:
        if section.startswith("learner"):
            return self._learner_keys[int(section.removeprefix("learner") or 0)]
        return WORLD_STATE_KEYS if section == "world_state" else {}

    def _get_file_dtype(self, name: str, dtype: np.dtype) -> np.dtype:
        section, _, field = name.partition(".")
        if not (dtype.fields and field in self._get_field_keys(section)):
            return dtype
        keys = COLUMN_KEYS.get(field, {})
        return np.dtype(
            {
                "names": [keys.get(column, column) for column in dtype.fields],
                "formats": [layout[0] for layout in dtype.fields.values()],
                "offsets": [layout[1] for layout in dtype.fields.values()],
                "itemsize": dtype.itemsize,
            }
        )
