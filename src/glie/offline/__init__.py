"""Learning from logs, and evaluating policies on them."""
