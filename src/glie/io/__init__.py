"""Readers and writers for users' file formats."""
