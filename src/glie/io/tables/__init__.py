"""Tabular file formats."""
