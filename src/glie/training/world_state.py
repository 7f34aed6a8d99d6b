"""Each seed's current state in the world, its step limits and its episode statistics."""

from collections.abc import Mapping

import numpy as np

from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import assume_nonnegative, expect_false
from glie.kernels.learner import NO_INDEX, Learner, Step
from glie.kernels.random import RandomStream, derive_rng_states
from glie.kernels.struct_array import StructArray, Table
from glie.kernels.structs import append_row, has_full_list
from glie.training.interaction import update_learner
from glie.training.struct_types import Record
from glie.utils.array_types import IntArray

CURVE_POINTS = 1024
TRANSITION = np.dtype(
    [
        ("episode", np.int64),
        ("state", np.int64),
        ("action", np.int64),
        ("reward", np.float64),
        ("next_state", np.int64),
        ("chance", np.float64),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
    ],
    align=True,
)


def create_world_states(
    seeds: IntArray,
    time_limit: int,
    *,
    record: bool,
    state: Mapping[str, Table | float] = {},
    settings: Mapping[str, object] = {},
    constants: Mapping[str, object] = {},
    kernels: Mapping[str, object] = {},
) -> StructArray:
    """Return one struct per seed. The mappings add the members that one runner needs."""
    world_states = StructArray(
        len(seeds),
        state={
            "rng": 0,
            "state": NO_INDEX,
            "episode_return": 0.0,
            "truncation_count": 0,
            # Sums of return and length over bins of 2**curve_shift episodes.
            "curve": Table((CURVE_POINTS, 2)),
            "curve_shift": 0,
            "transition_buffer": Table((1024 if record else 1,), TRANSITION, grows=True),
            **state,
        },
        settings={
            "time_limit": time_limit,
            "step_limit": 0,
            "episode_limit": 0,
            "action": NO_INDEX,
            **settings,
        },
        constants={"is_recording": record, **constants},
        kernels={"prefetch_transition": _skip_prefetch, **kernels},
    )
    world_states["rng"][:] = derive_rng_states(seeds, RandomStream.WORLD)
    return world_states


@kernel
def _skip_prefetch(world_state: Record, learner: Learner, state: int, action: int) -> None:
    """Do nothing."""


@kernel
def process_transition(
    learner: Learner,
    world_state: Record,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> bool:
    """Learn from the outcome of `action`, and return whether the episode ended.

    Setting `step_limit` to 0 pauses the seed, so that the scheduler can grow a full list.
    """
    length = learner.age + 1
    truncated = (truncated or length >= world_state.time_limit) and not terminated
    probability = learner.pending_probability if learner.stores_probability else 1.0
    state = assume_nonnegative(world_state.state)
    step = Step(state, action, reward, next_state, NO_INDEX, terminated, truncated, probability)
    if world_state.is_recording:
        _record_transition(world_state, learner.episodes, step)
    update_learner(learner, step)
    if has_full_list(learner):
        world_state.step_limit = 0
    world_state.episode_return += reward
    world_state.state = next_state
    if expect_false(terminated or truncated):
        add_to_curve(world_state, learner.episodes - 1, length)
        world_state.truncation_count += truncated
        world_state.state = NO_INDEX
        if learner.episodes >= world_state.episode_limit:
            world_state.step_limit = 0
        return True
    return False


@kernel
def add_to_curve(world_state: Record, episode: int, length: int) -> None:
    """Add `episode_return` and `length` to the bin of `episode`, and reset `episode_return`."""
    curve = world_state.curve
    if expect_false(episode >> world_state.curve_shift == CURVE_POINTS):
        # All bins are in use. Merging adjacent pairs frees half of them.
        world_state.curve_shift += 1
        for i in range(CURVE_POINTS):
            for j in range(2):
                curve[i, j] = curve[2 * i, j] + curve[2 * i + 1, j] if 2 * i < CURVE_POINTS else 0.0
    point = assume_nonnegative(episode >> world_state.curve_shift)
    curve[point, 0] += world_state.episode_return
    curve[point, 1] += length
    world_state.episode_return = 0.0


@kernel
def _record_transition(world_state: Record, episode: int, step: Step) -> None:
    row = append_row(world_state, "transition_buffer")
    row.episode, row.state, row.action, row.reward = episode, step.state, step.action, step.reward
    row.next_state, row.chance = step.next_state, step.chance
    row.terminated, row.truncated = step.terminated, step.truncated
    if has_full_list(world_state):
        world_state.step_limit = 0
