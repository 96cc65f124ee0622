"""Readers of histories that were saved without this plugin."""
