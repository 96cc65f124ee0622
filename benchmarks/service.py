"""A service's conversations a second, attached and bare, and how a resume grows with a conversation.

The model is the real OpenAI client's, in another process on loopback, and answers after 50 ms.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import multiprocessing
import shutil
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from measuring import Sample, interleaved, row

import autogen_lamport as lamport

OPTIONS = {"resume": True, "approve": ["refund"], "limits": lamport.Limits(tokens=10**9, scope="log")}
NUMBERS = itertools.count()


def order_status(order: int) -> str:
    """Looks an order up."""
    return f"Order {order} has shipped."


def serve(listener: socket.socket) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                request = json.loads(
                    await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                )
                number = next(NUMBERS)
                function = {"name": "order_status", "arguments": json.dumps({"order": number})}
                message: Any = {
                    "content": None,
                    "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}],
                }
                if not request["messages"][-1]["content"].startswith("Where"):
                    message = {"content": f"Answer {number} ".ljust(400, "x")}
                choice = {
                    "index": 0,
                    "finish_reason": "stop" if message["content"] else "tool_calls",
                    "message": {"role": "assistant", **message},
                }
                usage = {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100}
                body = json.dumps(
                    {"id": "c", "model": request["model"], "choices": [choice], "usage": usage}
                ).encode()
                await asyncio.sleep(0.05)
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                    % (len(body), body)
                )

    async def main() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1000)).serve_forever()

    asyncio.run(main())


def agents_for(url: str) -> Any:
    """A function that builds one conversation's agents, with the way to ask them; and one that cleans up."""
    config = {"model": "gpt-4o-mini-2024-07-18", "base_url": url, "api_key": "none"}
    if find_spec("autogen"):
        from autogen import ConversableAgent

        llm_config = {"config_list": [config], "cache_seed": None}
        bot = ConversableAgent("bot", llm_config=llm_config, human_input_mode="NEVER", silent=True)
        bot.register_for_llm(description="Looks an order up.")(order_status)

        def with_a_shared_bot() -> Any:
            options: Any = {"human_input_mode": "NEVER", "function_map": {"order_status": order_status}}
            options["is_termination_msg"] = lambda message: not message.get("tool_calls")
            user = ConversableAgent("user", llm_config=False, silent=True, **options)
            return [user, bot], lambda text: user.a_initiate_chat(
                bot, message=text, max_turns=2, clear_history=False
            )

        return with_a_shared_bot, partial(asyncio.sleep, 0)
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    client = OpenAIChatCompletionClient(**config)

    def with_a_shared_client() -> Any:
        bot = AssistantAgent("bot", client, tools=[order_status], reflect_on_tool_use=True)
        team = RoundRobinGroupChat([bot], name="team", max_turns=1)
        return [team], lambda text: team.run(task=text)

    return with_a_shared_client, client.close


async def request(build: Any, log: Path | None, text: str = "Where is order") -> None:
    agents, ask = build()
    with lamport.attach(*agents, log=log, **OPTIONS) if log else contextlib.nullcontext():
        await ask(f"{text} {next(NUMBERS)}?")


def rate(url: str, at_once: int, folder: Path | None) -> float:
    each = max(3, 10 // at_once)

    async def customer(build: Any, times: int) -> None:
        for _ in range(times):
            await request(build, folder and folder / f"{next(NUMBERS)}.jsonl")

    async def main() -> float:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(at_once))
        build, close = agents_for(url)
        await customer(build, 1)
        began = time.perf_counter()
        await asyncio.gather(*(customer(build, each) for _ in range(at_once)))
        seconds = time.perf_counter() - began
        await close()
        return at_once * each / seconds

    return asyncio.run(main())


def resume(build: Any, stored: Path) -> Sample:
    log, (agents, _), sample = Path(shutil.copy(stored, stored.with_suffix(".copy"))), build(), Sample()
    with sample.cpu():
        run = lamport.attach(*agents, log=log, **OPTIONS)
    run.close()
    sample.log_bytes = stored.stat().st_size
    return sample


def main(url: str, folder: Path) -> None:
    logging.disable()  # classic prints through a logger
    for at_once in (1, 10, 50):
        sides = {"ours": partial(rate, url, at_once, folder), "bare": partial(rate, url, at_once, None)}
        ours, bare = map(median, interleaved(sides, 7).values())
        row(f"Conversations a second, {at_once} at once", f"{ours:.1f}", f"{bare:.1f}", ours / bare)

    async def grow() -> None:
        for count in range(1, 201):
            await request(build, folder / "long.jsonl", "And what about")
            if count in (20, 200):
                shutil.copy(folder / "long.jsonl", folder / f"after-{count}.jsonl")
        await close()

    build, close = agents_for(url)
    asyncio.run(grow())
    samples = interleaved(
        {str(n): partial(resume, build, folder / f"after-{n}.jsonl") for n in (200, 20)}, 11
    )
    long, short = (median(one.seconds for one in samples[count]) * 1000 for count in ("200", "20"))
    sizes = [samples[count][0].log_bytes for count in ("200", "20")]
    row(
        "attach(resume=True) after 200 requests, vs 20", f"{long:.1f} ms", f"{short:.1f} ms", long / short, 10
    )
    row("Log bytes after 200 requests, vs 20", f"{sizes[0]:,}", f"{sizes[1]:,}", sizes[0] / sizes[1])


if __name__ == "__main__":
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1000) as port,
        tempfile.TemporaryDirectory() as scratch,
    ):
        (model := multiprocessing.Process(target=serve, args=(port,), daemon=True)).start()
        main(f"http://127.0.0.1:{port.getsockname()[1]}/v1", Path(scratch))
        model.terminate()
