"""The log on disk: append, chain, sign, read and verify."""
