"""Validates a user's policy against a world."""

import numpy as np
from numpy.typing import ArrayLike

from glie.utils.array_types import BoolArray, FloatArray
from glie.utils.errors import GlieError
from glie.utils.labels import Labels
from glie.utils.validation import to_float_array
from glie.worlds.base import World

PROBABILITY_SUM_TOLERANCE = 1e-6  # admits the rounding error of float32


def make_unlabeled_world(n_states: int, n_actions: int) -> World:
    """Return a world that has only a size."""
    return World(name="world", state_labels=Labels(n_states), action_labels=Labels(n_actions))


def get_action_mask(world: World) -> BoolArray:
    """Return the (S, A) mask of legal actions, which is all True if `world` has no model."""
    model = world.model
    return np.ones((world.n_states, world.n_actions), np.bool_) if model is None else model.legal


def to_action_probabilities(world: World, policy: ArrayLike, where: str = "policy") -> FloatArray:
    """Convert (S,) actions or (S, A) probabilities to validated (S, A) probabilities.

    The rows of terminal states are 0. `where` names the policy in error messages.
    """
    table, legal = to_float_array(where, policy), get_action_mask(world)
    terminal = np.zeros(len(legal), np.bool_) if world.model is None else world.model.terminal
    n_states, n_actions = legal.shape

    def build_error(state: int, problem: str) -> GlieError:
        return GlieError(f'{where}, state "{world.state_labels[int(state)]}": {problem}')

    if table.shape == (n_states,):
        actions = np.where(terminal, 0, table)
        for s in np.flatnonzero(~np.isin(actions, np.arange(n_actions)))[:1]:
            raise build_error(s, f"{table[s]:g} is not an action. Use 0 to {n_actions - 1}.")
        table = actions[:, None] == np.arange(n_actions)
    elif table.shape != (n_states, n_actions):
        raise GlieError(
            f"{where} has the shape {table.shape}. Give ({n_states},) actions or ({n_states}, "
            f"{n_actions}) probabilities; a time-dependent policy needs a matching horizon."
        )
    probabilities, labels = np.where(terminal[:, None], 0.0, table), world.action_labels
    for s, a in np.argwhere(~(probabilities >= 0))[:1]:
        raise build_error(
            s, f'action "{labels[a]}" has the chance {probabilities[s, a]:g}. Use 0 to 1.'
        )
    for s, a in np.argwhere((probabilities > 0) & ~legal)[:1]:
        legal_labels = ", ".join(f'"{labels[b]}"' for b in np.flatnonzero(legal[s])[:10])
        raise build_error(s, f'action "{labels[a]}" is not legal there. Use {legal_labels}.')
    sums = probabilities.sum(axis=1) + terminal
    for s in np.flatnonzero(np.abs(sums - 1) > PROBABILITY_SUM_TOLERANCE)[:1]:
        raise build_error(s, f"the chances sum to {sums[s]:.7g}, not 1.")
    return np.asarray(probabilities / sums[:, None])
