"""Figure 6.2: replayed until they settle, the same episodes serve TD(0) better than Monte Carlo."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie

world = glie.make("random-walk")
truth, inner = glie.evaluate(world, "random").v, slice(1, 6)


def compute_errors(seed):
    """Where batch TD and batch Monte Carlo settle after each episode, as RMS errors."""
    log = glie.sample_log(world, episodes=100, seed=seed)
    episode = log.terminated.cumsum() - log.terminated
    transition_counts, wins = np.zeros((100, 7, 7)), np.zeros((100, 7))
    np.add.at(transition_counts, (episode, log.state, log.next_state), 1)
    np.add.at(wins, (episode, log.state), log.reward[log.terminated][episode])
    transition_counts, wins = (
        transition_counts.cumsum(axis=0)[:, inner],
        wins.cumsum(axis=0)[:, inner],
    )
    unseen = transition_counts.sum(axis=2) == 0  # such a state keeps its first estimate, 0.5
    visits = transition_counts.sum(axis=2) + unseen
    # Batch TD settles on the values of the model that the counts describe.
    equations = visits[..., None] * np.eye(5) - transition_counts[..., inner]
    td = np.linalg.solve(equations, (transition_counts[..., 6] + unseen / 2)[..., None])[..., 0]
    return [
        np.sqrt(((v - truth[inner]) ** 2).mean(axis=1)) for v in (td, (wins + unseen / 2) / visits)
    ]


ax = create_axes("Figure 6.2")
means = np.mean([compute_errors(seed) for seed in range(choose_count(100))], axis=0)
ax.plot(range(1, 101), means.T, label=["batch TD(0)", "batch Monte Carlo"])
ax.set(xlabel="episodes", ylabel="RMS error", ylim=(0, 0.25))
ax.legend()

show_or_save(__file__)
