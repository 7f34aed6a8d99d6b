"""Figure 8.3: the greedy policy halfway through the second episode, with and without planning."""

from common import create_axes, show_or_save

import glie

axes = create_axes("Figure 8.3", columns=2)
for ax, n in zip(axes, (0, 50), strict=True):
    rule = glie.DynaQ(alpha=0.1, epsilon=0.1, planning_steps=n)
    first, second = glie.train("dyna-maze", rule, episodes=2).curves.lengths[0]
    glie.plot.policy(glie.train("dyna-maze", rule, steps=first + second // 2), ax)
    ax.set_title(f"{n} planning steps", loc="left")

show_or_save(__file__)
