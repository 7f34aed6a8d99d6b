"""Errors, validation, formatting, labels and interrupts."""
