"""Comparisons and sweeps, on threads or a cluster."""
