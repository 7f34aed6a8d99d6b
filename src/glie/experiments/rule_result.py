"""The per-seed results of one rule or setting, and tables and rankings of several."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from glie.evaluation.statistics import (
    MIN_SEEDS_FOR_INTERVAL,
    IntervalEstimate,
    SummaryStatistics,
    compute_dense_ranks,
    compute_summary_statistics,
    estimate_proportion,
)
from glie.experiments.metrics import METRICS, PROPORTION_NAMES, Metric, Scores
from glie.rules.base import Rule
from glie.utils.array_types import FloatArray, IntArray
from glie.utils.formatting import format_count, format_number, to_json_float

if TYPE_CHECKING:
    import polars as pl


class RuleResult:
    """The per-seed results of one rule or setting. Confidence intervals are computed on first use.

    Attributes:
        name: Its name in tables.
        rule: The rule.
        seeds: (seeds,) the seed values.
        scores: Each metric, count and flag by name, as a (seeds,) array.
        metric: The metric that ranks it.
    """

    def __init__(
        self, name: str, rule: Rule, seeds: IntArray, scores: Scores, metric: Metric
    ) -> None:
        self.name, self.rule, self.seeds = name, rule, seeds
        self.scores, self.metric = scores, metric
        self._summaries: dict[str, SummaryStatistics] = {}

    def summarize_metric(self, metric: str | None = None) -> SummaryStatistics:
        """Return the `mean`, `iqm` and `failed` count of a metric.

        Args:
            metric: A key of `scores`; by default the ranking metric.
        """
        name = metric or self.metric.name
        if name not in self._summaries:
            self._summaries[name] = compute_summary_statistics(self.scores[name])
        return self._summaries[name]

    @property
    def mean(self) -> IntervalEstimate:
        """The mean of the ranking metric over the seeds where it is finite."""
        return self.summarize_metric().mean

    @property
    def iqm(self) -> IntervalEstimate:
        """The interquartile mean of the same values, which is robust to outliers."""
        return self.summarize_metric().iqm

    @property
    def failed(self) -> int:
        """The number of seeds with no finite value, such as those trapped at γ = 1."""
        return int((~np.isfinite(self.scores[self.metric.name])).sum())

    @cached_property
    def shares(self) -> dict[str, IntervalEstimate]:
        """The proportions of "optimal" and "trapped" seeds, or for a game of "converged" ones.

        They have Wilson intervals. The dict is empty without a model.
        """
        return {
            name: estimate_proportion(self.scores[name])
            for name in PROPORTION_NAMES
            if name in self.scores
        }

    def format_cells(self) -> dict[str, str]:
        """Return a row of the printed table, by column heading."""
        cells = {
            "mean": self.mean.to_string(format_score),
            "interquartile mean": self.iqm.to_string(format_score),
        }
        if self.failed:
            values = self.scores[self.metric.name]
            cells["left out"] = (
                f"{self.failed:,} at {format_number(values[~np.isfinite(values)][0])}"
            )
        return cells | {name: f"{self.scores[name].mean():.0%}" for name in self.shares}

    def format_summary(self) -> str:
        """Return the cells of `format_cells` on one line."""
        return ", ".join(f"{heading} {text}" for heading, text in self.format_cells().items())

    def to_dict(self, *, seeds: bool = True) -> dict[str, object]:
        """Return the statistics as strict JSON data.

        Args:
            seeds: Include each seed's values.
        """
        data: dict[str, object] = {
            "name": self.name,
            "rule": self.rule.name,
            "settings": self.rule.json_settings,
            "mean": self.mean.to_dict(),
            "iqm": self.iqm.to_dict(),
            "failed": self.failed,
            **{name: estimate.to_dict() for name, estimate in self.shares.items()},
        }
        if seeds:
            columns = {"seed": self.seeds.tolist()} | {
                name: list(map(to_json_float, column.tolist()))
                if name in METRICS
                else column.tolist()
                for name, column in self.scores.items()
            }
            rows = zip(*columns.values(), strict=True)
            data["seeds"] = [dict(zip(columns, row, strict=True)) for row in rows]
        return data

    def __repr__(self) -> str:
        seeds = format_count(len(self.seeds), "seed")
        return f"<{self.name}: {self.metric.label} over {seeds}: {self.format_summary()}>"


def format_score(value: float) -> str:
    """Return `value` with four significant digits, which is more than the seeds can resolve."""
    return format_number(float(f"{value:.4g}")) if abs(value) < 1e4 else f"{value:,.0f}"


def compute_finite_mean(values: FloatArray) -> float:
    """Return the mean of the finite values, or the first value if none is finite."""
    finite = values[np.isfinite(values)]
    return float(finite.mean() if len(finite) else values[0])


def rank_results(results: Sequence[RuleResult]) -> list[int]:
    """Return indices into `results`: fewest failed seeds first, then the best mean of the others.

    Ties, such as settings that always end optimal, go to the best online return.
    """
    means = [compute_finite_mean(r.metric.get_signed_scores(r.scores)) for r in results]
    returns = [compute_finite_mean(r.scores.get("online_return", np.zeros(1))) for r in results]
    keys = (
        -compute_dense_ranks(np.array(returns)),
        -compute_dense_ranks(np.array(means)),
        [result.failed for result in results],
    )
    return [int(index) for index in np.lexsort(np.array(keys))]


def collect_warnings(results: Sequence[RuleResult]) -> list[str]:
    """Return the caveats that apply to the statistics of `results`."""
    first, warnings = results[0], []
    if any(result.failed for result in results):
        warnings.append(
            f"Seeds with no finite {first.metric.label} ({first.metric.failure_cause}) are left "
            "out of the means, and rank below all others."
        )
    if len(first.seeds) < MIN_SEEDS_FOR_INTERVAL:
        warnings.append(f"Intervals and tests need at least {MIN_SEEDS_FOR_INTERVAL} seeds.")
    return warnings


def build_seed_table(results: Sequence[RuleResult], metadata: pl.DataFrame) -> pl.DataFrame:
    """Return one row per result and seed, each starting with the result's row of `metadata`."""
    import polars as pl

    frames = [pl.DataFrame({"seed": result.seeds, **result.scores}) for result in results]
    result_indices = np.repeat(np.arange(len(results)), [len(result.seeds) for result in results])
    return metadata[result_indices].hstack(pl.concat(frames, how="diagonal"))


def build_summary_table(results: Sequence[RuleResult], metadata: pl.DataFrame) -> pl.DataFrame:
    """Return one row per result, starting with its row of `metadata`."""
    import polars as pl

    def build_row(result: RuleResult) -> dict[str, object]:
        cells: dict[str, object] = {"metric": result.metric.name, "seeds": len(result.seeds)}
        for name, estimate in {"mean": result.mean, "iqm": result.iqm, **result.shares}.items():
            cells |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        return cells | {"failed": result.failed}

    return metadata.hstack(
        pl.DataFrame(map(build_row, results), infer_schema_length=None).fill_nan(None)
    )
