"""Slow, straightforward reference solvers, and generators of MDPs to test with."""

import itertools
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from glie.worlds.mdp.model import MDP

# At a discount this near 1, rational arithmetic gives the undiscounted value, or a huge one.
ALMOST_ONE = 1 - Fraction(1, 10**40)


def build_mdp(rows, start=None):
    """Return an MDP of (state, action, next state, probability, reward, terminated) rows."""
    columns = [np.array(column) for column in zip(*rows, strict=True)]
    n = max(columns[0].max(), columns[2].max()) + 1
    return MDP.from_outcomes(
        *columns[:5],
        columns[5].astype(bool),
        start=np.eye(1, n)[0] if start is None else start,
        state_labels=[f"s{s}" for s in range(n)],
        action_labels=[f"a{a}" for a in range(columns[1].max() + 1)],
    )


def build_random_mdp(seed, n=4, n_actions=2, rewards=(-2, -1, 0, 0, 1), termination_rate=0.15):
    """Return an MDP with few outcomes and rewards, so ties, cycles and dead ends are common."""
    rng = np.random.default_rng(seed)
    splits = [[1.0], [1.0], [0.5, 0.5], [0.25, 0.75], [0.25, 0.25, 0.5]]
    rows = [
        (s, a, rng.integers(n), p, rng.choice(rewards), rng.random() < termination_rate)
        for s in range(n)
        for a in rng.permutation(n_actions)[: n_actions - (rng.random() < 0.25)]
        for p in splits[rng.integers(len(splits))]
    ]
    return build_mdp(rows, start=np.full(n, 1 / n))


def add_potential_shaping(mdp, seed):
    """Return `mdp` with potential-based shaping, which gives zero-gain cycles mixed rewards."""
    _, next_state, _, reward, terminated = mdp.outcomes
    potential = np.random.default_rng(seed).integers(-3, 4, mdp.n_states)
    state, action = get_outcome_pairs(mdp)
    reward = reward + potential[next_state] * ~terminated - potential[state]
    rows = zip(state, action, next_state, mdp.outcomes.probability, reward, terminated, strict=True)
    return build_mdp(list(rows), mdp.start)


def get_outcome_pairs(mdp):
    pair = np.repeat(np.arange(mdp.legal.size), np.diff(mdp.outcomes.offsets))
    return np.divmod(pair, mdp.n_actions)


def to_dense(mdp):
    """Return (S, A, S) probabilities of continuing, and (S, A) expected rewards."""
    _, next_state, probability, reward, terminated = mdp.outcomes
    transitions, rewards = np.zeros((*mdp.legal.shape, mdp.n_states)), np.zeros(mdp.legal.shape)
    np.add.at(transitions, (*get_outcome_pairs(mdp), next_state), probability * ~terminated)
    np.add.at(rewards, get_outcome_pairs(mdp), probability * reward)
    return transitions, rewards


def build_dense_chain(mdp, policy):
    transitions, rewards = to_dense(mdp)
    return np.einsum("sa,sat->st", policy, transitions), (policy * rewards).sum(axis=1)


def compute_values(mdp, policy, gamma):
    """Solve by Gauss-Jordan elimination in fractions. Probabilities must be exact in binary."""
    transitions, rewards = build_dense_chain(mdp, policy)
    n, discount = len(rewards), ALMOST_ONE if gamma == 1 else Fraction(gamma)
    rows = [
        [(i == j) - discount * Fraction(transitions[i, j]) for j in range(n)]
        + [Fraction(rewards[i])]
        for i in range(n)
    ]
    for i in range(n):
        rows[i] = [x / rows[i][i] for x in rows[i]]
        for j in range(n):
            if j != i and rows[j][i]:
                rows[j] = [x - rows[j][i] * y for x, y in zip(rows[j], rows[i], strict=True)]
    v = np.array([float(row[-1]) for row in rows])
    return np.where(np.abs(v) > 1e25, np.copysign(np.inf, v), v.round(25))


def iter_policies(mdp, epsilon=0.0):
    uniform = mdp.legal / mdp.legal.sum(axis=1, keepdims=True)
    for actions in itertools.product(*map(np.flatnonzero, mdp.legal)):
        yield (1 - epsilon) * np.eye(mdp.n_actions)[list(actions)] + epsilon * uniform


def compute_optimum(mdp, gamma, epsilon=0.0):
    return np.max(
        [compute_values(mdp, policy, gamma) for policy in iter_policies(mdp, epsilon)], axis=0
    )


def find_recurrent_states(mdp, policy):
    """Return the states of the closed classes that are reachable from the start."""
    transitions, _ = build_dense_chain(mdp, policy)
    reaches = np.linalg.matrix_power(np.eye(len(transitions)) + transitions, len(transitions)) > 0
    can_terminate = reaches @ (transitions.sum(axis=1) < 1 - 1e-9)
    return np.flatnonzero(
        ((mdp.start > 0) @ reaches) & ~can_terminate & (reaches <= reaches.T).all(axis=1)
    )


def sample_policy(mdp, seed):
    """Return a policy whose probabilities are multiples of 1/8, many of them 0."""
    rng = np.random.default_rng(seed)
    weights = mdp.legal * (rng.random(mdp.legal.shape) ** 6 + 1e-9)
    return rng.multinomial(8, weights / weights.sum(axis=1, keepdims=True)) / 8


def build_gymnasium_mdp(name):
    import gymnasium

    env = gymnasium.make(name).unwrapped
    rows = [
        (s, a, next_state, p, r, terminated)
        for s, actions in env.P.items()
        for a, outcomes in actions.items()
        for p, next_state, r, terminated in outcomes
    ]
    return build_mdp(rows, env.initial_state_distrib)


def build_structured_mdp(shape, n, seed):
    """Return an MDP of a given graph `shape`. `seed` sets rewards, terminations, masks, order."""
    rng = np.random.default_rng(seed)
    size, side = (n, 3, rng.integers(1, 4)), int(n**0.5)
    s = np.arange(n)[:, None, None]
    next_state = {
        "random": rng.integers(n, size=size),
        "chain": s + rng.integers(-1, 2, size),
        "grid": s + rng.choice([-side, -1, 0, 1, side], size),
        "hub": (s + 1) * (rng.random(size) < 0.7),
        "islands": s // 7 * 7 + rng.integers(7, size=size),
    }[shape].clip(0, n - 1)
    rewards = [rng.normal(size=size), -np.ones(size), rng.random(size) < 0.01, rng.random(size) + 5]
    permutation = rng.permutation(n) if rng.random() < 0.3 else np.arange(n)
    terminal = 1 + np.flatnonzero(rng.random(n - 1) < rng.choice([0, 0.02]))
    legal = (rng.random((n, 3, 1)) < rng.choice([0.6, 1])) | (np.arange(3)[:, None] == s % 3)
    *columns, is_legal = np.broadcast_arrays(
        permutation[s],
        np.arange(3)[:, None],
        permutation[next_state],
        rng.dirichlet(np.ones(size[2]), size[:2]),
        rewards[rng.integers(4)] * 1.0,
        rng.random(size) < rng.choice([0, 0.01]),
        legal,
    )
    labels = {"state_labels": range(n), "action_labels": range(3)}
    return MDP.from_outcomes(*(c[is_legal] for c in columns), start=0, terminal=terminal, **labels)


def compute_sparse_q(mdp, v, gamma):
    _, next_state, probability, reward, terminated = mdp.outcomes
    q = np.where(mdp.legal, 0.0, -np.inf)
    np.add.at(
        q, get_outcome_pairs(mdp), probability * (reward + gamma * v[next_state] * ~terminated)
    )
    return q


def compute_sparse_values(mdp, policy, gamma):
    state, action = get_outcome_pairs(mdp)
    is_selected, n = action == policy[state], mdp.n_states
    next_state, p, reward, terminated = (column[is_selected] for column in mdp.outcomes[1:])
    transitions = sparse.csc_array(
        (gamma * p * ~terminated, (state[is_selected], next_state)), (n, n)
    )
    rewards = np.bincount(state[is_selected], p * reward, n)
    return spsolve(sparse.eye_array(n, format="csc") - transitions, rewards)


def compute_sparse_optimum(mdp, gamma):
    policy = mdp.legal.argmax(axis=1)
    while True:
        v = compute_sparse_values(mdp, policy, gamma)
        q = compute_sparse_q(mdp, v, gamma)
        is_improvable = q.max(axis=1) > q[np.arange(len(v)), policy] + 1e-14 * np.abs(v).max()
        if not is_improvable.any():
            return v
        policy = np.where(is_improvable, q.argmax(axis=1), policy)
