"""Prioritised sweeping (Sutton and Barto, section 8.4), with expected updates."""

from glie.kernels.bounds import check_step
from glie.kernels.decorators import kernel
from glie.kernels.learner import NO_INDEX, Learner, Step, best_value
from glie.kernels.priority_queue import (
    declare_queue_fields,
    pop_max_pair,
    push_pair,
    validate_queue,
)
from glie.rules.base import Memory, Task
from glie.rules.model_based.empirical_model import ModelBasedRule, make_simulated_step, update_model
from glie.rules.td import compute_one_step_return
from glie.utils.state_validation import StateValidator
from glie.utils.validation import check_float, check_integer


@kernel
def compute_expected_backup(learner: Learner, state: int, action: int) -> float:
    """Return Σ p·(R + γ·max Q(S′, ·)) over the observed outcomes of the pair."""
    total, i = 0.0, learner.first_in_pair[state, action]
    while i != NO_INDEX:
        row = learner.model_transitions[i]
        step = make_simulated_step(state, action, row.reward, row.next_state, row.terminated)
        total += row.probability * compute_one_step_return(learner, step)
        i = row.next_in_pair
    return total


@kernel
def enqueue_if_above_threshold(learner: Learner, state: int, action: int) -> None:
    """Queue the pair with its Bellman error P as the priority, if P > θ."""
    priority = abs(compute_expected_backup(learner, state, action) - learner.q[state, action])
    if priority > learner.threshold:
        push_pair(learner, state * learner.n_actions + action, priority)


@kernel
def update_prioritised_sweeping(learner: Learner, step: Step) -> None:
    if learner.checks_bounds:
        check_step(learner, step)
    update_model(learner, step)
    enqueue_if_above_threshold(learner, step.state, step.action)
    for _ in range(learner.planning_steps):
        if learner.n_queued == 0:
            break
        state, action = divmod(pop_max_pair(learner), learner.n_actions)
        old_max = best_value(learner, state)
        learner.q[state, action] = compute_expected_backup(learner, state, action)
        # The predecessors' backups depend only on max Q(S, ·).
        i = NO_INDEX if best_value(learner, state) == old_max else learner.first_predecessor[state]
        while i != NO_INDEX:
            row = learner.model_transitions[i]
            enqueue_if_above_threshold(learner, int(row.state), int(row.action))
            i = row.next_predecessor


class PrioritisedSweeping(ModelBasedRule):
    """Planning on a learned model, in the order of the largest Bellman error.

    Each update sets Q(S, A) = Σ p·(R + γ·max Q(S′, ·)), and queues the predecessors of S, so there
    is no step size `alpha`. Its time depends on the pair's outcomes, the predecessors and the
    logarithm of the queue's length, not on the table's size. Moore and Atkeson (1993); Sutton and
    Barto, section 8.4. `DynaQ` lists the other hyperparameters; `planning_steps` is at least 1.

    Args:
        threshold: θ. A pair is queued if its Bellman error exceeds this, in units of reward.

    >>> import glie
    >>> agent = glie.Agent(PrioritisedSweeping(), 3, 4, gamma=0.5)
    >>> agent.learn(0, 0, 0.0, 1)
    >>> agent.learn(1, 0, 4.0, 2, terminated=True)
    >>> agent.q[:, 0]
    array([2., 4., 0.])
    """

    threshold: float = 1e-6

    update = update_prioritised_sweeping
    unsupported_settings = {"alpha": "it makes expected updates from its learned model"}  # noqa: RUF012

    def check(self) -> None:
        super().check()
        check_integer("planning_steps", self.planning_steps, 1)
        check_float("threshold", self.threshold, 0)

    def memory(self, task: Task) -> Memory:
        return {**super().memory(task), **declare_queue_fields(task.n_states * task.n_actions)}

    def audit(self, saved: StateValidator) -> None:
        super().audit(saved)
        validate_queue(saved)

    @property
    def work_per_step(self) -> float:
        return 3 * super().work_per_step
