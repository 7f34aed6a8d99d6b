"""Learning rules. Each is a frozen set of hyperparameters and an update kernel."""
