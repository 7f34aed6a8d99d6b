"""Figure 5.4: ordinary importance sampling where the variance is infinite. The truth is 1."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie


def list_outcomes(state, action):
    # The one state of the book is split in two, so that "first" has only first visits.
    if action == "left":
        yield 0.9, "later", 0.0, False
        yield 0.1, "end", 1.0, True
    else:
        yield 1.0, "end", 0.0, True


world = glie.MDP.from_function(list_outcomes, start="first", actions=["left", "right"], gamma=1)
rule = glie.OffPolicyPrediction([0] * world.n_states, weighting="ordinary")
checkpoints = np.unique(
    np.geomspace(1, choose_count(10**8, 1000), choose_count(200, 5)).round().astype(int)
)

run, estimates = glie.train(world, rule, episodes=1, seeds=choose_count(10)), []
for increment in np.diff(checkpoints, prepend=1):
    run = run.resume(episodes=increment) if increment else run
    estimates.append(run.v[:, world.start.argmax()])

ax = create_axes("Figure 5.4", size=(7, 4.2))
ax.semilogx(checkpoints, estimates, linewidth=1)
ax.axhline(1, color="black", linestyle="--")
ax.set(xlabel="episodes", ylabel="estimate", ylim=(0, 3))

show_or_save(__file__)
