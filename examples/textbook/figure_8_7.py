"""Figure 8.7: sample updates do most of an expected update's work at a fraction of its cost."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie

ax = create_axes("Figure 8.7", size=(7, 4.6))
for b in (2, 10, 100, 1000, 10_000)[: choose_count(5, 2)]:
    # One state with b equally likely successors, whose true values have a spread of 1.
    values = np.linspace(-1, 1, b) / np.linspace(-1, 1, b).std(ddof=1)
    outcomes = [(1 / b, "end", value, True) for value in values]
    world = glie.MDP.from_function(lambda *_, all=outcomes: all, start="here", actions=["go"])
    run = glie.train(
        world, glie.TD0(alpha="1/n"), episodes=2 * b, seeds=choose_count(1000), track=100
    )
    error = np.sqrt((run.exact_curves.rms_error**2).mean(axis=0))
    ax.plot([0, *run.exact_curves.at / b], [1, *error], label=f"sample updates, b = {b:,}")
ax.plot([0, 1, 1, 2], [1, 1, 0, 0], color="grey", label="one expected update")
ax.set(xlabel="successors looked at, in multiples of b", ylabel="RMS error")
ax.legend(fontsize="small")

show_or_save(__file__)
