"""Calls to a model, a tool, code or a person, whose outcome no code can work out again."""
