"""Replay: running real agents against a recording."""
