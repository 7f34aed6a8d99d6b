"""Prediction: the state values V of a given policy (Sutton and Barto, chapters 5, 6, 7 and 12).

V is a Q-table with one column, so each rule here is a control rule that follows the given
policy: TD(0) is SARSA, n-step TD is n-step SARSA, and TD(λ) is SARSA(λ).
"""

import dataclasses
import os
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from glie.kernels.bounds import check_state
from glie.kernels.decorators import kernel
from glie.kernels.learner import Learner, Step
from glie.rules.base import Rule, Task
from glie.rules.eligibility_traces import SarsaLambda
from glie.rules.exploration import FIXED_POLICY_KERNELS
from glie.rules.importance_sampling import (
    MAX_IMPORTANCE_WEIGHT,
    ImportanceSamplingRule,
    apply_weighted_return,
)
from glie.rules.monte_carlo import MonteCarlo, append_step
from glie.rules.n_step import NStepSarsa
from glie.rules.schedules import RateLike
from glie.rules.td import Sarsa
from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError
from glie.utils.policies import compute_uniform_policy
from glie.utils.validation import to_float_array
from glie.worlds.base import World
from glie.worlds.mdp.model import MDP
from glie.worlds.policy_validation import make_unlabeled_world, to_action_probabilities


@kernel
def get_state_value(learner: Learner, state: int) -> float:
    if learner.checks_bounds:
        check_state(learner, state)
    return float(learner.q[state, 0])


class PredictionRule(Rule):
    """The base class of the prediction rules. `TD0` lists the settings."""

    policy: ArrayLike | None = dataclasses.field(default=None, kw_only=False)

    predicts = True
    unsupported_settings = dict.fromkeys(
        ("epsilon", "temperature", "ucb", "ties"), "it follows a fixed policy"
    )
    _policy_kernels = FIXED_POLICY_KERNELS | {"policy_value": get_state_value}
    _policy_settings: ClassVar[tuple[str, ...]] = ("policy",)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self._policy_settings:
            if (policy := getattr(self, name)) is not None:
                self._set_field(name, _to_read_only_table(name, policy))

    def get_target_policy(self, model: MDP) -> FloatArray:
        """Return the policy whose values the rule learns.

        Args:
            model: The MDP, which determines the legal actions.

        Returns:
            (states, actions) probabilities.

        Raises:
            GlieError: If `policy` is not a valid policy for `model`.
        """
        if self.policy is None:
            return compute_uniform_policy(model.legal)
        return to_action_probabilities(model, self.policy)

    def parameters(self, task: Task) -> dict[str, object]:
        return {**super().parameters(task), "behaviour": self._get_policy_table("policy", task)}

    def _get_policy_table(self, name: str, task: Task) -> FloatArray:
        """Return the setting `name` as weights, which kernels normalize over the legal actions."""
        if (policy := getattr(self, name)) is None:
            return np.ones((task.n_states, task.n_actions))
        return to_action_probabilities(_get_world(task), policy, name)


class MonteCarloPrediction(PredictionRule, MonteCarlo):
    """Monte Carlo prediction: after each episode, V(S) ← V(S) + α·(G − V(S)).

    Sutton and Barto, section 5.1. It has the hyperparameters of `TD0`, with `alpha="1/n"` by
    default, and `first_visit` as in `MonteCarlo`.

    >>> import glie
    >>> run = glie.train("random-walk", MonteCarloPrediction(), episodes=100_000)
    >>> round(float(run.v[0] @ run.world.start), 1)
    0.5
    """

    alpha: RateLike = "1/n"


class TDPrediction(PredictionRule):
    """The base class of the prediction rules that bootstrap.

    Bootstrapping removes an error that all states share by only α/H per visit, where H is the
    horizon, so the default α decays with the visits per horizon. The relative error of V is at best
    1/√episodes, so with episodes of thousands of steps it needs a larger default budget too.
    """

    alpha: RateLike = "1.5/(1+h)"

    looks_ahead = False
    budget_multiplier = 2


class TD0(TDPrediction, Sarsa):
    """TD(0) prediction: V(S) ← V(S) + α·(R + γ·V(S′) − V(S)).

    Sutton (1988); Sutton and Barto, section 6.1. A prediction rule learns `run.v`, the state values
    of a fixed policy, and is graded by its error against the exact values. It takes no exploration
    setting. In a rule's text, such as "td0:policy=policy.csv", the policy may be a file.

    The TD rules default to a step size on the clock h (see `Schedule`), so α stays large for as
    long as an error takes to decay through terminations. Their default budget is larger than that
    of the control rules, since even the best estimate has a relative error of about 1/√episodes.

    Args:
        policy: (states,) actions or (states, actions) probabilities. By default, uniformly random.
            It may be passed by position.
        alpha: The step size, as in `Rule`.
        initial_q: The initial V: a number, or one value per state.

    >>> import glie
    >>> agent = glie.Agent(TD0(alpha=0.5), 3, 4, gamma=0.5)
    >>> agent.learn(1, 3, 8.0, 2, terminated=True)
    >>> agent.learn(0, 2, 2.0, 1)
    >>> agent.v
    array([2., 4., 0.])
    """

    alpha: RateLike = "1.5/(0.5+h)"

    name = "td0"


class NStepTD(TDPrediction, NStepSarsa):
    """TD prediction towards the n-step return G = R₁ + γ·R₂ + … + γⁿ·V(Sₙ).

    Sutton and Barto, section 7.1. It has the hyperparameters of `TD0`, and `n` as in `NStepSarsa`.

    >>> import glie
    >>> run = glie.train("random-walk", NStepTD(n=3), episodes=100_000)
    >>> round(float(run.v[0] @ run.world.start), 1)
    0.5
    """

    name = "n-step-td"


class TDLambda(TDPrediction, SarsaLambda):
    """TD(λ): TD prediction with eligibility traces.

    Sutton (1988); Sutton and Barto, section 12.2. It has the hyperparameters of `TD0`, and `lam`,
    `traces` and `cutoff` as in `SarsaLambda`. With accumulating traces, the default step size
    starts below 1 − λ.

    >>> import glie
    >>> agent = glie.Agent(TDLambda(lam=0.5, alpha=1), 3, 4, gamma=1)
    >>> agent.learn(0, 3, 0.0, 1)
    >>> agent.learn(1, 2, 4.0, 2, terminated=True)
    >>> agent.v
    array([2., 4., 0.])
    """

    budget_multiplier = 6

    def check(self) -> None:
        super().check()
        self._set_default_alpha()

    def replace(self, **changes: object) -> Self:
        rule = super().replace(**changes)
        rule._set_default_alpha()
        return rule

    def _set_default_alpha(self) -> None:
        """Start α below 1 − λ for accumulating traces, which reach 1/(1 − λ), or V diverges."""
        default = self.__dataclass_fields__["alpha"].default
        if "alpha" not in self.explicit_settings and default == TDPrediction.alpha:
            if self.traces == "accumulating":
                default = f"1.5/({1.5 * self.backup_length:.3g}+h)"
            self._set_field("alpha", self._parse_rate("alpha", default))


@kernel
def update_off_policy_prediction(learner: Learner, step: Step) -> None:
    row = append_step(learner, step)
    row.behaviour_probability = step.chance
    row.target_probability = compute_target_probability(learner, step.state, learner.taken_action)
    if not (step.terminated or step.truncated):
        return

    g, w = 0.0 if step.terminated else get_state_value(learner, step.next_state), 1.0
    for t in range(learner.n_trajectory - 1, -1, -1):
        row = learner.trajectory[t]
        g = row.reward + learner.gamma * g
        # Unlike the weight for Q(S, A), that for V(S) includes the ratio of A itself.
        w = min(w * row.target_probability / row.behaviour_probability, MAX_IMPORTANCE_WEIGHT)
        apply_weighted_return(learner, row.state, 0, g, w)
    learner.n_trajectory = 0


@kernel
def compute_target_probability(learner: Learner, state: int, action: int) -> float:
    """Return π(action|state), normalized over the legal actions."""
    total = 0.0
    for a in range(learner.n_actions):
        total += learner.target_policy[state, a] * learner.legal[state, a]
    return float(learner.target_policy[state, action] / total)


class OffPolicyPrediction(PredictionRule, ImportanceSamplingRule):
    """The values of `policy` from episodes of `behaviour`, by every-visit importance sampling.

    Sutton and Barto, sections 5.5 and 5.6. It has the hyperparameters of `TD0`, with `alpha="1/n"`
    by default, and `weighting` as in `OffPolicyMonteCarlo`.

    Args:
        behaviour: The behaviour policy, in the same forms as `policy`. By default, uniformly
            random. It must give a positive probability to every action that `policy` can take.

    >>> import glie
    >>> rule = OffPolicyPrediction([[0.8, 0.2, 0, 0]], behaviour=[[0.5, 0.5, 0, 0]])
    >>> agent = glie.Agent(rule, 1, 4)
    >>> for action, reward in [(0, 1.0), (0, 1.0), (1, 0.0)]:
    ...     agent.learn(0, action, reward, 0, terminated=True)
    >>> round(float(agent.v[0]), 4)
    0.8889
    """

    alpha: RateLike = "1/n"
    behaviour: ArrayLike | None = None

    update = update_off_policy_prediction
    _policy_settings = ("policy", "behaviour")

    def parameters(self, task: Task) -> dict[str, object]:
        target, behaviour = (self._get_policy_table(name, task) for name in self._policy_settings)
        # Without a model, unknown masks may explain where `behaviour` is 0 and a uniform π is not.
        is_checked = self.policy is not None if task.model is None else task.model.legal
        if uncovered := np.argwhere((target > 0) & (behaviour == 0) & is_checked)[:1].tolist():
            world, (state, action) = _get_world(task), uncovered[0]
            raise GlieError(
                f'in state "{world.state_labels[state]}" the policy takes action '
                f'"{world.action_labels[action]}" and the behaviour never does, so its value '
                "cannot be learned. Give that action a positive probability in behaviour."
            )
        return {**super().parameters(task), "behaviour": behaviour, "target_policy": target}


def _to_read_only_table(name: str, policy: object) -> FloatArray:
    if isinstance(policy, str | os.PathLike | Mapping) or callable(policy):
        raise GlieError(
            f"a rule has no state labels, so its {name} must be an array. Convert a file, a dict "
            "or a function with glie.evaluate(world, policy).chances_at(0)."
        )
    table = to_float_array(name, policy).copy()
    table.flags.writeable = False
    return table


def _get_world(task: Task) -> World:
    return task.model or make_unlabeled_world(task.n_states, task.n_actions)
