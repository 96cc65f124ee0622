"""Explaining a run, and moving it in and out of other formats. Needs no run and no AutoGen."""
