"""Finds the agents that a tool or a nested chat would talk to."""

from __future__ import annotations

from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .internals import Agent, ConversableAgent, agents_of

_MOST_OBJECTS = 2000


def agents_held_by(tool: object) -> list[Agent]:
    """Those in its closure, its globals and its object's attributes, nearest first."""
    found: list[Agent] = []
    waiting, seen = [tool], {id(tool)}
    for item in waiting:
        if isinstance(item, ConversableAgent):
            found += agents_of(item)
            continue
        for held in _held_by(item):
            if id(held) not in seen and len(seen) < _MOST_OBJECTS:
                seen.add(id(held))
                waiting.append(held)
    return found


def in_nested_chats_of(agent: Agent) -> list[Agent]:
    """The host keeps their queue in a closure."""
    functions = [entry.get("reply_func") for entry in agent._reply_func_list]
    queues = [
        cell
        for function in functions
        if isinstance(function, FunctionType) and function.__code__.co_name == "wrapped_reply_func"
        for cell in _cells(function)
        if type(cell) is list
    ]
    return [held for held in dict.fromkeys(agents_held_by(queues)) if held is not agent]


def _held_by(item: Any) -> list[Any]:
    if isinstance(item, FunctionType):
        if wrapped := vars(item).get("__wrapped__"):
            return [wrapped]
        named = [item.__globals__[name] for name in item.__code__.co_names if name in item.__globals__]
        return [*_cells(item), *(item.__defaults__ or ()), *named]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, partial):
        return [item.func, *item.args, *item.keywords.values()]
    if type(item) in (list, tuple, dict):
        return list(item.values() if isinstance(item, dict) else item)
    if isinstance(item, (type, ModuleType)) or type(item).__module__.startswith("autogen_lamport"):
        return []
    return list(getattr(item, "__dict__", {}).values())


def _cells(function: FunctionType) -> list[Any]:
    contents = []
    for cell in function.__closure__ or ():
        try:
            contents.append(cell.cell_contents)
        except ValueError:  # a variable that is not yet assigned
            continue
    return contents
