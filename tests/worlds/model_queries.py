"""Queries a model by its state and action labels."""

from collections import defaultdict


def get_outcomes(world, state, action):
    """Return {(next state, reward, terminated): probability}, with duplicate outcomes summed."""
    pair = world.state_labels.find(state) * world.n_actions + world.action_labels.find(action)
    offsets, next_state, probability, reward, terminated = world.outcomes
    totals = defaultdict(float)
    for i in range(offsets[pair], offsets[pair + 1]):
        key = world.state_labels[int(next_state[i])], float(reward[i]), bool(terminated[i])
        totals[key] += probability[i]
    return dict(totals)


def index_by_label(world, values):
    """Return {state label: value}."""
    return dict(zip(world.state_labels, values, strict=True))
