"""The empirical model that the planning rules learn.

It stores every observed outcome of a state-action pair, with its relative frequency and mean
reward, so planning is correct in stochastic worlds too. Outcomes are rows of `model_transitions`.
Each row is in two linked lists: its pair's, from `first_in_pair`, and, unless it terminates, its
next state's, from `first_predecessor`.
"""

from typing import Any

import numpy as np

from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import assume_nonnegative
from glie.kernels.learner import NO_INDEX, Learner, Step
from glie.kernels.random import random_chance
from glie.kernels.struct_array import Table
from glie.kernels.structs import append_row
from glie.rules.base import Memory, Rule, Task
from glie.rules.td import compute_tabular_q_learning_target
from glie.utils.state_validation import StateValidator
from glie.utils.validation import check_integer

MODEL_TRANSITION_DTYPE = np.dtype(
    [
        ("probability", np.float64),
        ("reward", np.float64),
        ("state", np.uint32),
        ("action", np.uint32),
        ("next_state", np.uint32),
        ("next_in_pair", np.int32),  # the next row with the same state and action
        ("next_predecessor", np.int32),  # the next row with the same next state
        ("terminated", np.bool_),
    ],
    align=True,
)


@kernel
def update_model(learner: Learner, step: Step) -> None:
    """Update the outcome probabilities and the mean reward of the step's pair."""
    weight = 1 / min(learner.visits[step.state, step.action], learner.span)
    i, match = learner.first_in_pair[step.state, step.action], NO_INDEX
    while i != NO_INDEX:
        row = learner.model_transitions[i]
        row.probability *= 1 - weight
        if row.next_state == step.next_state and row.terminated == step.terminated:
            match = i
        i = row.next_in_pair
    row = _append_outcome(learner, step) if match == NO_INDEX else learner.model_transitions[match]
    row.probability += weight
    row.reward += weight / row.probability * (step.reward - row.reward)


@kernel
def _append_outcome(learner: Learner, step: Step) -> Any:
    """Return a new row with probability 0, inserted at the head of its linked lists."""
    i, row = learner.n_model_transitions, append_row(learner, "model_transitions")
    row.state, row.action, row.next_state = step.state, step.action, step.next_state
    row.probability, row.reward, row.terminated = 0.0, 0.0, step.terminated
    row.next_in_pair = learner.first_in_pair[step.state, step.action]
    learner.first_in_pair[step.state, step.action] = i
    row.next_predecessor = NO_INDEX
    if not step.terminated:
        row.next_predecessor = learner.first_predecessor[step.next_state]
        learner.first_predecessor[step.next_state] = i
    return row


@kernel
def make_simulated_step(
    state: int, action: int, reward: float, next_state: int, terminated: bool
) -> Step:
    """Return a transition from the model as a `Step`."""
    s, a = assume_nonnegative(state), assume_nonnegative(action)
    return Step(s, a, reward, assume_nonnegative(next_state), a, terminated, False, 1.0)


@kernel
def sample_outcome(learner: Learner, state: int, action: int) -> Any:
    """Sample a row of a visited pair by its probability. A single outcome consumes no draw."""
    row = learner.model_transitions[learner.first_in_pair[state, action]]
    if row.next_in_pair != NO_INDEX:
        remainder = random_chance(learner) - row.probability
        while remainder >= 0 and row.next_in_pair != NO_INDEX:
            row = learner.model_transitions[row.next_in_pair]
            remainder -= row.probability
    return row


class EmpiricalModelRule(Rule):
    """The base class of the rules that learn an empirical model."""

    model_span: int | None = None

    off_policy = True

    def check(self) -> None:
        if self.model_span is not None:
            self._set_field("model_span", check_integer("model_span", self.model_span))

    def parameters(self, task: Task) -> dict[str, object]:
        parameters = {**super().parameters(task), "span": self.model_span or 2**62}
        parameters.pop("model_span", None)  # so that the struct type does not depend on it
        return parameters

    def memory(self, task: Task) -> Memory:
        return {
            "model_transitions": Table((64,), MODEL_TRANSITION_DTYPE, grows=True),
            "first_in_pair": Table(task.initial_q.shape, np.int32, NO_INDEX),
            "first_predecessor": Table((task.n_states,), np.int32, NO_INDEX),
        }

    def audit(self, saved: StateValidator) -> None:
        super().audit(saved)
        saved.within("first_in_pair", NO_INDEX, saved["n_model_transitions"][:, None, None])
        saved.within("first_predecessor", NO_INDEX, saved["n_model_transitions"][:, None])
        # Each link points to an earlier row, so no list has a cycle.
        for link in "model_transitions.next_in_pair", "model_transitions.next_predecessor":
            saved.within(link, NO_INDEX, saved.get_row_indices("model_transitions"))


class ModelBasedRule(EmpiricalModelRule):
    """The base class of the rules with a fixed number of planning updates a step. See `DynaQ`."""

    planning_steps: int = 10

    target = compute_tabular_q_learning_target

    def check(self) -> None:
        super().check()
        self._set_field(
            "planning_steps", check_integer("planning_steps", self.planning_steps, 0, 10**6)
        )

    @property
    def work_per_step(self) -> float:
        return super().work_per_step + self.planning_steps
