"""Markov chains and their linear systems."""
