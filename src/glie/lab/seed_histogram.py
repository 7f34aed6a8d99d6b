"""The distribution of greedy values over 1,000 seeds, with each panel's settings and budget."""

import time
from collections.abc import Iterator

import numpy as np

from glie.evaluation.optimum import get_optimum
from glie.lab.panel_run import PanelRun, grade_run
from glie.lab.session import Session
from glie.lab.update_explanation import JsonDict
from glie.training.trainer import Trainer
from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError

SEED_COUNT = 1_000
BIN_COUNT = 24
_UPDATES_PER_SLICE = 2_000_000  # one-step updates between deadline checks
_MAX_BLOCK_ENTRIES = 100_000  # Q entries per block of seeds, which bounds its grading time


class SeedBatch:
    """`SEED_COUNT` consecutive seeds from that of one panel, trained in time slices."""

    def __init__(self, panel_run: PanelRun) -> None:
        self._world, self._rule = panel_run.world, panel_run.trainer.rule
        # Prefer an episode budget, because a trapped run takes many steps for little learning.
        self._budget = (
            {"episodes": panel_run.episodes} if panel_run.episodes else {"steps": panel_run.steps}
        )
        self._first_seed, self._steps = int(panel_run.trainer.seeds[0]), panel_run.steps
        self._panel_value = float(panel_run.get_grade().greedy_value[0])
        self._config_changed = bool(panel_run.history.config_change_episodes)
        self.optimum = get_optimum(panel_run.world, panel_run.trainer.gamma)
        self.greedy_values: list[float] = []
        self.optimal_count = self.trapped_count = 0
        self.time_slices = self._iter_time_slices()

    def _iter_time_slices(self) -> Iterator[bool]:
        steps_per_slice = _UPDATES_PER_SLICE / self._rule.work_per_step
        max_block_size = max(_MAX_BLOCK_ENTRIES // self._world.legal.size, 1)
        block_size = int(
            np.clip(steps_per_slice / self._steps, min(4, max_block_size), max_block_size)
        )
        while (completed_count := len(self.greedy_values)) < SEED_COUNT:
            trainer = Trainer(
                self._world,
                self._rule,
                seed=self._first_seed + completed_count,
                seeds=min(block_size, SEED_COUNT - completed_count),
                steps=self._budget.get("steps"),
                episodes=self._budget.get("episodes"),
            )
            while not trainer.finished:
                trainer.run(steps=trainer.steps + int(steps_per_slice / block_size) + 1)
                yield True
            grade = grade_run(trainer)
            self.greedy_values += grade.greedy_value.tolist()
            self.optimal_count += int(grade.optimal.sum())
            self.trapped_count += int(grade.trapped.sum())

    def summarize_values(self, edges: FloatArray) -> JsonDict:
        values, panel_value = np.array(self.greedy_values), self._panel_value
        with np.errstate(invalid="ignore"):
            is_equal = (values == panel_value) | (
                np.abs(values - panel_value) <= self.optimum.tolerance
            )
        finite_values = values[np.isfinite(values)]
        return {
            "budget": self._budget,
            "config_changed": self._config_changed,
            "completed_count": len(values),
            "optimal_count": self.optimal_count,
            "trapped_count": self.trapped_count,
            "panel_value": panel_value,
            "worse_count": int((~is_equal & (values < panel_value)).sum()),
            "equal_count": int(is_equal.sum()),
            "better_count": int((~is_equal & (values > panel_value)).sum()),
            "infinite_count": len(values) - len(finite_values),
            "bin_counts": np.histogram(finite_values.clip(edges[0], edges[-1]), edges)[0].tolist(),
        }


class SeedHistogram:
    """A `SeedBatch` per panel, scheduled round-robin so that partial results are comparable."""

    def __init__(self, session: Session) -> None:
        if not all(panel_run.steps for panel_run in session.panel_runs):
            raise GlieError(
                "nothing has been learned yet. Play some steps before running the seeds."
            )
        self._batches = [SeedBatch(panel_run) for panel_run in session.panel_runs]

    def run_time_slice(self, seconds: float) -> JsonDict:
        """Train for about `seconds`, and return the results so far."""
        deadline, has_work = time.perf_counter() + seconds, True
        while has_work and time.perf_counter() < deadline:
            has_work = sum(next(batch.time_slices, False) for batch in self._batches) > 0
        edges = self._compute_bin_edges()
        return {
            "done": not has_work,
            "seed_count": SEED_COUNT,
            "value_range": [float(edges[0]), float(edges[-1])],
            "panels": [batch.summarize_values(edges) for batch in self._batches],
        }

    def _compute_bin_edges(self) -> FloatArray:
        """Return bin edges shared by all panels, from the 2nd percentile to the optimum."""
        values = np.concatenate([batch.greedy_values for batch in self._batches])
        values = values[np.isfinite(values)]
        high = float(np.nan_to_num(self._batches[0].optimum.value, neginf=0.0))
        low = float(np.quantile(values, 0.02)) if len(values) else high
        return np.linspace(min(low, high - (abs(high) or 1) / 10), high, BIN_COUNT + 1)
