"""Evaluation of trained players in a game."""
