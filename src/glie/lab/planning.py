"""Step-by-step value iteration and policy iteration on the lab's world."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from glie.evaluation.optimum import get_optimum
from glie.lab.frames import to_action_bitmasks
from glie.lab.update_explanation import JsonDict
from glie.solvers.bellman import compute_q_values
from glie.solvers.policy_evaluation import evaluate
from glie.solvers.policy_improvement import improve
from glie.solvers.value_iteration import iterate_bellman_backups
from glie.utils.array_types import BoolArray, FloatArray
from glie.utils.policies import compute_greedy_mask, compute_uniform_policy
from glie.worlds.mdp.model import MDP

MAX_VALUE_ITERATIONS = 2_000
MAX_POLICY_ITERATIONS = 100
TOLERANCE = 1e-6


class PlanningStep(NamedTuple):
    """The values and policy after one step, and the values that its backup read."""

    phase: str
    iteration: int
    v: FloatArray
    input_values: FloatArray
    policy: BoolArray


def build_planning_frame(world: MDP, step: int, state: int) -> JsonDict:
    """Return both methods after `step` steps, each with the Bellman backup of `state`."""
    methods = _compute_planning_steps(world)
    state = min(state, world.n_states - 1)
    return {
        "last_step": max(map(len, methods)) - 1,
        "methods": [
            _serialize_step(world, steps, min(step, len(steps) - 1), state) for steps in methods
        ],
    }


@lru_cache(maxsize=2)
def _compute_planning_steps(world: MDP) -> tuple[list[PlanningStep], list[PlanningStep]]:
    return _run_value_iteration(world), _run_policy_iteration(world)


def _run_value_iteration(world: MDP) -> list[PlanningStep]:
    zeros = np.zeros(world.n_states)
    steps = [PlanningStep("start", 0, zeros, zeros, world.legal)]
    for k, (v, _, _) in enumerate(
        islice(iterate_bellman_backups(world, world.gamma, 0.0, zeros), MAX_VALUE_ITERATIONS), 1
    ):
        previous = steps[-1].v
        greedy = compute_greedy_mask(compute_q_values(world, previous, world.gamma), world.legal)
        steps.append(PlanningStep("sweep", k, v, previous, greedy))
        if _compute_max_error(world, v) <= TOLERANCE or np.array_equal(v, previous):
            break
    return steps


def _run_policy_iteration(world: MDP) -> list[PlanningStep]:
    """Start from the uniform policy, as in the textbook. `solve` starts too near the optimum."""
    zeros, policy = np.zeros(world.n_states), world.legal
    steps = [PlanningStep("start", 0, zeros, zeros, policy)]
    for k in range(1, MAX_POLICY_ITERATIONS + 1):
        v = evaluate(world, compute_uniform_policy(policy)).v
        steps.append(PlanningStep("evaluate", k, v, v, policy))
        previous, policy = policy, improve(world, compute_uniform_policy(policy), epsilon=0) > 0
        steps.append(PlanningStep("improve", k, v, v, policy))
        if _compute_max_error(world, v) <= TOLERANCE or np.array_equal(policy, previous):
            break
    return steps


def _compute_max_error(world: MDP, v: FloatArray) -> float:
    optimal_v = get_optimum(world, world.gamma).solution.v
    is_finite = np.isfinite(optimal_v)
    return float(np.abs(v[is_finite] - optimal_v[is_finite]).max(initial=0))


def _serialize_step(world: MDP, steps: list[PlanningStep], index: int, state: int) -> JsonDict:
    step, previous = steps[index], steps[max(index - 1, 0)]
    q = compute_q_values(world, step.input_values, world.gamma)
    if step.phase == "improve":
        is_changed = (step.policy != previous.policy).any(axis=1)
    else:
        is_changed = ~np.isclose(step.v, previous.v, rtol=0, atol=TOLERANCE / 1000)
    error = _compute_max_error(world, step.v)
    return {
        "phase": step.phase,
        "iteration": step.iteration,
        "finished": index == len(steps) - 1,
        "converged": error <= TOLERANCE,
        "error": error,
        "v": step.v.tolist(),
        "greedy_actions": to_action_bitmasks(step.policy | world.terminal[:, None]),
        "changed_states": np.flatnonzero(is_changed).tolist(),
        "state": state,
        "backup": [
            {
                "q": float(q[state, action]),
                "outcomes": _get_backup_terms(world, step.input_values, state, action),
            }
            for action in np.flatnonzero(world.legal[state]).tolist()
        ],
    }


def _get_backup_terms(world: MDP, v: FloatArray, state: int, action: int) -> list[JsonDict]:
    """Return the terms of Σ p·(r + γ·v(s′)), merging those with equal r and v(s′)."""
    offsets, next_state, probability, reward, terminated = world.outcomes
    pair = state * world.n_actions + action
    terms: dict[tuple[float, float], float] = {}
    for i in range(offsets[pair], offsets[pair + 1]):
        term = float(reward[i]), 0.0 if terminated[i] else float(v[next_state[i]])
        terms[term] = terms.get(term, 0.0) + float(probability[i])
    return [{"probability": p, "reward": r, "value": value} for (r, value), p in terms.items()]
