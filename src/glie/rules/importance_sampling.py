"""Off-policy Monte Carlo with importance sampling (Sutton and Barto, sections 5.5 to 5.7)."""

from typing import Literal

import numpy as np

from glie.kernels.decorators import kernel
from glie.kernels.learner import Learner, Step, best_value, count_visit, greedy_chance, step_size
from glie.kernels.struct_array import Table
from glie.rules.base import Memory, Rule, Task
from glie.rules.monte_carlo import TRAJECTORY_FIELDS, append_step
from glie.rules.schedules import RateLike
from glie.utils.errors import GlieError

# A product of a thousand ratios can overflow, which would make Q NaN.
MAX_IMPORTANCE_WEIGHT = 1e100


@kernel
def apply_weighted_return(learner: Learner, s: int, a: int, g: float, w: float) -> None:
    """Update Q(S, A) with the return G and its importance weight W.

    With α = 1/n, ordinary importance sampling gives Q = Σ W·G / n, and weighted Q = Σ W·G / Σ W.
    """
    count_visit(learner, s, a)
    alpha = step_size(learner, learner.visits[s, a])
    if not learner.weighted:
        learner.q[s, a] += alpha * (w * g - learner.q[s, a])
        return
    learner.mean_weight[s, a] = mean_weight = (1 - alpha) * learner.mean_weight[s, a] + alpha * w
    if alpha * w > 0:
        learner.q[s, a] += alpha * w / mean_weight * (g - learner.q[s, a])


@kernel
def update_off_policy_monte_carlo(learner: Learner, step: Step) -> None:
    row = append_step(learner, step)
    row.behaviour_probability = step.chance
    row.target_probability = greedy_chance(learner, learner.q[step.state], step.state, step.action)
    if not (step.terminated or step.truncated):
        return

    g, w = 0.0 if step.terminated else best_value(learner, step.next_state), 1.0
    for t in range(learner.n_trajectory - 1, -1, -1):
        row = learner.trajectory[t]
        s, a, g = row.state, row.action, row.reward + learner.gamma * g
        apply_weighted_return(learner, s, a, g, w)
        if learner.eager:
            row.target_probability = greedy_chance(learner, learner.q[s], s, a)
        w = min(w * row.target_probability / row.behaviour_probability, MAX_IMPORTANCE_WEIGHT)
    learner.n_trajectory = 0


class ImportanceSamplingRule(Rule):
    """The base class of the every-visit rules that weight each return by W = Π π(A|S)/b(A|S)."""

    weighting: Literal["weighted", "ordinary"] = "weighted"

    episodic = True
    requires_contiguous_steps = True
    needs_chance = True
    off_policy = True

    def check(self) -> None:
        self.check_choice("weighting", "weighted", "ordinary")

    def parameters(self, task: Task) -> dict[str, object]:
        return {**super().parameters(task), "weighted": self.weighting == "weighted"}

    def memory(self, task: Task) -> Memory:
        fields = [("behaviour_probability", np.float64), ("target_probability", np.float64)]
        return {
            "trajectory": Table((64,), [*TRAJECTORY_FIELDS, *fields], grows=True),
            "mean_weight": Table(task.initial_q.shape),
        }


class OffPolicyMonteCarlo(ImportanceSamplingRule):
    """Off-policy Monte Carlo control, by importance sampling from the behaviour policy's episodes.

    Each return G is weighted by W = Π π(A|S)/b(A|S) over the steps that followed the pair, where π
    is greedy and b is the behaviour policy. Sutton and Barto, section 5.7, whose pseudocode is
    `alpha="1/n", eager=True`. The default step size decays more slowly, since one large early
    weight can otherwise dominate an estimate permanently.

    The rule learns only from the greedy tail of each episode. Where episodes are long, as on the
    cliff, some seeds end trapped: prefer `TreeBackup` or `QLambda`. `Rule` lists the other
    hyperparameters. b must give every action a positive probability, which rules out `epsilon=0`
    and `ucb`.

    Args:
        weighting: "weighted" divides the mean of W·G by the mean of W. "ordinary" does not, so it
            is unbiased and has far more variance. Both means are updated with the step size α.
        eager: Derive π from Q after each update, instead of from Q during the episode. That is
            biased towards high returns and inflates the weights, so it requires "weighted".

    >>> import glie
    >>> agent = glie.Agent(OffPolicyMonteCarlo(weighting="ordinary"), 3, 4, gamma=1)
    >>> agent.learn(0, 0, 0.0, 1)
    >>> agent.learn(1, 0, 4.0, 2, terminated=True, chance=0.5)  # π(A|S) = 0.25
    >>> agent.q[:, 0]
    array([2., 4., 0.])
    """

    alpha: RateLike = "1/n^0.5"
    eager: bool = False

    update = update_off_policy_monte_carlo
    unsupported_settings = {  # noqa: RUF012
        "ucb": "importance sampling needs a positive probability for every action, unlike UCB"
    }

    def check(self) -> None:
        super().check()
        self.check_choice("eager", True, False)
        if self.epsilon == 0:
            raise GlieError(
                f"{self.name} needs a positive probability for every action. Set epsilon above 0."
            )
        if self.eager and self.weighting == "ordinary":
            raise GlieError(
                'eager=True inflates the weights, and weighting="ordinary" does not normalize '
                'them. Set eager=False or weighting="weighted".'
            )
