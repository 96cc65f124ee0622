"""A support chat as a service: streaming, Stop, approval of refunds, and a budget for each conversation.

Needs `autogen-agentchat` 0.7, `fastapi` and `uvicorn`, and no key. It keeps its files in `conversations/`:

    python examples/chat_server.py [PORT]

docs/serving.md walks through it. It has no authentication: put yours in front, above all of the approvals.
"""

import asyncio
import json
import re
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import fastapi
import uvicorn
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import FunctionCall
from autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    FunctionExecutionResultMessage,
    RequestUsage,
)
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

import autogen_lamport as lamport

FOLDER = Path("conversations")
BUDGET = lamport.Limits(tokens=20_000, cost=0.05, tool_repeats=3, scope="log")
PRICES = {"*": (0.15, 0.60)}  # for a million prompt and completion tokens

Name = Annotated[str, fastapi.Path(pattern=r"^[a-z0-9-]{1,64}$")]  # it becomes a file's


class ScriptedModel(ChatCompletionClient):
    """Stands in for a real client. It asks for a refund when the customer names an order."""

    model_info = capabilities = {"function_calling": True, "vision": False, "family": "unknown"}  # noqa: RUF012

    async def create_stream(self, messages: Any, **options: Any) -> AsyncIterator[str | CreateResult]:
        last, content = messages[-1], None
        if isinstance(last, FunctionExecutionResultMessage):
            text = f"About your refund: {last.content[0].content}"
        elif order := re.search(r"(?i)^refund order (\S+)", str(last.content)):
            text, content = "", [FunctionCall(uuid.uuid4().hex, json.dumps({"order": order[1]}), "refund")]
        else:
            text = f"Thank you for writing. You said: {last.content}"[:200] + " Is there more that I can do?"
        for word in re.findall(r"\S+\s*", text):
            await asyncio.sleep(0.05)
            yield word
        usage = RequestUsage(self.count_tokens(messages), len(text) // 4)
        yield CreateResult(finish_reason="stop", content=content or text, usage=usage, cached=False)

    def count_tokens(self, messages: Any, **options: Any) -> int:
        return sum(len(str(message.content)) for message in messages) // 4

    def _not_needed(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError

    create = close = actual_usage = total_usage = remaining_tokens = _not_needed


MODEL = ScriptedModel()  # all conversations share it


def refund(order: str) -> str:
    """Pays an order back."""
    with (FOLDER / "refunds.txt").open("a", encoding="utf-8") as ledger:
        ledger.write(f"{order}\n")
    return f"Order {order} is refunded."


def build_team() -> RoundRobinGroupChat:
    support = AssistantAgent(
        "support", MODEL, tools=[refund], model_client_stream=True, reflect_on_tool_use=True
    )
    return RoundRobinGroupChat([support], name="team", max_turns=1)


class Conversation:
    """One, while this worker has its log open. It is built anew for each request."""

    def __init__(self, name: str) -> None:
        self.name, self.team = name, build_team()
        self.events: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self.run = lamport.attach(
            self.team,
            log=FOLDER / f"{name}.jsonl",
            resume=True,
            approve=["refund"],
            approver=self.announce,
            approval_timeout=3600,
            limits=BUDGET,
            prices=PRICES,
            stop_on=(),  # a customer's "Stop." is a message like any other
        )

    async def announce(self, call: lamport.PendingApproval) -> None:
        await self.events.put({"approval": asdict(call)})

    def answer(self, text: str | None) -> StreamingResponse:
        """The chat has a task of its own, so that a lost connection cannot cancel it halfway."""
        AT_WORK[self.name] = self
        self.task = asyncio.create_task(self.talk(text))
        return StreamingResponse(self.lines(), media_type="application/x-ndjson")

    async def talk(self, text: str | None) -> None:
        end: dict[str, Any] = {"error": "the conversation failed"}
        try:
            async with self.run as run:
                async for item in self.team.run_stream(task=text):
                    if isinstance(item, ModelClientStreamingChunkEvent):
                        await self.events.put({"text": item.content})
                    elif isinstance(item, TaskResult):
                        end = {"stopped": run.stopped and run.stopped.reason, "cost": run.usage.cost}
        finally:
            del AT_WORK[self.name]
            self.events.put_nowait({"end": end})

    async def lines(self) -> AsyncIterator[str]:
        try:
            while "end" not in (event := await self.events.get()):
                yield json.dumps(event) + "\n"
            yield json.dumps(event) + "\n"
        finally:
            # A refund waits for its reviewer, whether or not the customer does.
            if not (self.task.done() or self.run.pending_approvals):
                self.run.stop("the customer left", cancel=True)


AT_WORK: dict[str, Conversation] = {}


@asynccontextmanager
async def lifespan(app: fastapi.FastAPI) -> AsyncIterator[None]:
    FOLDER.mkdir(exist_ok=True)
    yield
    leaving = list(AT_WORK.values())
    for conversation in leaving:
        if conversation.run.pending_approvals:
            conversation.run.close()  # unlike a stop, this leaves them pending for the next process
        else:
            conversation.run.stop("the server is shutting down", cancel=True)
    await asyncio.gather(*(conversation.task for conversation in leaving), return_exceptions=True)


app = fastapi.FastAPI(lifespan=lifespan)


class Message(BaseModel):
    text: str | None  # None goes on with a turn that a crash cut short


class Decision(BaseModel):
    approved: bool
    by: str
    reason: str = ""


@app.exception_handler(lamport.LogInUse)
async def busy(request: fastapi.Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "this conversation is answering another request"}, 409)


@app.post("/conversations/{name}/messages")
async def send(name: Name, message: Message) -> StreamingResponse:
    return Conversation(name).answer(message.text)


@app.post("/conversations/{name}/stop")
async def stop(name: Name) -> dict[str, bool]:
    run, was_idle = stored(name).run, name not in AT_WORK
    run.stop("the customer pressed Stop", cancel=True)  # even if idle, since a refund may be pending
    if was_idle:
        run.close()
    return {"stopped": not was_idle}


def stored(name: str) -> Conversation:
    if not (FOLDER / f"{name}.jsonl").exists():
        raise fastapi.HTTPException(404, "there is no such conversation")
    return AT_WORK.get(name) or Conversation(name)


@app.get("/conversations/{name}")
async def status(name: Name) -> dict[str, Any]:
    run = stored(name).run
    if name not in AT_WORK:
        run.close()
    return {"approvals": run.pending_approvals, "tokens": run.usage.tokens, "cost": run.usage.cost}


@app.post("/conversations/{name}/approvals/{approval}")
async def decide(name: Name, approval: str, decision: Decision) -> Any:
    conversation = stored(name)
    run, was_idle = conversation.run, name not in AT_WORK
    try:
        if decision.approved:
            run.approve(approval, by=decision.by)
        else:
            run.deny(approval, by=decision.by, reason=decision.reason)
    except lamport.LamportError as error:
        if was_idle:
            run.close()
        raise fastapi.HTTPException(409, str(error)) from None
    if was_idle:  # an earlier process left the call waiting
        conversation.answer(None)
    return {"approved": decision.approved}


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    uvicorn.run(app, host="127.0.0.1", port=port, timeout_graceful_shutdown=2)
