"""Figure 4.3: value iteration for the gambler, and the smallest of the best stakes."""

from common import create_axes, show_or_save

import glie

solution = glie.solve("gambler", tolerance=1e-9)
capital = range(1, 100)

left, right = create_axes("Figure 4.3", columns=2)
for sweeps in (1, 2, 3, 32):
    left.plot(capital, glie.solve("gambler", horizon=sweeps).v[1:100], label=f"sweep {sweeps}")
left.plot(capital, solution.v[1:100], "k:", label="final")
left.set(xlabel="capital", ylabel="probability of winning")
left.legend()
glie.plot.policy(solution, right, policy=solution.best_actions.argmax(axis=1))
right.set(xlabel="capital", ylabel="stake")

show_or_save(__file__)
