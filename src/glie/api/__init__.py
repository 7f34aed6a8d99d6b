"""The public functions. They resolve names and paths, and connect the lower layers."""
