"""The adapter for `ConversableAgent`: autogen-agentchat 0.2 and autogen 0.14 (AG2 classic)."""
