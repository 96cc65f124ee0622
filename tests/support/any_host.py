"""The driver of whichever host is installed. The conformance suite knows a host only through it."""

import asyncio
import random
from importlib import import_module
from importlib.util import find_spec

import openai

from .messages import calls
from .model import API_KEY, BASE_URL

CONVERSABLE = bool(find_spec("autogen"))
# Agent Framework is installed beside an AutoGen, and is the host under test only beside AgentChat.
FRAMEWORK = bool(find_spec("agent_framework")) and not CONVERSABLE
AGENTCHAT = not (CONVERSABLE or FRAMEWORK)
_NAME = "conversable" if CONVERSABLE else "agent_framework" if FRAMEWORK else "agentchat"
_DRIVER = import_module(f".drivers.{_NAME}", __package__)


def __getattr__(name):
    return getattr(_DRIVER, name)


def with_tool_calls(request):
    return calls(f"id{random.random()}") if request.get("tools") else f"{random.random()}"


def call(client, text):
    return asyncio.run(_DRIVER.a_call(client, text))


def call_the_sdk(base_url=BASE_URL):
    sdk = openai.OpenAI(base_url=base_url, api_key=API_KEY, max_retries=0)
    reply = sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    return reply.choices[0].message.content
