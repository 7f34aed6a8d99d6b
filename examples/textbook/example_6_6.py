"""Example 6.6: on the cliff, SARSA earns more and Q-learning finds the shorter path."""

from common import choose_count, create_axes, show_or_save

import glie

rules = [rule(alpha=0.5, epsilon=0.1) for rule in (glie.Sarsa, glie.QLearning)]
result = glie.compare("cliff", rules, episodes=500, seeds=choose_count(500))

top, *below = create_axes("Example 6.6", rows=3, size=(7, 3))
glie.plot.curves(result, top).set_ylim(-100, 0)
for ax, grade in zip(below, result.grades.values(), strict=True):
    glie.plot.episode(grade, ax, steps=100)

show_or_save(__file__)
