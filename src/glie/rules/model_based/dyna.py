"""Dyna-Q and Dyna-Q+ (Sutton and Barto, sections 8.2 and 8.3)."""

import math

import numpy as np

from glie.kernels.bounds import check_step
from glie.kernels.decorators import kernel
from glie.kernels.learner import NO_INDEX, Learner, Step, random_action
from glie.kernels.random import random_below
from glie.kernels.struct_array import Table
from glie.rules.base import Memory, Task
from glie.rules.model_based.empirical_model import (
    ModelBasedRule,
    make_simulated_step,
    sample_outcome,
    update_model,
)
from glie.rules.td import update_one_step
from glie.utils.state_validation import StateValidator
from glie.utils.validation import check_float


@kernel
def update_dyna_q(learner: Learner, step: Step) -> None:
    """Apply steps (d) to (f) of Tabular Dyna-Q: direct RL, model learning and planning."""
    if learner.checks_bounds:
        check_step(learner, step)
    update_one_step(learner, step)
    register_visited_pair(learner, step.state, step.action)
    update_model(learner, step)
    for _ in range(learner.planning_steps):
        state = np.int64(learner.known_states[random_below(learner, learner.n_known_states)])
        update_one_step(learner, learner.sample_model(state))


@kernel
def register_visited_pair(learner: Learner, state: int, action: int) -> None:
    """Add a new pair to the lists of visited states and actions, from which planning samples."""
    if learner.first_in_pair[state, action] == NO_INDEX:
        if learner.n_known_actions[state] == 0:
            learner.known_states[learner.n_known_states] = state
            learner.n_known_states += 1
        learner.known_actions[state, learner.n_known_actions[state]] = action
        learner.n_known_actions[state] += 1


@kernel
def sample_model_transition(learner: Learner, state: int) -> Step:
    """Sample an action that was previously taken in `state`, and its outcome from the model."""
    action = learner.known_actions[state, random_below(learner, learner.n_known_actions[state])]
    row = sample_outcome(learner, state, action)
    return make_simulated_step(state, action, row.reward, row.next_state, row.terminated)


@kernel
def sample_model_transition_with_bonus(learner: Learner, state: int) -> Step:
    """Sample any legal action and its outcome, and add κ·√τ to the reward.

    τ is the number of steps since the pair was taken. An untried pair is modelled as a self-loop
    with reward 0.
    """
    action = random_action(learner, state)
    bonus = learner.kappa * math.sqrt(learner.steps - learner.last_visit_step[state, action])
    if learner.first_in_pair[state, action] == NO_INDEX:
        return make_simulated_step(state, action, bonus, state, False)
    row = sample_outcome(learner, state, action)
    return make_simulated_step(state, action, row.reward + bonus, row.next_state, row.terminated)


@kernel
def update_dyna_q_plus(learner: Learner, step: Step) -> None:
    if learner.checks_bounds:
        check_step(learner, step)
    learner.last_visit_step[step.state, step.action] = learner.steps
    update_dyna_q(learner, step)


class DynaQ(ModelBasedRule):
    """Q-learning on each real step, then on `planning_steps` steps sampled from a learned model.

    The model stores every outcome of a state-action pair with its frequency, so it is correct in
    stochastic worlds too. The time of an update is proportional to the pair's number of outcomes.
    Sutton (1990); Sutton and Barto, section 8.2. `Rule` lists the other hyperparameters.

    Args:
        planning_steps: The number of updates from the model after each real step, up to 1,000,000.
        model_span: For a non-stationary world: weight each pair's outcomes towards its last
            `model_span` visits. 1 is the textbook's model, which stores only the last outcome. By
            default all visits have equal weight.

    >>> import glie
    >>> agent = glie.Agent(DynaQ(alpha=1, planning_steps=100), 3, 4, gamma=0.5)
    >>> agent.learn(0, 0, 0.0, 1)
    >>> agent.learn(1, 0, 4.0, 2, terminated=True)
    >>> agent.q[:, 0]
    array([2., 4., 0.])
    """

    update = update_dyna_q
    sample_model = sample_model_transition

    def memory(self, task: Task) -> Memory:
        return {
            **super().memory(task),
            "n_known_states": 0,
            "known_states": Table((task.n_states,), np.uint32),
            "n_known_actions": Table((task.n_states,), np.uint32),
            "known_actions": Table(task.initial_q.shape, np.uint32),
        }

    def audit(self, saved: StateValidator) -> None:
        super().audit(saved)
        is_tried = saved["first_in_pair"] != NO_INDEX
        for name, is_known in ("known_states", is_tried.any(axis=2)), ("known_actions", is_tried):
            count_name, capacity = f"n_{name}", is_known.shape[-1]
            saved.within(name, 0, capacity)
            saved.within(count_name, 0, capacity + 1)
            saved.check_consistency(saved[count_name] == is_known.sum(axis=-1), count_name)
            in_use = np.arange(capacity) < saved[count_name][..., None]
            saved.check_consistency(np.take_along_axis(is_known, saved[name], -1)[in_use], name)


class DynaQPlus(DynaQ):
    """Dyna-Q that plans with R + κ·√τ for a pair untried for τ steps, so that it detects change.

    Sutton (1990); Sutton and Barto, section 8.3. `DynaQ` lists the other hyperparameters.

    Args:
        kappa: κ, the weight of the exploration bonus, in units of reward. Q includes the bonus.

    >>> import glie
    >>> agent = glie.Agent(DynaQPlus(alpha=1, kappa=0.25, planning_steps=100), 2, 4, gamma=0)
    >>> agent.learn(0, 0, 0.0, 1)
    >>> agent.q[0]
    array([0.  , 0.25, 0.25, 0.25])
    """

    kappa: float = 1e-4

    update = update_dyna_q_plus
    sample_model = sample_model_transition_with_bonus
    _count_fields = ("last_visit_step",)

    def check(self) -> None:
        super().check()
        check_float("kappa", self.kappa, 0)

    def memory(self, task: Task) -> Memory:
        return {**super().memory(task), "last_visit_step": Table(task.initial_q.shape, np.int64)}
