"""The records of the log, with a class for each kind."""
