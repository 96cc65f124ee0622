"""Prompts to a person. A stop releases one that an async chat is waiting for."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any

from autogen.io import IOStream

from ..port import Halted, Outcome, Prompt, in_own_thread, scope_in, until_stopped
from . import display
from .internals import CLASSIC, ConversableAgent
from .member import Member


class HumanInput(Prompt):
    def __init__(self, member: Member, /, prompt: Any = "", *_: Any, iostream: Any = None, **__: Any) -> None:
        super().__init__(member, prompt)
        self.agent, self._stream = member.agent, iostream
        self._inputs_before = len(self.agent._human_input)

    def dump(self, value: Any) -> Outcome:
        # The host's own method keeps each answer for `ChatResult.human_input`; an override may not.
        remembered = len(self.agent._human_input) > self._inputs_before
        return Outcome({"content": value}, {"remembered": True} if remembered else {})

    def load(self, outcome: Outcome) -> Any:
        if outcome.fields.get("remembered"):
            self.agent._human_input.append(outcome.body["content"])
        return outcome.body["content"]

    def with_text(self, text: str, outcome: Outcome) -> Outcome:
        return Outcome({"content": text}, {"remembered": True} if "remembered" in outcome.fields else {})

    def show_start(self, outcome: Outcome) -> None:
        if outcome.fields.get("remembered"):  # an override asks in a way of its own
            display.prompt(self._stream, str(self._prompt))

    def refused(self) -> Any:
        self.unwind_turn()
        return ""


def get_human_input(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if member.async_prompts and scope_in(member.host) is member.host.top:  # that prompt's own thread
        return original(*args, **kwargs)
    return HumanInput(member, *args, **kwargs).perform(lambda: original(*args, **kwargs))


async def a_get_human_input(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    prompt = HumanInput(member, *args, **kwargs)
    member.async_prompts += 1
    try:
        return await prompt.a_perform(
            lambda: until_stopped(member, _asking(member, original, *args, **kwargs))
        )
    except Halted:
        return prompt.refused()
    finally:
        member.async_prompts -= 1


def _asking(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Awaitable[Any]:
    """The hosts block in the loop's own thread pool, which `asyncio.run` would wait for after a release."""
    if getattr(original, "__func__", None) is not ConversableAgent.a_get_human_input:
        return original(*args, **kwargs)  # type: ignore[no-any-return]
    if not CLASSIC:
        return in_own_thread(lambda: member.agent.get_human_input(*args, *kwargs.values()))
    stream = kwargs.get("iostream") or IOStream.get_default()
    if not inspect.iscoroutinefunction(stream.input):

        async def read(prompt: str) -> Any:
            return await in_own_thread(lambda: stream.input(prompt))

        kwargs["iostream"] = SimpleNamespace(input=read)
    return original(*args, **kwargs)  # type: ignore[no-any-return]
