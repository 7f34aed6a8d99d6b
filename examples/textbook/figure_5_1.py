"""Figure 5.1: Monte Carlo estimates for the Blackjack policy that sticks only on 20 or 21."""

import numpy as np
from blackjack import build_stick_on_20_policy
from common import choose_count, create_axes, show_or_save

import glie

world = glie.make("blackjack")
rule = glie.MonteCarloPrediction(build_stick_on_20_policy(world), alpha="1/n")

axes = create_axes("Figure 5.1", rows=2, size=(8, 4))
for ax, episodes in zip(axes, [10_000, choose_count(500_000, 20_000)], strict=True):
    run = glie.train(world, rule, episodes=episodes)
    glie.plot.values(run, ax, window=np.s_[:10, :])
    ax.set_title(f"after {episodes:,} episodes", loc="left")

show_or_save(__file__)
