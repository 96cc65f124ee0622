"""Every rule. Their state follows from the records alone."""
