"""One browser tab's session: its configuration, its panel runs, and its checkpoints."""

import time
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from glie.evaluation.optimum import get_optimum
from glie.lab.config import SessionConfig
from glie.lab.panel_run import PanelRun, Snapshot
from glie.utils.validation import MAX_COUNT

MAX_CHECKPOINTS = 300
MAX_CHECKPOINT_BYTES = 48_000_000
UPDATES_PER_CHUNK = 50_000  # one-step updates between deadline checks
MAX_REPLAYED_CHUNKS = 200  # the most that `step_back` replays to undo one step


class SessionCheckpoint(NamedTuple):
    """A point on the timeline. `sequence_number` counts the commands that led to it."""

    config: SessionConfig
    snapshots: list[Snapshot]
    sequence_number: int
    n_bytes: int


class Session:
    """Each change adds a checkpoint. Seeking back keeps later ones until the next change."""

    def __init__(self, config: SessionConfig) -> None:
        self.reset(config)

    def reset(self, config: SessionConfig) -> None:
        """Discard all state, and start with `config`."""
        self.panel_runs, self.config = _create_panel_runs(config), config
        self.checkpoints, self.checkpoint_index = [self._create_checkpoint(0)], 0

    def update_config(self, config: SessionConfig) -> None:
        """Apply `config` during training. A new rule, seed, `n` or `initial_q` resets."""
        if not (
            config.is_compatible_with(self.config)
            and any(panel_run.steps for panel_run in self.panel_runs)
        ):
            self.reset(config)
        elif config != self.config:
            panel_runs = _create_panel_runs(config)
            for panel_run, previous in zip(panel_runs, self.panel_runs, strict=True):
                panel_run.transfer_state_from(previous)
            self.panel_runs, self.config = panel_runs, config
            self._append_checkpoint()

    def advance(
        self,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        until: int | None = None,
        seconds: float = np.inf,
    ) -> None:
        """Train for `steps` or `episodes` more, or `until` an episode, for at most `seconds`."""
        limits = {
            run: (
                run.steps + steps if steps else MAX_COUNT,
                run.episodes + episodes if episodes else until or MAX_COUNT,
            )
            for run in self.panel_runs
        }
        self._train(limits, time.perf_counter() + seconds)
        pairs = zip(self.panel_runs, self.checkpoints[self.checkpoint_index].snapshots, strict=True)
        if any(panel_run.steps != snapshot.steps for panel_run, snapshot in pairs):
            self._append_checkpoint()

    def seek(self, index: int) -> None:
        """Restore the checkpoint at `index`, clipped to the timeline, and its configuration."""
        self.checkpoint_index = min(max(index, 0), len(self.checkpoints) - 1)
        checkpoint = self.checkpoints[self.checkpoint_index]
        self.panel_runs, self.config = _create_panel_runs(checkpoint.config), checkpoint.config
        for panel_run, snapshot in zip(self.panel_runs, checkpoint.snapshots, strict=True):
            panel_run.restore_snapshot(snapshot)

    def step_back(self) -> None:
        """Undo one step or change, or go to the previous checkpoint if it is too far to replay."""
        current = self.checkpoints[self.checkpoint_index]
        self.seek(self.checkpoint_index - 1)
        limits = {
            run: (snapshot.steps - 1, MAX_COUNT)
            for run, snapshot in zip(self.panel_runs, current.snapshots, strict=True)
        }
        replay_steps = max(steps - run.steps for run, (steps, _) in limits.items())
        if (
            self.config is current.config
            and 0 < replay_steps <= MAX_REPLAYED_CHUNKS * self._chunk_steps
        ):
            self._train(limits, np.inf)
            self.checkpoint_index += 1
            self.checkpoints.insert(
                self.checkpoint_index, self._create_checkpoint(current.sequence_number)
            )
            self._prune_checkpoints()

    @property
    def _chunk_steps(self) -> int:
        return int(
            UPDATES_PER_CHUNK
            / max(panel_run.trainer.rule.work_per_step for panel_run in self.panel_runs)
        )

    def _train(self, limits: dict[PanelRun, tuple[int, int]], deadline: float) -> None:
        """Train each run for a chunk, then the one furthest behind, up to its (steps, episodes)."""
        counts_steps = all(episodes == MAX_COUNT for _, episodes in limits.values())
        get_progress, scheduled = (
            attrgetter("steps" if counts_steps else "episodes"),
            self.panel_runs,
        )
        while scheduled:
            for run in scheduled:
                steps, episodes = limits[run]
                run.advance(min(steps, run.steps + self._chunk_steps), episodes)
            unfinished = [
                run
                for run, (steps, episodes) in limits.items()
                if run.steps < steps and run.episodes < episodes
            ]
            scheduled = (
                sorted(unfinished, key=get_progress)[:1] if time.perf_counter() < deadline else []
            )
        for run, (steps, episodes) in limits.items():
            # `explain_last_step` replays the last chunk, so after a timeout make it one step.
            run.advance(min(steps, run.steps + 1), episodes)
            run.explain_last_step()

    def _create_checkpoint(self, sequence_number: int) -> SessionCheckpoint:
        snapshots = [panel_run.take_snapshot() for panel_run in self.panel_runs]
        return SessionCheckpoint(
            self.config, snapshots, sequence_number, sum(snapshot.n_bytes for snapshot in snapshots)
        )

    def _append_checkpoint(self) -> None:
        self.checkpoints[self.checkpoint_index + 1 :] = [
            self._create_checkpoint(self.checkpoints[self.checkpoint_index].sequence_number + 1)
        ]
        self.checkpoint_index += 1
        self._prune_checkpoints()

    def _prune_checkpoints(self) -> None:
        """Drop checkpoints that leave the smallest gap relative to their distance from now."""
        checkpoints = self.checkpoints
        while len(checkpoints) > 4 and (
            len(checkpoints) > MAX_CHECKPOINTS
            or sum(checkpoint.n_bytes for checkpoint in checkpoints) > MAX_CHECKPOINT_BYTES
        ):
            sequence_numbers = np.array([checkpoint.sequence_number for checkpoint in checkpoints])
            distances = np.abs(sequence_numbers[1:-1] - sequence_numbers[self.checkpoint_index])
            costs = (sequence_numbers[2:] - sequence_numbers[:-2]) / (distances + 1)
            # Keep the current checkpoint and its predecessor.
            costs[max(self.checkpoint_index - 2, 0) : self.checkpoint_index] = np.inf
            dropped_index = 1 + int(costs.argmin())
            del checkpoints[dropped_index]
            self.checkpoint_index -= dropped_index < self.checkpoint_index


def _create_panel_runs(config: SessionConfig) -> list[PanelRun]:
    world = config.world.build_world()
    rules = [learner.build_rule() for learner in config.learners]
    get_optimum(world, world.gamma)  # raises if it is unbounded, before the session changes
    panel_runs = [PanelRun(world, rule, config.seed) for rule in rules]
    for panel_run in panel_runs:
        panel_run.trainer.runner.prepare()  # compile now, so that the first step does not wait
    return panel_runs
