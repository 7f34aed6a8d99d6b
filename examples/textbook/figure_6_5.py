"""Figure 6.5: Q-learning's maximisation bias, which Double Q-learning is free of."""

from common import choose_count, create_axes, show_or_save

import glie

ax = create_axes("Figure 6.5")
for rule_class in (glie.QLearning, glie.DoubleQLearning):
    rule = rule_class(alpha=0.1, epsilon=0.1)
    curves = glie.train("maximisation-bias", rule, episodes=300, seeds=choose_count(10_000)).curves
    # An episode has a second step only if it went left.
    ax.plot(curves.episodes, 100 * (curves.lengths - 1).mean(axis=0), label=rule_class.name)
ax.axhline(5, color="black", linestyle="--", label="the best with ε = 0.1")
ax.set(xlabel="episodes", ylabel="% that go left from A", ylim=(0, 100))
ax.legend()

show_or_save(__file__)
