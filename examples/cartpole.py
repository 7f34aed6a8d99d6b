"""Balance Gymnasium's CartPole with a table of 72 states. Run this file.

A random policy keeps the pole up for about 22 steps, and the time limit is 500.
"""

import glie

# One bin each ignores the cart's position and velocity, which matter least.
pole = glie.make("CartPole-v1", bins=[1, 1, 6, 12])
# 100 is the value of balancing for ever at γ = 0.99, so untried actions look best and get tried.
rule = glie.QLearning(alpha="1/n^0.5", epsilon=0.1, initial_q=100)

if __name__ == "__main__":
    print(glie.train(pole, rule, steps=300_000, seeds=3).grade())
