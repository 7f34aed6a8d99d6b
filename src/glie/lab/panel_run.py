"""One panel's single-seed run, its gap curve, and the explanation of its last update."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glie.evaluation.grade import Grade
from glie.lab.update_explanation import JsonDict, explain_last_update
from glie.rules.base import Rule
from glie.rules.model_based.empirical_model import ModelBasedRule
from glie.training.trainer import Trainer
from glie.training.world_state import TRANSITION
from glie.utils.array_types import FloatArray, Int32Array, NamedArrays
from glie.utils.validation import MAX_COUNT
from glie.worlds.mdp.model import MDP

MAX_CURVE_POINTS = 1_000
# The spacing of curve points is the episode count since the last change, divided by this.
_CURVE_SPACING_DIVISOR = 32
_COUNTER_AND_RNG_FIELDS = (
    "learner.rng",
    "learner.steps",
    "learner.episodes",
    "world_state.rng",
    "world_state.truncation_count",
)
_VALUE_FIELDS = ("learner.q", "learner.q_tables")
_COUNT_FIELDS = (
    "learner.visits",
    "learner.state_visits",
    "learner.update_counts",
    "learner.n_returns",
)


class GapCurvePoint(NamedTuple):
    """The suboptimality of the greedy and behaviour policies after an episode."""

    episode: int
    greedy_gap: float
    behaviour_gap: float


@dataclass(frozen=True)
class History:
    """The past that a panel displays.

    Attributes:
        trajectory: The `TRANSITION` rows of the latest episode.
        config_change_episodes: The episodes at which the configuration changed during training.
        last_update: The result of `explain_last_update` for the last step.
    """

    trajectory: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, TRANSITION))
    gap_curve: tuple[GapCurvePoint, ...] = ()
    config_change_episodes: tuple[int, ...] = ()
    last_update: JsonDict | None = None


class Snapshot(NamedTuple):
    """A restorable copy of a `PanelRun`'s state."""

    arrays: NamedArrays
    history: History

    @property
    def steps(self) -> int:
        return int(self.arrays["learner.steps"][0])

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.arrays.values(), self.history.trajectory))


def grade_run(trainer: Trainer) -> Grade:
    with np.errstate(invalid="ignore"):  # if no goal is reachable, the optimum may be −inf too
        return Grade(trainer)


def _get_state_indices(world: MDP) -> Int32Array:
    assert world.layout
    return world.layout.state_indices


class PanelRun:
    """A run with no budget. Call `explain_last_step` after a series of calls to `advance`."""

    def __init__(self, world: MDP, rule: Rule, seed: int) -> None:
        self.world, self.history = world, History()
        self.trainer = Trainer(world, rule, seed=seed, steps=MAX_COUNT - 1, record=True)
        self._chunk_start: Snapshot | None = None
        self._cached_grade: tuple[list[FloatArray], Grade] | None = None

    @property
    def steps(self) -> int:
        return int(self.trainer.steps[0])

    @property
    def episodes(self) -> int:
        return int(self.trainer.episodes[0])

    def get_grade(self) -> Grade:
        """Return the current grade, cached because most steps change neither policy."""
        policies = [
            self.trainer.compute_policies(exploring=exploring) for exploring in (False, True)
        ]
        if not (self._cached_grade and all(map(np.array_equal, policies, self._cached_grade[0]))):
            self._cached_grade = policies, grade_run(self.trainer)
        return self._cached_grade[1]

    def take_snapshot(self) -> Snapshot:
        arrays = {name: array.copy() for name, array in self.trainer.get_state()[0].items()}
        return Snapshot(arrays, self.history)

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        self.trainer.set_state(snapshot.arrays, None)
        self.history = snapshot.history

    def advance(self, steps: int, episodes: int = MAX_COUNT) -> None:
        """Train until either count is reached, or until the gap curve's next point is due."""
        if self.steps < steps and self.episodes < episodes:
            self._chunk_start, next_episode = self.take_snapshot(), self._get_next_curve_episode()
            self._train(steps, min(episodes, next_episode))
            if self.episodes == next_episode:
                curve = self.history.gap_curve
                points = curve if len(curve) < MAX_CURVE_POINTS else curve[::2]
                self.history = replace(self.history, gap_curve=(*points, self.compute_gap_point()))

    def explain_last_step(self) -> None:
        """Record the last update, by replaying the last chunk to get the state before it."""
        if self._chunk_start is None:
            return
        steps, curve = self.steps, self.history.gap_curve
        self.restore_snapshot(self._chunk_start)
        self._train(steps - 1)
        before, self._chunk_start = self.take_snapshot().arrays, None
        self._train(steps)
        update = explain_last_update(self.trainer, before, self.history.trajectory)
        self.history = replace(self.history, gap_curve=curve, last_update=update)

    def transfer_state_from(self, previous: PanelRun) -> None:
        """Continue from the learned state of `previous`, with this run's world and settings."""
        if previous.steps == 0:
            return
        old_world, (arrays, history) = previous.world, previous.take_snapshot()
        if old_world is not self.world or previous.trainer.rule != self.trainer.rule:
            episodes = sorted({*history.config_change_episodes, previous.episodes})
            history = replace(history, config_change_episodes=tuple(episodes[-MAX_CURVE_POINTS:]))
        if not (
            np.array_equal(_get_state_indices(old_world), _get_state_indices(self.world))
            and np.array_equal(old_world.terminal, self.world.terminal)
        ):
            arrays = self._remap_state(arrays, old_world)
            history = replace(history, trajectory=history.trajectory[:0], last_update=None)
        self.restore_snapshot(Snapshot(arrays, history))

    def _remap_state(self, arrays: NamedArrays, old_world: MDP) -> NamedArrays:
        """Return the state at the start of a new episode, with the values of the shared cells."""
        new_arrays, new_world = self.take_snapshot().arrays, self.world
        old_states, new_states = _get_state_indices(old_world), _get_state_indices(new_world)
        overlap = tuple(map(slice, np.minimum(old_states.shape, new_states.shape)))
        old_states, new_states = old_states[overlap], new_states[overlap]
        is_shared = (
            (old_states >= 0)
            & (new_states >= 0)
            & ~old_world.terminal[old_states]
            & ~new_world.terminal[new_states]
        )
        # A learned model refers to state indices, so it is reset, and its counts with it.
        field_names = (
            _VALUE_FIELDS
            if isinstance(self.trainer.rule, ModelBasedRule)
            else _VALUE_FIELDS + _COUNT_FIELDS
        )
        for name in new_arrays.keys() & field_names:
            new_arrays[name][0, new_states[is_shared]] = arrays[name][0, old_states[is_shared]]
        return new_arrays | {name: arrays[name] for name in _COUNTER_AND_RNG_FIELDS}

    def _train(self, steps: int, episodes: int = MAX_COUNT) -> None:
        self.trainer.run(steps=steps, episodes=episodes, workers=1)
        world_states = self.trainer.runner.world_states
        # A view, because `Trainer.pop_transitions` would copy every buffered episode.
        transitions = world_states["transition_buffer"][0][: world_states["n_transition_buffer"][0]]
        if len(transitions):
            last_episode = transitions["episode"][-1]
            parts = [
                rows[bisect_left(rows["episode"], last_episode) :]
                for rows in (self.history.trajectory, transitions)
            ]
            self.history = replace(self.history, trajectory=np.concatenate(parts))
            world_states["n_transition_buffer"][:] = 0

    def _get_next_curve_episode(self) -> int:
        curve, change_episode = (
            self.history.gap_curve,
            max(self.history.config_change_episodes, default=0),
        )
        last_episode = max(curve[-1].episode if curve else 0, change_episode)
        return last_episode + max((last_episode - change_episode) // _CURVE_SPACING_DIVISOR, 1)

    def compute_gap_point(self) -> GapCurvePoint:
        grade = self.get_grade()
        behaviour_gap = (grade.optimal_value or 0.0) - float(grade.behaviour_value[0])
        return GapCurvePoint(self.episodes, float(grade.gap[0]), behaviour_gap)
