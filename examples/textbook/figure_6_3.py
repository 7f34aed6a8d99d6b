"""Figure 6.3: early and long-run returns of three TD rules on the cliff, by step size."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie

world, alphas = glie.make("cliff"), np.linspace(0.1, 1, choose_count(10, 2))
BATCH = 2000  # seeds at a time, to keep memory small


def compute_mean_return(rule, episodes, runs):
    means = []
    for seed in range(0, runs, BATCH):
        curves = glie.train(
            world, rule, episodes=episodes, seeds=min(runs, BATCH), seed=seed
        ).curves
        widths = np.diff(curves.episodes, prepend=0)
        means.append(np.average(curves.returns.mean(axis=0), weights=widths))
    return np.mean(means)


ax = create_axes("Figure 6.3", size=(7, 5))
for rule_class, style in (glie.Sarsa, "C0v"), (glie.QLearning, "C1s"), (glie.ExpectedSarsa, "C2x"):
    rules = [rule_class(alpha=alpha, epsilon=0.1) for alpha in alphas]
    early = [compute_mean_return(rule, 100, choose_count(50_000)) for rule in rules]
    late = [
        compute_mean_return(rule, choose_count(100_000, 200), choose_count(10)) for rule in rules
    ]
    ax.plot(alphas, early, f"{style}:", label=f"{rule_class.name}, first 100 episodes")
    ax.plot(alphas, late, f"{style}-", label=f"{rule_class.name}, in the long run")
ax.set(xlabel="α", ylabel="return of an episode", ylim=(-160, 0))
ax.legend(fontsize="small")

show_or_save(__file__)
