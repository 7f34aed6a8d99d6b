"""Offline reinforcement learning and off-policy evaluation."""

import os
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from glie.api.logs import LogSource, read_log
from glie.api.policies import PolicyLike, is_labelled_policy, make_policy
from glie.api.rules import RuleLike, make_rule
from glie.api.run import Run
from glie.api.worlds import WorldLike, make
from glie.io.exports import get_learned_tables
from glie.io.policies import read_policy
from glie.io.tables.column_schema import ColumnMapping
from glie.offline import off_policy_evaluation, sampling
from glie.offline.fit_config import FitConfig
from glie.offline.fitting import Fit
from glie.offline.log import Log
from glie.offline.pessimism import DEFAULT_CAUTION
from glie.serialization.archive import is_archive_path
from glie.solvers.solution import Solution
from glie.training.agent import Agent
from glie.training.trainer import Trainer, get_trainer
from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError
from glie.utils.labels import Labels
from glie.utils.policies import compute_uniform_policy
from glie.utils.validation import check_float, check_integer, to_float_array
from glie.worlds.base import DEFAULT_GAMMA, World
from glie.worlds.policy_validation import get_action_mask, to_action_probabilities

_PolicyOwner = Fit | Solution | Trainer | Agent


def fit(
    log: LogSource,
    rule: RuleLike | None = None,
    *,
    gamma: float | None = None,
    caution: float = DEFAULT_CAUTION,
    passes: int = 1,
    seed: int = 0,
    columns: ColumnMapping = None,
    terminal: object = None,
    world: WorldLike | None = None,
) -> Fit:
    """Learn a policy from logged transitions (offline reinforcement learning).

    By default, a model is estimated from counts and solved exactly. Actions are selected
    pessimistically:

    - An action that was never taken in a state is never recommended, and enters no maximum.
    - An action taken once or twice is excluded where another was taken five times as often.
    - Each pair has a standard error of R + γ·v(S′), whose variance is blended with two samples of
      the typical pair's. Its penalty is `caution` times that error, less half of the smallest such
      penalty in its state. In a copy of the model, the pair leads to the worst return with the
      probability that costs about its penalty, and the copy is solved exactly. Uncertainty about
      later steps therefore penalizes earlier ones. Ties go to the most frequent action.
    - A state that was entered but never left is reported as 0, but counts in the selection as the
      worst logged outcome repeated forever (or as 0 if every reward is positive). List it in
      `terminal` if episodes end there.

    Where a penalty or such a state applies, the selection uses a γ of at most 0.9999. All results
    assume no unobserved confounding: the state must hold everything that affected both the action
    and its outcome. Otherwise they are biased, and no confidence interval shows it.

    Args:
        log: Anything that `glie.read_log` takes: a file, a data frame, a Minari dataset, a `Log`,
            an earlier fit (whose log alone is used), or a list of those.
        rule: Replay the log through this rule instead, with the updates of `glie.train`. The values
            are then the rule's, and a penalty covers only its own step. On-policy rules learn the
            values of the logged behaviour, so their policy is one step of policy improvement. A′ is
            the logged action; after a truncation the rule selects its own.
        gamma: The discount factor; by default that of `world`, or 0.99.
        caution: The penalty in standard errors. 0 disables it and the exclusion of rare actions.
            The reported values never include it.
        passes: The number of times that `rule` replays the log. One pass rarely converges.
        seed: The seed of the split that estimates the gain, and of the rule's random choices.
        columns: Columns whose names are not recognized: "state=x+y,episode=patient", or a mapping.
        terminal: The labels of the states whose entry terminates an episode.
        world: Index states and actions as this world does, so that the arrays apply to it.

    Returns:
        The policy, its values, and its estimated gain over the logged behaviour.

    Raises:
        GlieError: If the log is unreadable or does not match `world`, an argument is invalid, or
            γ = 1 and a loop with positive reward was never seen to terminate.

    Example:
        >>> import polars as pl
        >>> log = {"episode": [1, 1, 2], "state": list("ABC"), "action": "go", "reward": [0, 1, 5]}
        >>> fit(pl.DataFrame(log), gamma=0.9).to_dict()["values"]
        {'A': 0.9, 'B': 1.0, 'C': 5.0}
    """
    world = None if world is None else make(world)
    return Fit(
        _read_relabelled_log(log, columns, terminal, world),
        FitConfig(
            _resolve_gamma(gamma, world),
            caution,
            None if rule is None else make_rule(rule),
            passes,
            seed,
        ),
    )


def evaluate_log(
    log: LogSource,
    policy: PolicyLike | Fit | Run | Agent,
    *,
    gamma: float | None = None,
    seed: int = 0,
    columns: ColumnMapping = None,
    terminal: object = None,
    world: WorldLike | None = None,
) -> off_policy_evaluation.LogEvaluation:
    """Estimate the value of a policy from a log of other behaviour (off-policy evaluation).

    With ρₜ the product of π(A|S)/b(A|S) up to step t, ρ its last value and G the return:

    | Method | Estimate | Suited to |
    |---|---|---|
    | `ordinary` | The mean of ρ·G | Very short episodes |
    | `weighted` | Σ ρ·G / Σ ρ; undefined if every ρ is 0 | Short episodes |
    | `per-decision` | The mean of Σ γᵗ·ρₜ·Rₜ | Early rewards |
    | `model-based` | The exact value in the estimated model | Long or no episodes; π far from b |
    | `doubly-robust` | The mean of v(S₀) + Σ γᵗ·ρₜ·(Rₜ + γ·v(Sₜ₊₁) − q(Sₜ, Aₜ)) | π near b |

    The v and q of `doubly-robust` come from the other half of the log. b is the log's `probability`
    column, or else each state's action frequencies. A truncated episode is bootstrapped from the
    model's value of its last state, so all five methods estimate the same quantity.

    Args:
        log: Anything that `glie.read_log` takes.
        policy: A file or data frame; {state: action} or {state: {action: probability}}; "random";
            a `Fit`, `Solution`, `Agent` or `Run` (its first seed), saved or not; or an array of
            actions or probabilities, indexed like `world` or else like the log. In a state for
            which it gives no action, it follows the logged behaviour, and a note says so.
        gamma: The discount factor; by default that of a `Fit`, `Solution`, `Agent` or `Run`, then
            that of `world`, then 0.99.
        seed: The seed of the split of the log into halves.
        columns: Columns whose names are not recognized, as for `fit`.
        terminal: The labels of the states whose entry terminates an episode.
        world: The world whose labels and γ to use, as is needed if the policy has actions that the
            log lacks. Its dynamics enter no estimate.

    Returns:
        The five estimates, with confidence intervals where the log supports them.

    Raises:
        GlieError: If the log or the policy is unreadable, they do not match each other or `world`,
            or the policy has a finite horizon.

    Example:
        >>> import polars as pl
        >>> log = {"state": "s", "action": list("aab"), "reward": [1, 1, 0], "done": True, "p": 0.5}
        >>> result = evaluate_log(pl.DataFrame(log), {"s": {"a": 0.8, "b": 0.2}})
        >>> round(result["ordinary"].value, 4), round(result["weighted"].value, 4)
        (1.0667, 0.8889)
    """
    world = None if world is None else make(world)
    if isinstance(policy, str | os.PathLike) and is_archive_path(policy):
        from glie.api.loading import load

        policy = load(policy)
    target: object = get_trainer(policy) or policy
    if gamma is None and isinstance(target, _PolicyOwner):
        gamma = target.gamma
    gamma, seed = _resolve_gamma(gamma, world), check_integer("seed", seed, 0)
    log = _read_relabelled_log(log, columns, terminal, world)
    if isinstance(target, Fit) and target.log.has_common_prefix(log):
        note = "The policy was fitted to these same steps, so every estimate is biased upward."
        log = replace(log, notes=(*log.notes, note))
    if isinstance(target, _PolicyOwner):
        target, action_labels = _to_labelled_policy(target)
        log = log if world else log.with_action_labels(action_labels)
    return off_policy_evaluation.evaluate_log(
        log, _to_probabilities(target, log, world), gamma, seed
    )


def sample_log(
    world: WorldLike,
    policy: PolicyLike = "random",
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> Log:
    """Sample a log from a fixed policy, with the probability of each logged action.

    Args:
        world: Anything that `glie.make` takes, except a game.
        policy: "random", or any policy that `glie.evaluate` takes.
        steps: The number of steps to sample.
        episodes: The number of episodes to sample, instead of `steps`.
        seed: The seed of the world and of the policy.

    Returns:
        The log, with the world's labels.

    Raises:
        GlieError: If the world is a game, the policy does not match it, or the budget is invalid.

    Example:
        >>> sample_log("FrozenLake-v1", steps=1000).n_states
        16
    """
    world = make(world)
    table = None if isinstance(policy, str) and policy == "random" else make_policy(policy, world)
    return sampling.sample_log(world, table, steps, episodes, seed)


def transfer_fitted_policy(
    fit: Fit, world: WorldLike, default_policy: ArrayLike | None
) -> FloatArray:
    """Implement `Fit.policy_for`."""
    world = make(world)
    probabilities = read_policy(_to_labelled_policy(fit)[0], world, strict=False)
    default_probabilities = (
        compute_uniform_policy(get_action_mask(world))
        if default_policy is None
        else to_action_probabilities(world, default_policy)
    )
    return np.where(probabilities.any(axis=1, keepdims=True), probabilities, default_probabilities)


def _resolve_gamma(gamma: float | None, world: World | None) -> float:
    if gamma is None:
        return DEFAULT_GAMMA if world is None else world.gamma
    return check_float("gamma", gamma, 0, 1)


def _read_relabelled_log(
    source: LogSource, columns: ColumnMapping, terminal: object, world: World | None
) -> Log:
    log = read_log(source, columns=columns, terminal=terminal)
    if world is None:
        return log
    try:
        return log.relabel(world.state_labels, world.action_labels)
    except GlieError as error:
        raise GlieError(f"{log.name} does not fit {world.name}: {error}") from None


def _to_labelled_policy(source: _PolicyOwner) -> tuple[dict[str, dict[str, float]], Labels]:
    """Return the policy as {state: {action: probability}}, and the labels of all its actions."""
    if not isinstance(source, Solution):
        tables = get_learned_tables(source)
        states, actions, probabilities = tables.states, tables.actions, tables.policy
    elif source.horizon:
        raise GlieError("a policy with a horizon is not stationary. Solve without a horizon.")
    else:
        world = source.world
        states, actions, probabilities = world.state_labels, world.action_labels, source.chances
    policy: dict[str, dict[str, float]] = {}
    for s, a in np.argwhere(probabilities).tolist():
        policy.setdefault(states[s], {})[actions[a]] = float(probabilities[s, a])
    return policy, actions


def _to_probabilities(policy: object, log: Log, world: World | None) -> FloatArray:
    """Return (states, actions) probabilities, which are all 0 where `policy` gives no action."""
    world = world or World(
        name=log.name, state_labels=log.state_labels, action_labels=log.action_labels
    )
    if isinstance(policy, str) and policy == "random":
        return compute_uniform_policy(get_action_mask(world))
    if is_labelled_policy(policy):
        return read_policy(policy, world, strict=False)
    table = to_float_array("policy", policy)
    if table.shape not in ((log.n_states,), (log.n_states, log.n_actions)):
        raise GlieError(
            f"the policy has the shape {table.shape}, and the log has {log.n_states:,} states and "
            f"{log.n_actions:,} actions. If it is indexed as in some world, pass world= too."
        )
    if table.ndim == 1:
        return to_action_probabilities(world, table)
    is_empty = ~table.any(axis=1, keepdims=True)
    table = np.where(is_empty, compute_uniform_policy(get_action_mask(world)), table)
    return to_action_probabilities(world, table) * ~is_empty
