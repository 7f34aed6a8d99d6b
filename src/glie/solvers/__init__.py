"""Dynamic programming: exact optimization and policy evaluation."""
