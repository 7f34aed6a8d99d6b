"""Grades, rollouts, exact curves, early stopping and statistics."""
