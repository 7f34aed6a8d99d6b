"""The result of offline policy learning: a policy, its values and the evidence for it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glie.offline.cross_fitting import estimate_held_out_gain
from glie.offline.empirical_mdp import build_empirical_mdp
from glie.offline.estimate import Estimate
from glie.offline.fit_config import FitConfig, PolicySelection
from glie.offline.log import Log
from glie.offline.sufficient_statistics import compute_log_statistics
from glie.solvers.bellman import build_epsilon_soft_policy, gather_by_action
from glie.solvers.policy_evaluation import Evaluation, evaluate
from glie.utils.array_types import BoolArray, FloatArray, IntArray
from glie.utils.delegation import get_delegate
from glie.utils.errors import GlieError
from glie.utils.formatting import (
    format_key_value_rows,
    format_labels,
    format_number,
    format_setting,
    to_json_float,
)
from glie.worlds.mdp.model import MDP

LOW_SUPPORT_THRESHOLD = 5
VERDICT_MESSAGES = {
    "better": "The policy is better than the logged behaviour.",
    "worse": "The policy is worse than the logged behaviour. Do not use it.",
    "same": "The log shows one action in each state, so there is nothing to choose.",
    "unclear": "The log has too little data to tell whether the policy improves on the behaviour.",
}


class Fit:
    """A policy learned from a log, with its values and the evidence for it. `glie.fit` makes one.

    It prints as a summary. Its arrays are indexed like `log.state_labels` and `log.action_labels`.
    Every estimate assumes that there is no unobserved confounding: the state must record all that
    affected both the logged action and its outcome. No confidence interval reveals a violation.

    The policy is selected pessimistically:

    1. An action that was never tried in a state is never recommended, and enters no maximum.
    2. An action tried once or twice is excluded if another was tried five times as often.
    3. Each pair has a standard error of R + γ·v(S′), whose variance is shrunk towards the pooled
       variance with the weight of two samples. Its penalty is `caution` times that error, minus
       half of the smallest such penalty in its state. In a copy of the model, the pair terminates
       with the worst return at the probability that costs about that penalty, and the copy is
       solved exactly. Uncertainty about later steps therefore penalizes earlier ones. Ties go to
       the action that was tried most. With a replayed rule, a penalty covers only its own step.
    4. A successor-only state is shown with the value 0, but counts in the selection as the worst
       logged outcome repeated indefinitely, or as 0 if no outcome has a negative reward.

    `caution=0` disables 2 and 3. Wherever a penalty or a successor-only state applies, the
    selection uses a γ of at most 0.9999.

    Attributes:
        log: The log that was fitted.
        method: The settings: `gamma`, `caution`, `rule`, `passes` and `seed`.
        gamma: The discount factor.
        policy: (S,) the recommended actions. Where `acts` is False there is none, and it holds 0.

    Raises:
        GlieError: If γ = 1 and a cycle with positive reward never terminates in the log.
    """

    def __init__(
        self, log: Log, method: FitConfig, selection: PolicySelection | None = None
    ) -> None:
        self.log, self.method, self.gamma = log.check_transitions(), method, method.gamma
        self.statistics = compute_log_statistics(log, gamma=method.gamma)
        self.selection = selection or method.select_policy(log, self.statistics, None)
        self.policy, self._q_table = self.selection
        if len(unbounded := np.flatnonzero(np.isposinf(self.v) | np.isnan(self.v))):
            raise GlieError(
                f'the value of state "{log.state_labels[int(unbounded[0])]}" is unbounded in the '
                f"model of {log.name}: a cycle with positive reward never terminates in the log. "
                "Set gamma below 1."
            )

    @cached_property
    def _evaluation(self) -> Evaluation:
        return evaluate(self.statistics.model, self.policy)

    @cached_property
    def q(self) -> FloatArray:
        """(S, A) unpenalized action values: −inf if untried, and 0 where `acts` is False."""
        if self._q_table is None:
            return self._evaluation.q
        return np.where(self.n > 0, self._q_table, np.where(self.acts[:, None], -np.inf, 0.0))

    @cached_property
    def v(self) -> FloatArray:
        """(S,) the policy's unpenalized values: exact in the estimated model, or the rule's own."""
        return (
            self._evaluation.v if self._q_table is None else gather_by_action(self.q, self.policy)
        )

    @property
    def start_value(self) -> float:
        """The mean of `v` over the logged starts, or over all logged states without episodes.

        This in-sample estimate is biased upward, because the same data selected the policy.
        """
        start = self.statistics.model.start
        return float(start[start > 0] @ self.v[start > 0])

    @property
    def chances(self) -> FloatArray:
        """(S, A) the policy as action probabilities; all 0 where `acts` is False."""
        return build_epsilon_soft_policy(self.statistics.model, self.policy)

    @property
    def behaviour(self) -> FloatArray:
        """(S, A) the estimated behaviour policy: the action frequencies of each state."""
        return self.statistics.behaviour_policy

    @property
    def n(self) -> IntArray:
        """(S, A) the number of samples of each state-action pair."""
        return self.statistics.pair_counts

    @property
    def acts(self) -> BoolArray:
        """(S,) True where the log has any action, so that there is one to recommend."""
        return self.statistics.state_counts > 0

    @property
    def support(self) -> IntArray:
        """(S,) the number of samples of the recommended action."""
        return gather_by_action(self.n, self.policy)

    @property
    def coverage(self) -> float:
        """The fraction of actions that were tried, in the states where any was."""
        return float((self.n[self.acts] > 0).mean())

    @property
    def successor_only(self) -> list[str]:
        """The labels of states that were entered without termination and never left.

        They were not inferred to be terminal. If they are, pass them as `terminal` to `glie.fit`.
        """
        return [self.log.state_labels[s] for s in self.statistics.successor_only_states.tolist()]

    @cached_property
    def model(self) -> MDP:
        """The estimated MDP, which can be solved, trained on or sampled.

        Each pair repeats one of its logged steps at random, so reward noise is preserved.
        """
        return build_empirical_mdp(self.log, self.statistics)

    @cached_property
    def gain(self) -> Estimate:
        """The policy's start value minus that of `behaviour`, estimated by cross-fitting.

        It has a `value`, a 95% `interval`, and the `reason` if there is no interval. It is computed
        when it is first read or printed.

        The log is split in two at random, by whole episodes unless one is over a twentieth of the
        log. Each half selects a policy, the model of the other half evaluates it, and the value is
        the mean of the two results. This tends to understate the gain of `policy`, while the
        in-sample estimate overstates it. The interval spans both, plus a delta-method half-width on
        each side, which grows with the number of steps that lack samples.

        There is no interval with under 120 steps, if every reward is 0, if over 20% of the policy's
        steps lack samples, or if it reaches a successor-only state with a probability over 5%.
        """
        if not self._has_choices:
            return Estimate(0.0, None, "no other action was tried")
        return estimate_held_out_gain(
            self.log,
            self.statistics,
            self.policy,
            lambda statistics, steps: self.method.select_policy(self.log, statistics, steps).policy,
            self.gamma,
            self.method.seed,
        )

    @property
    def verdict(self) -> str:
        """The conclusion from `gain`: "better", "worse", "unclear" or "same".

        It is "better" or "worse" if the interval excludes 0, "same" if the log shows only one
        action in each state, and otherwise "unclear".
        """
        if not self._has_choices:
            return "same"
        low, high = self.gain.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "unclear"

    @property
    def _has_choices(self) -> bool:
        return bool((self.support < self.statistics.state_counts).any())

    @property
    def notes(self) -> tuple[str, ...]:
        """The assumptions and warnings that apply to this fit."""
        messages = [*self.log.notes, *self.statistics.notes]
        rule = self.method.rule
        if rule is not None and rule.needs_chance and self.log.chance is None:
            messages.append("Action probabilities were estimated from action frequencies.")
        if (
            rule is not None
            and (rule.requires_contiguous_steps or rule.looks_ahead)
            and not self.log.episodic
        ):
            messages.append(
                f"{rule.name} needs consecutive steps, but this log does not mark its episodes. "
                "Each discontinuity between rows was read as a truncation."
            )
        if len(unbounded_states := np.flatnonzero(np.isneginf(self.v))):
            names = [self.log.state_labels[s] for s in unbounded_states.tolist()]
            messages.append(
                f"In the model, the policy has unbounded cost from {format_labels(names)}."
            )
        return tuple(messages)

    def get_summary_rows(self) -> list[tuple[str, str]]:
        """Return the (name, value) rows of the printed summary."""
        support = self.support[self.acts]
        low_support_count = np.count_nonzero(support < LOW_SUPPORT_THRESHOLD)
        start = "over the logged starts" if self.log.episodic else "over the logged states"
        return [
            ("log", f"{self.log.format_description()}, γ = {format_setting(self.gamma)}"),
            ("method", str(self.method)),
            ("coverage", f"{self.coverage:.1%} of the actions were tried, in the "
             f"{len(support):,} of {self.log.n_states:,} states where any was"),
            ("support", f"median {np.median(support):,.0f} for a recommended action; under "
             f"{LOW_SUPPORT_THRESHOLD} in {low_support_count:,} of those states"),
            ("start value", f"{format_number(self.start_value)} {start}, in sample"),
            ("held-out gain", str(self.gain)),
            ("verdict", VERDICT_MESSAGES[self.verdict]),
        ]  # fmt: skip

    def to_dict(self, *, with_q: bool = False) -> dict[str, Any]:
        """Return the data that `glie fit --json` prints.

        Tables are keyed by label. A state in which no action was tried has the value 0 and no
        action, and a non-finite value is None.

        Args:
            with_q: Include "q" and "n", the value and the sample count of each pair that was tried.
        """
        states, actions = list(self.log.state_labels), list(self.log.action_labels)
        logged_states, rule = np.flatnonzero(self.acts).tolist(), self.method.rule

        def label_pairs[T](table: list[list[T]]) -> dict[str, dict[str, T]]:
            return {
                states[s]: {actions[a]: table[s][a] for a in np.flatnonzero(self.n[s]).tolist()}
                for s in logged_states
            }

        data: dict[str, object] = {
            **self.log.to_dict(),
            "gamma": self.gamma,
            "caution": self.method.caution,
            "rule": rule and {"name": rule.name, "settings": rule.json_settings},
            "passes": rule and self.method.passes,
            "start_value": to_json_float(self.start_value),
            "gain": self.gain.to_dict(),
            "verdict": self.verdict,
            "coverage": self.coverage,
            "successor_only": self.successor_only,
            "notes": list(self.notes),
            "values": dict(zip(states, map(to_json_float, self.v.tolist()), strict=True)),
            "policy": {states[s]: actions[int(self.policy[s])] for s in logged_states},
            "support": {states[s]: int(self.n[s, self.policy[s]]) for s in logged_states},
            "visits": {states[s]: int(self.statistics.state_counts[s]) for s in logged_states},
        }
        if with_q:
            data["q"] = label_pairs([list(map(to_json_float, row)) for row in self.q.tolist()])
            data["n"] = label_pairs(self.n.tolist())
        return data

    def __reduce__(self) -> tuple[type[Fit], tuple[Log, FitConfig, PolicySelection]]:
        return type(self), (self.log, self.method, self.selection)

    def add(
        self,
        batch: object,
        *,
        columns: str | Mapping[str, str | Sequence[str] | None] | None = None,
        terminal: object = None,
    ) -> Fit:
        """Fit this log and a later batch from scratch, with the same settings.

        Args:
            batch: Anything that `glie.read_log` accepts.
            columns: The column mapping of `batch`, as for `glie.read_log`.
            terminal: The labels of terminal states, as for `glie.read_log`.

        Returns:
            A new fit. This one is unchanged.
        """
        return Fit(get_delegate().append_log(self.log, batch, columns, terminal), self.method)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a file that `glie.load` opens.

        It holds the settings and the whole log, without episode ids, so batches can be added later.
        The file serves as that log in `glie.fit` and `glie.evaluate_log`, and as the estimated
        model wherever a world is expected.

        Args:
            path: The file to write, with the extension ".glie".
            overwrite: Replace an existing file.

        Raises:
            GlieError: If the file exists and `overwrite` is False.
        """
        get_delegate().save_result(self, path, overwrite)

    def report(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a self-contained HTML report of the verdict, the evidence and the policy.

        Args:
            path: The HTML file to write.
            overwrite: Replace an existing file.

        Raises:
            GlieError: If the file exists and `overwrite` is False.
        """
        get_delegate().write_report(self, path, overwrite)

    def export(
        self, path: str | PathLike[str], *, table: str | None = None, overwrite: bool = False
    ) -> None:
        """Write the policy and its tables with their labels, as `Run.export` does.

        Args:
            path: The file to write. Its extension selects the format.
            table: The table to write, as for `Run.export`.
            overwrite: Replace an existing file.

        Raises:
            GlieError: If the file exists and `overwrite` is False.
        """
        get_delegate().export_result(self, path, None, table, overwrite)

    def policy_for(self, world: object, otherwise: ArrayLike | None = None) -> FloatArray:
        """Transfer the policy to a world that has the same labels.

        Args:
            world: Anything that `glie.make` accepts.
            otherwise: (S,) actions or (S, A) probabilities for the states in which the log has no
                action; by default the uniform policy.

        Returns:
            (S, A) action probabilities, indexed like `world`.
        """
        return np.asarray(get_delegate().transfer_policy(self, world, otherwise))

    def __repr__(self) -> str:
        return format_key_value_rows(
            [*self.get_summary_rows(), *(("note", note) for note in self.notes)]
        )
