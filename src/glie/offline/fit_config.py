"""The settings of a fit, and the policy selection that they define."""

from dataclasses import dataclass
from typing import NamedTuple

from glie.offline.log import Log
from glie.offline.pessimism import (
    DEFAULT_CAUTION,
    select_pessimistic_policy,
    select_pessimistic_policy_from_q,
)
from glie.offline.replay import replay_log
from glie.offline.sufficient_statistics import LogStatistics
from glie.rules.base import Rule
from glie.training.trainer import MAX_SEED
from glie.utils.array_types import BoolArray, FloatArray, IntArray
from glie.utils.errors import GlieError
from glie.utils.formatting import format_setting
from glie.utils.validation import check_float, check_integer
from glie.worlds.base import DEFAULT_GAMMA


class PolicySelection(NamedTuple):
    """(S,) actions, and the Q-table of the replayed rule if there is one."""

    policy: IntArray
    q_table: FloatArray | None


@dataclass(frozen=True)
class FitConfig:
    """How a policy is selected from a log. The fields are the arguments of `glie.fit`."""

    gamma: float = DEFAULT_GAMMA
    caution: float = DEFAULT_CAUTION
    rule: Rule | None = None
    passes: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            gamma=check_float("gamma", self.gamma, 0, 1),
            caution=check_float("caution", self.caution, 0, 100),
            passes=check_integer("passes", self.passes, 1, 10**9),
            seed=check_integer("seed", self.seed, 0, MAX_SEED),
        )
        if self.rule is None and self.passes != 1:
            raise GlieError(f"passes={self.passes} applies only to replay. Set rule as well.")

    def select_policy(
        self, log: Log, statistics: LogStatistics, step_mask: BoolArray | None
    ) -> PolicySelection:
        """Select a policy from the steps in `step_mask` (None for all) and their `statistics`."""
        if self.rule is None:
            return PolicySelection(
                select_pessimistic_policy(statistics, self.gamma, self.caution), None
            )
        log = log if step_mask is None else log.select_steps(step_mask)
        q = replay_log(log, statistics, self.rule, self.gamma, self.passes, self.seed)
        return PolicySelection(
            select_pessimistic_policy_from_q(statistics, q, self.gamma, self.caution), q
        )

    def __str__(self) -> str:
        source = "a maximum-likelihood model, solved exactly"
        if self.rule is not None:
            source = f"{self.passes:,} {'passes' if self.passes > 1 else 'pass'} of {self.rule!r}"
        selection = (
            f"with caution {format_setting(self.caution)}" if self.caution else "by point estimates"
        )
        return f"{source}; actions chosen {selection}"
