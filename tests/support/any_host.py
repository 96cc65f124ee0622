"""The driver of whichever host is installed. The conformance suite knows a host only through it."""

import asyncio
import random
from importlib.util import find_spec

import openai

from .messages import calls
from .model import API_KEY, BASE_URL

CONVERSABLE = bool(find_spec("autogen"))
if CONVERSABLE:
    from .drivers.conversable import (
        Team,
        a_call,
        ask,
        bot,
        conversation_with,
        custom,
        expert,
        new_client,
        remind,
    )
else:
    from .drivers.agentchat import (
        Team,
        a_call,
        ask,
        bot,
        conversation_with,
        custom,
        expert,
        new_client,
        remind,
    )

__all__ = ["Team", "a_call", "ask", "bot", "conversation_with", "custom", "expert", "new_client", "remind"]


def with_tool_calls(request):
    return calls(f"id{random.random()}") if request.get("tools") else f"{random.random()}"


def call(client, text):
    return asyncio.run(a_call(client, text))


def call_the_sdk(base_url=BASE_URL):
    sdk = openai.OpenAI(base_url=base_url, api_key=API_KEY, max_retries=0)
    reply = sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    return reply.choices[0].message.content
