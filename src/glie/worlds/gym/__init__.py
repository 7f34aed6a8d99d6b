"""Adapts Gymnasium environments to worlds. The entry point is `adapter.from_gymnasium`."""
