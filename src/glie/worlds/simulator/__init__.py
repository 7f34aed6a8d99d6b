"""Worlds that the user defines by the functions `reset` and `step`."""
