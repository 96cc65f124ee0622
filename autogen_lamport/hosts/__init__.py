"""The adapters. Only this package imports AutoGen, and only once an agent is attached."""
