"""What the host shows while it makes a call: classic's events, and the lines that 0.2 prints."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from autogen.formatting_utils import colored
from autogen.io import IOConsole, IOStream

from .internals import CLASSIC, Agent


def _send(event: str, **fields: Any) -> None:
    module = import_module(f"autogen.events.{'client' if event == 'StreamEvent' else 'agent'}_events")
    IOStream.get_default().send(getattr(module, event)(**fields))


def _print_heading(text: str, colour: str) -> None:
    IOStream.get_default().print(colored(f"\n>>>>>>>> EXECUTING {text}...", colour), flush=True)


def chunks(texts: Sequence[str]) -> None:
    if CLASSIC:
        for text in texts:
            _send("StreamEvent", content=text)
    elif texts:
        stream = IOStream.get_default()
        stream.print("\033[32m", end="")
        for text in texts:
            stream.print(text, end="", flush=True)
        stream.print("\033[0m\n")


def tool_begins(agent: Agent, is_async: bool, **call: Any) -> None:
    if CLASSIC:
        _send("ExecuteFunctionEvent", recipient=agent, **call)
    else:
        _print_heading(f"{'ASYNC ' if is_async else ''}FUNCTION {call['func_name']}", "magenta")


def tool_ends(agent: Agent, succeeded: bool, content: Any, **call: Any) -> None:
    if CLASSIC:
        _send("ExecutedFunctionEvent", recipient=agent, content=content, is_exec_success=succeeded, **call)


def code_block(agent: Agent, number: int, language: str, code: str) -> None:
    if CLASSIC:
        _send("ExecuteCodeBlockEvent", code=code, language=language, code_block_count=number, recipient=agent)
    else:
        _print_heading(f"CODE BLOCK {number} (inferred language is {language})", "red")


def prompt(stream: Any, text: str) -> None:
    """A console has nobody to listen, and 0.2 no event."""
    stream = stream or IOStream.get_default()
    if CLASSIC and not isinstance(stream, IOConsole):
        event = import_module("autogen.events.agent_events").InputRequestEvent(prompt=text)
        event.content = _answered(event.content.__class__)(prompt=text)
        stream.send(event)


class _Ignored:
    """What `respond` gives, which an async listener awaits."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


@cache
def _answered(request: Any) -> Any:
    class InputRequestEvent(request):  # type: ignore[misc]
        """The host would keep a listener's answer for the next prompt, which may be a live one."""

        _is_answered: bool = True

        def __getattribute__(self, name: str) -> Any:
            return (lambda response: _Ignored()) if name == "respond" else super().__getattribute__(name)

    return InputRequestEvent


def process_event(original: Callable[..., Any], processor: Any, /, event: Any) -> Any:
    """`response.process()` would ask at the console."""
    return _Ignored() if hasattr(getattr(event, "content", None), "_is_answered") else original(event)
