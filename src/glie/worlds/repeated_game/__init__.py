"""Repeated simultaneous-move games."""
