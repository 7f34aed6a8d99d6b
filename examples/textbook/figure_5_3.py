"""Figure 5.3: ordinary and weighted importance sampling, for one Blackjack state."""

import numpy as np
from blackjack import build_stick_on_20_policy
from common import choose_count, create_axes, show_or_save

import glie

world = glie.make("blackjack", start="example-5.4")
policy, start = build_stick_on_20_policy(world), world.start.argmax()
truth = glie.evaluate(world, policy).start_value
checkpoints = np.unique(np.geomspace(1, 10_000, choose_count(60, 5)).round().astype(int))

ax = create_axes("Figure 5.3")
for weighting in ("ordinary", "weighted"):
    rule = glie.OffPolicyPrediction(policy, weighting=weighting)
    run, errors = glie.train(world, rule, episodes=1, seeds=choose_count(100)), []
    for increment in np.diff(checkpoints, prepend=1):
        run = run.resume(episodes=increment) if increment else run
        errors.append(((run.v[:, start] - truth) ** 2).mean())
    ax.semilogx(checkpoints, errors, label=weighting)
ax.set(xlabel="episodes", ylabel="mean square error", ylim=(-0.1, 5))
ax.legend()

show_or_save(__file__)
