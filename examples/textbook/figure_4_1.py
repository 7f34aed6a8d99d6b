"""Figure 4.1: k sweeps of policy evaluation, and the policy that is greedy in their values."""

import numpy as np
from common import create_axes, show_or_save

import glie

world = glie.make("corner-grid")
axes = create_axes("Figure 4.1", rows=2, columns=3, size=(4.2, 3.6))

for ax, k in zip(axes.flat, [0, 1, 2, 3, 10, None], strict=True):
    # k sweeps from zero give the values of the first k steps.
    v = np.zeros(world.n_states) if k == 0 else glie.evaluate(world, "random", horizon=k).v
    q = glie.evaluate(world, "random", horizon=None if k is None else k + 1).q
    glie.plot.values(world, ax, v=v, q=q.round(6))
    ax.set_title(f"k = {'∞' if k is None else k}", loc="left")

show_or_save(__file__)
