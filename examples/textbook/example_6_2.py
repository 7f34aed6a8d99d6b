"""Example 6.2: TD(0) and constant-α Monte Carlo on the five-state random walk."""

from common import choose_count, create_axes, show_or_save

import glie

world = glie.make("random-walk")
names = world.state_labels[1:6]

left, right = create_axes("Example 6.2", columns=2)
left.plot(names, [0.5] * 5, "o-", label="at first")
for episodes in (1, 10, 100):
    run = glie.train(world, glie.TD0(alpha=0.1, initial_q=0.5), episodes=episodes)
    left.plot(names, run.v[0, 1:6], "o-", label=f"after episode {episodes}")
left.plot(names, glie.evaluate(world, "random").v[1:6], "k--", label="true values")
left.set(xlabel="state", ylabel="estimate")
left.legend()

rules = {f"TD, α = {a}": glie.TD0(alpha=a, initial_q=0.5) for a in (0.05, 0.1, 0.15)}
for a in (0.01, 0.02, 0.03, 0.04):
    rules[f"MC, α = {a}"] = glie.MonteCarloPrediction(alpha=a, initial_q=0.5, first_visit=False)
result = glie.compare(world, rules, episodes=100, seeds=choose_count(100), track=choose_count(100))
glie.plot.curves(result, right)

show_or_save(__file__)
