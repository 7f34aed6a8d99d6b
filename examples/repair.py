"""When should a machine be serviced? Run this file, or: glie train examples/repair.py:machine

Its wear is hidden. The learner sees only a noisy gauge and the days since the last service.
"""

import glie

DAYS = 15


def reset(rng):
    return 0.0, 0.0, 0  # wear, gauge, days since the last service


def step(state, action, rng):
    wear, _, days = state
    if action == "service":
        return reset(rng), -3.0, False
    wear += rng.exponential(0.1)
    if wear > 1:
        return reset(rng), -20.0, False  # a breakdown
    return (wear, rng.normal(wear, 0.1), days + 1), 1.0, False


def observe(state):
    _, gauge, days = state
    return min(max(int(10 * gauge), 0), 9), min(days, DAYS - 1)


machine = glie.Simulator(
    reset,
    step,
    actions=["run", "service"],
    states={"gauge": 10, "days": DAYS},
    observe=observe,
    name="machine",
    gamma=0.95,
    max_steps=200,
)

if __name__ == "__main__":
    print(glie.train(machine, "q-learning", steps=1_000_000, seeds=4).grade())
