"""World files and transition tables."""
