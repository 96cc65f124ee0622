"""The adapter for AgentChat: autogen-agentchat 0.7.

Every wrapper sits on a class. Teams reach their agents, clients and workbenches through many private
attributes, and `dump_component` must go on finding the real objects there.
"""
