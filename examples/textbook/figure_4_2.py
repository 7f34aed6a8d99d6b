"""Figure 4.2: policy iteration on Jack's car rental, from moving no cars."""

import numpy as np
from common import create_axes, show_or_save

import glie

world = glie.make("jacks-car-rental")
policies = [np.full(world.n_states, world.action_labels.find(0))]
while True:
    values = glie.evaluate(world, policies[-1])
    if np.array_equal(greedy := values.q.argmax(axis=1), policies[-1]):
        break
    policies.append(greedy)

*axes, last = create_axes(
    "Figure 4.2: cars moved overnight", rows=2, columns=3, size=(4.8, 4.6)
).flat
for i, (ax, policy) in enumerate(zip(axes, policies, strict=True)):
    glie.plot.policy(world, ax, policy=policy)
    ax.set_title(f"policy {i}", loc="left")
glie.plot.values(values, last)
for ax in [*axes, last]:
    ax.set(xlabel="cars at the second location", ylabel="cars at the first location")

show_or_save(__file__)
