"""Gives a changed world the state indices of the world that it replaces.

A rule's memory may hold state indices anywhere, so the world is reindexed and the learner is not.
"""

from dataclasses import replace

import numpy as np

from glie.utils.array_types import IntArray
from glie.utils.errors import GlieError
from glie.utils.labels import Labels
from glie.worlds.base import SteppedWorld, World
from glie.worlds.grid.layout import GridLayout
from glie.worlds.horizon import apply_horizon
from glie.worlds.mdp.model import MDP, Outcomes

_NO_STATE = -1


def align_world(world: World, previous: World) -> World:
    """Return `world` with the horizon of `previous`, and each shared state at its previous index.

    Two maps of the same size may differ in their walls. A new cell then gets a new index, and a
    cell that has become a wall remains a state that no transition enters or leaves.

    Raises:
        GlieError: If the worlds differ in their kind, horizon, actions or states.
    """
    if previous.horizon is not None and world.horizon is None:
        world = apply_horizon(world, previous.horizon)
    if reason := _describe_mismatch(world, previous):
        raise GlieError(
            f"the run cannot continue in {world.name}: {reason}. A changed world must have the "
            "same states and actions; to transfer values to another, train with initial_q."
        )
    if world.model is None or previous.model is None or world.state_labels == previous.state_labels:
        return world
    return _reindex_states(world.model, previous.model)


def has_same_dynamics(world: World, previous: World) -> bool:
    """Return whether an aligned world is `previous`, or an equal model with its time limit."""
    if world.model is None or previous.model is None:
        return world is previous
    arrays = ((*model.outcomes, model.start) for model in (world.model, previous.model))
    return world.max_steps == previous.max_steps and all(map(np.array_equal, *arrays))


def _describe_mismatch(world: World, previous: World) -> str | None:
    if (kind := _describe_kind(world)) != (previous_kind := _describe_kind(previous)):
        return f"it is {kind}, and the run's world is {previous_kind}"
    if world.horizon != previous.horizon:
        return f"its horizon is {world.horizon}, not {previous.horizon}"
    if world.action_labels != previous.action_labels:
        return f"its actions are {world.action_labels!r}, not {previous.action_labels!r}"
    if (layout := _get_cell_layout(world)) and (previous_layout := _get_cell_layout(previous)):
        sizes = ["{} × {}".format(*each.shape) for each in (layout, previous_layout)]
        return None if sizes[0] == sizes[1] else f"its map is {sizes[0]}, not {sizes[1]}"
    labels, previous_labels = world.state_labels, previous.state_labels
    if getattr(world, "grows", False) or labels == previous_labels:
        return None
    if len(labels) != len(previous_labels):
        return f"it has {len(labels):,} states, not {len(previous_labels):,}"
    if missing := [label for label in previous_labels if label not in labels]:
        return f'it has no state "{missing[0]}"'
    return None if world.model else "its states are in another order"


def _describe_kind(world: World) -> str:
    if world.model:
        return "a model"
    if not isinstance(world, SteppedWorld):
        return "a game"
    return f"a world with {'undeclared states' if world.grows else 'declared states but no model'}"


def _get_cell_layout(world: World) -> GridLayout | None:
    """Return the layout of a world whose states are labelled by their cells."""
    layout = world.model and world.model.layout
    return (
        layout if layout and world.state_labels.has_formatter(layout.format_state_label) else None
    )


def _reindex_states(model: MDP, previous: MDP) -> MDP:
    labels = list(dict.fromkeys([*previous.state_labels, *model.state_labels]))
    # For each state of the result, its index in `model`.
    sources = np.array([model.state_labels.index_by_label.get(key, _NO_STATE) for key in labels])
    is_present = sources != _NO_STATE
    layout = model.layout
    if layout is not None:
        cells = layout.cells[sources]
        if previous.layout is not None:
            cells[~is_present] = previous.layout.cells[np.flatnonzero(~is_present)]
        layout = replace(layout, state_cells=cells)
    has_cell_labels = _get_cell_layout(model) is not None
    return MDP(
        _reindex_outcomes(model, sources),
        np.where(is_present, model.start[sources], 0.0),
        layout=layout,
        states=None if isinstance(model.states, range) else [model.states[s] for s in sources],
        actions=model.actions,
        name=model.name,
        state_labels=Labels(len(labels), layout.format_state_label)
        if layout and has_cell_labels
        else previous.state_labels,
        action_labels=model.action_labels,
        gamma=model.gamma,
        max_steps=model.max_steps,
        notes=model.notes,
    )


def _reindex_outcomes(model: MDP, sources: IntArray) -> Outcomes:
    outcomes, is_present = model.outcomes, sources != _NO_STATE
    targets = np.empty(model.n_states, np.int32)
    targets[sources[is_present]] = np.flatnonzero(is_present)
    first_rows = outcomes.offsets[:-1].reshape(model.legal.shape)[sources].ravel()
    pair_sizes = np.diff(outcomes.offsets).reshape(model.legal.shape)[sources] * is_present[:, None]
    offsets = np.concatenate([[0], pair_sizes.cumsum()])
    rows = np.arange(offsets[-1]) + (first_rows - offsets[:-1]).repeat(pair_sizes.ravel())
    return Outcomes(
        offsets,
        targets[outcomes.next_state[rows]],
        outcomes.probability[rows],
        outcomes.reward[rows],
        outcomes.terminated[rows],
    )
