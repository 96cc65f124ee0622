"""Clocks, records, findings and every rule. Nothing here does I/O."""
