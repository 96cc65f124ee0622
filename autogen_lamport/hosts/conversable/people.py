"""Prompts to a person. A stop releases one that an async chat is waiting for."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any

from autogen.io import IOStream

from ...protocol.records.base import Record
from ...run.stopping import Halted
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from ..shared.prompts import in_own_thread, until_stopped
from .host import CLASSIC, ConversableAgent
from .member import Member


class Prompt(Job):
    kind = "human"

    def __init__(self, member: Member, /, prompt: Any = "", *_: Any, **__: Any) -> None:
        super().__init__(member)
        self.agent = member.agent
        self._prompt = prompt
        self._inputs_before = len(self.agent._human_input)

    def request(self) -> Record:
        return self.asking(self._prompt)

    def outcome(self, value: Any) -> Outcome:
        # The host's own method keeps each answer for `ChatResult.human_input`; an override may not.
        remembered = len(self.agent._human_input) > self._inputs_before
        return Outcome({"content": value}, {"remembered": True} if remembered else {})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        if outcome.fields.get("remembered"):
            self.agent._human_input.append(outcome.body["content"])
        return outcome.body["content"]

    def cancelled(self) -> Any:
        self.unwind_turn()
        return ""


def get_human_input(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if member.async_prompts and member.session.top is Prompt(member).scope:  # that prompt's own thread
        return original(*args, **kwargs)
    return Prompt(member, *args, **kwargs).perform(lambda: original(*args, **kwargs))


async def a_get_human_input(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    prompt = Prompt(member, *args, **kwargs)
    member.async_prompts += 1
    try:
        return await prompt.a_perform(
            lambda: until_stopped(member.session.latch, _asking(member, original, *args, **kwargs))
        )
    except Halted:
        return prompt.cancelled()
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
