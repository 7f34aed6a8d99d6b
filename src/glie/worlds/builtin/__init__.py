"""The built-in worlds. S&B is Sutton and Barto, Reinforcement Learning, second edition."""
