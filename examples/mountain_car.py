"""Swing Gymnasium's MountainCar up to the flag with a table of 120 states. Run this file.

A random policy never gets there within the 200 steps allowed, and so scores −200.
"""

import glie

car = glie.make("MountainCar-v0", bins=[12, 10])  # position, velocity
# Every step costs 1, so a table of zeros is optimistic, and no other exploration is needed.
rule = glie.Sarsa(alpha=0.1, epsilon=0)

if __name__ == "__main__":
    print(glie.train(car, rule, steps=400_000, seeds=3).grade())
