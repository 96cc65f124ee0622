"""A small file for each importer."""

import json
import pprint
import sqlite3
from contextlib import closing

from .messages import calls, results

HISTORY = [
    {"role": "user", "name": "ann", "content": "Add 1 and 2. It's 完成 [x]"},
    {"role": "assistant", "name": "bot", **calls("call_7")},
    {"name": "ann", **results("call_7")},
    {"role": "user", "name": "bot", "content": "It is 3."},
]
FORMS = {
    "json": json.dumps(HISTORY),
    "pretty json": json.dumps(HISTORY, indent=2, ensure_ascii=False),
    "json lines": "\n".join(map(json.dumps, HISTORY)),
    "pretty json lines": "\n".join(json.dumps(message, indent=2) for message in HISTORY),
    "printed": repr(HISTORY),
    "pprint": pprint.pformat(HISTORY, width=30),
    "chat result": f"Out[3]: ChatResult(chat_id=None, chat_history={HISTORY!r}, summary='[', human_input=[])",
    "by agent": json.dumps({"ann": HISTORY}),
    "chat_messages": f"defaultdict(<class 'list'>, {{<autogen.Agent object at 0x7f>: {HISTORY!r}}})",
    "history": json.dumps({"id": 1, "history": HISTORY}),
    "labelled": f"Chat history: {HISTORY!r}",
    "indented": "\n".join("  " + line for line in json.dumps(HISTORY, indent=2).splitlines()),
    "indented lines": "\n ".join(map(json.dumps, HISTORY)),
    "encoded twice": json.dumps(json.dumps(HISTORY)),
    "with content": json.dumps({"content": "a,agent,kind,b", "messages": HISTORY}, indent=1),
    "request": json.dumps({"model": "m", "messages": HISTORY}),
}
TABLE = [
    "A,local,,1,",
    "A,send,m1,2,",
    "B,receive,m1,2,3",
    "B,send,m2,4E+00,",
    "C,receive,m2,4,5",
    "D,receive,m2,,5",
]
AGENTCHAT_CONSOLE = """\
---------- TextMessage (user) ----------
Add 1 and 2.
---------- ToolCallRequestEvent (bot) ----------
[FunctionCall(id='c1', arguments='{"a": 1}', name='add')]
[Prompt tokens: 7, Completion tokens: 3]
---------- TextMessage (other) ----------
Meanwhile, in a parallel branch.
---------- ToolCallExecutionEvent (bot) ----------
[FunctionExecutionResult(content='3', name='add', call_id='c1', is_error=False)]
---------- ModelClientStreamingChunkEvent (bot) ----------
It is 3.
"""
CONSOLE = f"""\
ann (to bot):

Add 1 and 2.

{"-" * 80}
bot (to ann):

***** Suggested tool call (call_7): add *****
Arguments:
{{"a": 1, "b": 2}}
{"*" * 45}

{"-" * 80}

>>>>>>>> EXECUTING FUNCTION add...
ann (to bot):

***** Response from calling tool (call_7) *****
3
{"*" * 47}

{"-" * 80}
"""
AGENTCHAT_MESSAGES = [
    {"type": "TextMessage", "source": "user", "content": "Add 1 and 2."},
    {
        "type": "ToolCallRequestEvent",
        "source": "bot",
        "content": [{"id": "c", "name": "add", "arguments": "{}"}],
    },
    {
        "type": "ToolCallExecutionEvent",
        "source": "bot",
        "content": [{"call_id": "c", "name": "add", "content": "3", "is_error": False}],
    },
    {"type": "MultiModalMessage", "source": "bot", "content": ["See:", {"data": "aGk="}]},
    {"type": "HandoffMessage", "source": "bot", "target": "user", "content": "Over.", "context": []},
]


def team_state(messages):
    return {"type": "TeamState", "agent_states": {"manager": {"message_thread": messages}}}


def _runtime_events(messages):
    for number, message in enumerate(messages):
        sender, recipient = ("bot", "ann") if number % 2 else ("ann", "bot")
        yield {
            "event_name": "received_message",
            "source_name": recipient,
            "json_state": json.dumps({"message": message, "sender": sender, "valid": True}),
            "timestamp": "2025-01-01 10:00:00.000000",
        }


def runtime_log(messages):
    return "\n".join(json.dumps(event | {"thread_id": 1}) for event in _runtime_events(messages))


def save_as_database(path, messages):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")  # small, so that damage seldom lands on padding
        database.execute("CREATE TABLE events (event_name, source_name, json_state, timestamp)")
        rows = [list(event.values()) for event in _runtime_events(messages)]
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
