"""Figure 5.2: Blackjack by Monte Carlo with exploring starts, beside the exact optimum."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie

run = glie.train(
    "blackjack",
    glie.MonteCarloExploringStarts(alpha="1/n"),
    episodes=choose_count(20_000_000, 10_000),
)

axes = create_axes("Figure 5.2", rows=2, columns=2, size=(7.5, 4.2))
for (left, right), result in zip(axes, [run, glie.solve("blackjack")], strict=True):
    glie.plot.strategy(result, left, window=np.s_[:11, :])
    glie.plot.values(result, right, window=np.s_[:11, :])

show_or_save(__file__)
