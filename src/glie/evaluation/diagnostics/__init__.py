"""Findings that explain why a run is suboptimal."""
