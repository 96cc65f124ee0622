"""A run: stamping, judging and recording live events. It knows no host."""
