"""Serializes a session to the JSON frames that the page renders."""

import numpy as np

from glie.evaluation.optimum import get_optimum
from glie.lab.learner_inspection import inspect_learner
from glie.lab.panel_run import PanelRun
from glie.lab.session import Session
from glie.lab.update_explanation import JsonDict
from glie.utils.array_types import BoolArray
from glie.worlds.mdp.model import MDP

MAX_TRAJECTORY_STEPS = 40


def build_frame(session: Session, *, include_world: bool) -> JsonDict:
    """Return the panels' state. `include_world` adds what changes only with the configuration."""
    frame: JsonDict = {
        "panels": [_serialize_panel(panel_run) for panel_run in session.panel_runs],
        "checkpoint_index": session.checkpoint_index,
        "checkpoint_count": len(session.checkpoints),
    }
    if include_world:
        frame |= {
            "setup": session.config.model_dump(),
            "world": _serialize_world(session.panel_runs[0].world),
        }
    return frame


def to_action_bitmasks(action_mask: BoolArray) -> list[int]:
    """Encode each row of a (states, actions) mask as an integer, with bit a for action a."""
    return list((action_mask @ (1 << np.arange(action_mask.shape[1]))).tolist())


def _serialize_world(world: MDP) -> JsonDict:
    assert world.layout
    optimum = get_optimum(world, world.gamma)
    return {
        "state_cells": world.layout.cells.tolist(),
        "state_indices": world.layout.state_indices.tolist(),
        "terminal": world.terminal.tolist(),
        "action_labels": list(world.action_labels),
        "notes": list(world.notes),
        "optimal_value": optimum.value,
        "optimal_q": optimum.solution.q.tolist(),
        "optimal_actions": to_action_bitmasks(optimum.solution.best_actions),
    }


def _serialize_panel(panel_run: PanelRun) -> JsonDict:
    trainer, history, grade = panel_run.trainer, panel_run.history, panel_run.get_grade()
    transitions = history.trajectory[-MAX_TRAJECTORY_STEPS:]
    states = [*transitions["state"].tolist(), *transitions["next_state"][-1:].tolist()]
    agent_state = states[-1] if states else int(panel_run.world.start.argmax())
    return {
        "steps": panel_run.steps,
        "episodes": panel_run.episodes,
        "epsilon": inspect_learner(trainer, state=agent_state).epsilon,
        # Flattened, because one list per state triggers garbage collection during playback.
        "q": trainer.q[0].ravel().tolist(),
        "visits": trainer.visits[0].ravel().tolist(),
        "greedy_actions": to_action_bitmasks(trainer.compute_policies()[0] > 0),
        "agent_state": agent_state,
        "trajectory": states,
        "last_update": history.last_update,
        "greedy_value": float(grade.greedy_value[0]),
        "behaviour_value": float(grade.behaviour_value[0]),
        "optimal": bool(grade.optimal[0]),
        "trapped": bool(grade.trapped[0]),
        "trapped_states": grade.trapped_states(),
        "gap_curve": [*history.gap_curve, panel_run.compute_gap_point()],
        "config_change_episodes": history.config_change_episodes,
    }
