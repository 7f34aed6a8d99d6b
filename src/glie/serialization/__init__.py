"""The .glie archive format, and checkpoints."""
