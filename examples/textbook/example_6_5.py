"""Example 6.5: SARSA in the windy grid world. The book shows one run; here are 25."""

from common import create_axes, show_or_save

import glie

run = glie.train("windy", glie.Sarsa(alpha=0.5, epsilon=0.1), steps=8000, seeds=25)

left, right = create_axes("Example 6.5", columns=2)
left.plot(run.curves.lengths.cumsum(axis=1).T, run.curves.episodes, "C0", alpha=0.4)
left.set(xlabel="steps", ylabel="episodes")
grade = run.grade()
glie.plot.episode(run, right, seed=grade.greedy_value.argmax(), steps=100)
right.set_title(f"the best run's greedy path; {grade.optimal.sum()} of 25 are optimal", loc="left")

show_or_save(__file__)
