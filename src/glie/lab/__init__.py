"""The interactive browser lab."""
