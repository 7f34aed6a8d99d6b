"""The trainer, its callbacks and scheduler, and the standalone agent."""
