"""Figure 7.2: n-step TD on the 19-state random walk. A middling n is best."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie

world = glie.make("random-walk", states=19)
alphas = np.linspace(0.05, 1, choose_count(16, 2)) ** 2  # closer together where large n needs it


def compute_early_error(rule):
    run = glie.train(world, rule, episodes=10, seeds=choose_count(100), track=10)
    return run.exact_curves.rms_error.mean()


ax = create_axes("Figure 7.2", size=(7, 4.6))
for n in 2 ** np.arange(choose_count(10)):
    ax.plot(
        alphas, [compute_early_error(glie.NStepTD(n=n, alpha=a)) for a in alphas], label=f"n = {n}"
    )
ax.set(xlabel="α", ylabel="RMS error over the first 10 episodes", ylim=(0.25, 0.55))
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))

show_or_save(__file__)
