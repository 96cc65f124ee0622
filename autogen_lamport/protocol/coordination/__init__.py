"""The rules of workflows, tasks, shared state and verdicts. Their state follows from the records alone."""
