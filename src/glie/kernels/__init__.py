"""Backend-independent building blocks of compiled code."""
