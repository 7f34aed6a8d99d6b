"""Example 8.4: prioritised sweeping against Dyna-Q, on ever finer copies of the Dyna maze."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie


def make_scaled_maze(down, across):
    cells = glie.make("dyna-maze").layout.symbols.repeat(down, axis=0).repeat(across, axis=1)
    cells[tuple(np.argwhere(cells == "S")[1:].T)] = "."
    return glie.grid(["".join(row) for row in cells], gamma=0.95, max_steps=10**7)


def count_steps_to_solve(world, rule):
    """The median number of real steps until the greedy path is within 20% of the shortest."""
    optimum = glie.solve(world, tolerance=1e-12).start_value  # γ to the power of the path's length
    run = glie.train(
        world, rule, steps=10**7, seeds=choose_count(10), stop_gap=optimum - optimum**1.2
    )
    return np.median(run.steps)


worlds = [make_scaled_maze(2 ** (k // 2), 2 ** ((k + 1) // 2)) for k in range(choose_count(8, 2))]
ax = create_axes("Example 8.4")
for rule in (
    glie.DynaQ(alpha=1, epsilon=0.1, planning_steps=5),
    glie.PrioritisedSweeping(epsilon=0.1, planning_steps=5, threshold=1e-12),
):
    needed = [count_steps_to_solve(world, rule) for world in worlds]
    ax.loglog([world.n_states for world in worlds], needed, "o-", label=rule.name)
ax.set(xlabel="states", ylabel="real steps, with up to 5 planning updates each")
ax.legend()

show_or_save(__file__)
