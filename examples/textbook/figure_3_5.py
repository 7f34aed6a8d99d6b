"""Figure 3.5: the optimal values of that grid, and every optimal action."""

from common import create_axes, show_or_save

import glie

solution = glie.solve("teleport-grid")
ties = solution.best_actions / solution.best_actions.sum(axis=1, keepdims=True)

left, right = create_axes("Figure 3.5", columns=2)
glie.plot.values(solution, left, policy=ties)
glie.plot.policy(solution, right, policy=ties)

show_or_save(__file__)
