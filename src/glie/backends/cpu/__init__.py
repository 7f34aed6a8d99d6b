"""Compilation for the CPU."""
