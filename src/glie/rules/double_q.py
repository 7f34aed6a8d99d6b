"""Double Q-learning (Sutton and Barto, section 6.7)."""

import numpy as np

from glie.kernels.bounds import check_step
from glie.kernels.decorators import kernel
from glie.kernels.learner import Learner, Step, best_action, step_size
from glie.kernels.random import random_below
from glie.kernels.struct_array import Table
from glie.rules.base import Memory, Rule, Task


@kernel
def update_double_q(learner: Learner, step: Step) -> None:
    """Apply Q₁(S, A) ← Q₁(S, A) + α·(R + γ·Q₂(S′, argmax Q₁(S′, ·)) − Q₁(S, A)), or the reverse."""
    if learner.checks_bounds:
        check_step(learner, step)
    s, a, q = step.state, step.action, learner.q_tables  # q[s, i] is a row of Q₁ or Q₂
    i = random_below(learner, 2)
    target = step.reward
    if not step.terminated:
        greedy_action = best_action(learner, q[step.next_state, i], step.next_state)
        target += learner.gamma * q[step.next_state, 1 - i, greedy_action]
    learner.update_counts[s, i, a] += 1
    q[s, i, a] += step_size(learner, learner.update_counts[s, i, a]) * (target - q[s, i, a])
    learner.q[s, a] = (q[s, 0, a] + q[s, 1, a]) / 2


class DoubleQLearning(Rule):
    """Q-learning without maximization bias: one table selects the action, the other evaluates it.

    With probability ½, Q₁ ← Q₁ + α·(R + γ·Q₂(S′, argmax Q₁(S′, ·)) − Q₁), and otherwise the
    reverse. The rule acts on the mean of the two tables, and reports it as Q. Van Hasselt (2010);
    Sutton and Barto, section 6.7. `Rule` lists the hyperparameters.

    >>> import glie
    >>> agent = glie.Agent(DoubleQLearning(alpha=0.5), 2, 4)
    >>> agent.learn(0, 1, 8.0, 1, terminated=True)
    >>> agent.q[0]
    array([0., 2., 0., 0.])
    """

    update = update_double_q
    off_policy = True
    _count_fields = ("update_counts",)

    def memory(self, task: Task) -> Memory:
        shape = (task.n_states, 2, task.n_actions)
        return {
            "q_tables": Table(shape, fill=task.initial_q[:, None, :]),
            "update_counts": Table(shape, np.int64),
        }
