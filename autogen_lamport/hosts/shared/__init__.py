"""What the adapters of both generations of AutoGen have in common. It imports neither."""
