"""Reachability in the transition graph of an MDP. Rewards are ignored."""

import numpy as np
from numpy.typing import NDArray

from glie.backends.cpu.compiler import compiled
from glie.solvers.markov.chain import build_policy_chains
from glie.utils.array_types import BoolArray, FloatArray, Int32Array, IntArray
from glie.worlds.mdp.model import MDP


def find_reachable_states(mdp: MDP) -> tuple[BoolArray, bool]:
    """Return the mask of states that some policy reaches, and whether any policy can terminate."""
    chains = build_policy_chains(mdp, mdp.legal[None].astype(np.float64), np.flatnonzero(mdp.start))
    reached = np.zeros(mdp.n_states, np.bool_)
    reached[chains.state] = True
    return reached, bool(chains.chain.exit_probability.any())


class PredecessorGraph:
    """The state-action pairs that lead to each state. Terminations lead to an extra state, S."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        offsets, next_state, _, _, terminated = mdp.outcomes
        self._offsets = np.zeros(mdp.n_states + 3, np.int64)
        index_dtype = np.int32 if len(offsets) < 2**31 else np.int64
        self._pairs: NDArray[np.signedinteger] = np.empty(len(next_state), index_dtype)
        _build_reverse_edges(offsets, next_state, terminated, self._offsets, self._pairs)

    def find_terminating_actions(self) -> BoolArray:
        """Return the (S, A) mask of actions that can terminate the episode in one step."""
        can_terminate = np.zeros(self.mdp.legal.size, np.bool_)
        can_terminate[self._pairs[self._offsets[-3] : self._offsets[-2]]] = True
        return can_terminate.reshape(self.mdp.legal.shape)

    def search_backward(
        self, allowed: BoolArray, roots: IntArray
    ) -> tuple[IntArray, IntArray, IntArray]:
        """Search breadth first from `roots`, backward along `allowed` actions.

        Returns:
            The states in order of discovery, each state's distance (−1 if it was not reached), and
            an action that can reduce that distance.
        """
        n = self.mdp.n_states + 1
        order, distance, action = np.empty(n, np.int64), np.full(n, -1), np.zeros(n, np.int64)
        order[: len(roots)], distance[roots] = roots, 0
        queue_length = _search_breadth_first(
            self._offsets, self._pairs, allowed, len(roots), order, distance, action
        )
        return order[:queue_length], distance[:-1], action[:-1]

    def compute_reachability_policy(
        self, allowed: BoolArray, target_states: BoolArray
    ) -> tuple[BoolArray, IntArray]:
        """Return the states that can terminate or reach `target_states`, and a policy that does.

        Among the `allowed` actions that can reduce the distance, the policy takes the one with the
        least expected distance.
        """
        _, distance, policy = self.search_backward(
            allowed, np.append(np.flatnonzero(target_states), self.mdp.n_states)
        )
        offsets, next_state, probability, _, terminated = self.mdp.outcomes
        _select_nearest_actions(
            offsets, next_state, probability, terminated, allowed, distance, policy
        )
        return distance >= 0, policy

    def prune_unsafe_actions(
        self, allowed: BoolArray, target_states: BoolArray | bool = False
    ) -> BoolArray:
        """Return `allowed` without the actions that can lead to a dead end.

        A dead end is a state outside `target_states` that has no remaining action.
        """
        allowed = allowed.copy()
        action_counts = allowed.sum(axis=1) + target_states
        dead_ends = np.flatnonzero(action_counts == 0)
        queue = np.empty(len(action_counts), np.int64)
        queue[: len(dead_ends)] = dead_ends
        _prune_actions(self._offsets, self._pairs, allowed, action_counts, queue, len(dead_ends))
        return allowed

    def compute_almost_sure_policy(
        self, allowed: BoolArray, target_states: BoolArray
    ) -> tuple[BoolArray, IntArray]:
        """Return the same as `compute_reachability_policy`, for arrival with probability 1."""
        while True:
            allowed = self.prune_unsafe_actions(allowed, target_states)
            can_reach, policy = self.compute_reachability_policy(allowed, target_states)
            if not allowed[~can_reach].any():
                return can_reach, policy
            allowed[~can_reach] = False


@compiled
def _build_reverse_edges(
    offsets: IntArray,
    next_state: Int32Array,
    terminated: BoolArray,
    predecessor_offsets: IntArray,
    pairs: NDArray[np.signedinteger],
) -> None:
    terminal_node = len(predecessor_offsets) - 3
    for o in range(len(next_state)):
        predecessor_offsets[np.uint64((terminal_node if terminated[o] else next_state[o]) + 2)] += 1
    for s in range(terminal_node + 2):
        predecessor_offsets[s + 1] += predecessor_offsets[s]
    for pair in range(len(offsets) - 1):
        for o in range(offsets[pair], offsets[pair + 1]):
            index = np.uint64(o)
            successor = np.uint64((terminal_node if terminated[index] else next_state[index]) + 1)
            pairs[np.uint64(predecessor_offsets[successor])] = pair
            predecessor_offsets[successor] += 1


@compiled
def _search_breadth_first(
    predecessor_offsets: IntArray,
    pairs: NDArray[np.signedinteger],
    allowed: BoolArray,
    queue_length: int,
    order: IntArray,
    distance: IntArray,
    action: IntArray,
) -> int:
    n_actions = np.uint64(allowed.shape[1])
    for head in range(len(order)):
        if head == queue_length:
            break
        successor = order[head]
        for e in range(predecessor_offsets[successor], predecessor_offsets[successor + 1]):
            pair = np.uint64(pairs[np.uint64(e)])
            s, a = pair // n_actions, pair % n_actions
            if distance[s] < 0 and allowed[s, a]:
                distance[s], action[s], order[queue_length] = distance[successor] + 1, a, s
                queue_length += 1
    return queue_length


@compiled
def _select_nearest_actions(
    offsets: IntArray,
    next_state: Int32Array,
    probability: FloatArray,
    terminated: BoolArray,
    allowed: BoolArray,
    distance: IntArray,
    policy: IntArray,
) -> None:
    n_states, n_actions = allowed.shape
    for s in range(n_states):
        min_distance = np.inf
        for a in range(n_actions):
            mean_distance, can_approach = 0.0, False
            for o in range(offsets[s * n_actions + a], offsets[s * n_actions + a + 1]):
                next_distance = 0 if terminated[o] else distance[next_state[o]]
                mean_distance += probability[o] * (
                    next_distance if next_distance >= 0 else n_states
                )
                can_approach |= 0 <= next_distance < distance[s]
            if can_approach and allowed[s, a] and mean_distance < min_distance:
                min_distance, policy[s] = mean_distance, a


@compiled
def _prune_actions(
    predecessor_offsets: IntArray,
    pairs: NDArray[np.signedinteger],
    allowed: BoolArray,
    action_counts: IntArray,
    queue: IntArray,
    queue_length: int,
) -> None:
    n_actions = allowed.shape[1]
    for head in range(len(queue)):
        if head == queue_length:
            break
        for e in range(predecessor_offsets[queue[head]], predecessor_offsets[queue[head] + 1]):
            s, a = pairs[e] // n_actions, pairs[e] % n_actions
            if allowed[s, a]:
                allowed[s, a] = False
                action_counts[s] -= 1
                if action_counts[s] == 0:
                    queue[queue_length] = s
                    queue_length += 1
