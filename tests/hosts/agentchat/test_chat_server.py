"""The example service, under uvicorn in a process of its own."""

import http.client
import json
import os
import random
import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support.logs import ROOT

import autogen_lamport as lamport

GONE = (OSError, http.client.HTTPException, json.JSONDecodeError)


class Service:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def start(self):
        with Path("server.txt").open("a") as output:
            command = [sys.executable, ROOT / "examples" / "chat_server.py", str(self.port)]
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        while self.process.poll() is None:
            with suppress(OSError):
                return self.ask("nobody")
            time.sleep(0.05)
        raise AssertionError(Path("server.txt").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def lines(self, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            method, headers = "GET" if body is None else "POST", {"Content-Type": "application/json"}
            connection.request(
                method, f"/conversations/{path}", None if body is None else json.dumps(body), headers
            )
            with connection.getresponse() as response:
                yield from map(json.loads, response)

    def ask(self, path, body=None):
        return next(self.lines(path, body), {})

    def say(self, name, text):
        return self.lines(f"{name}/messages", {"text": text})

    def decide(self, name, call, approved=True):
        return self.ask(f"{name}/approvals/{call['id']}", {"approved": approved, "by": "alice"})

    def answer(self, name, text):
        """Once the conversation is free."""
        while "detail" in (events := list(self.say(name, text)))[0]:
            time.sleep(0.1)
        return text_of(events), events[-1]["end"]


@pytest.fixture
def service():
    (service := Service()).start()
    yield service
    service.kill()


def text_of(events):
    return "".join(event.get("text", "") for event in events)


def refunds():
    ledger = Path("conversations/refunds.txt")
    return ledger.read_text().split() if ledger.exists() else []


def test_the_manuals_walk(service):
    assert "You said: Stop. Is there more" in service.answer("ann", "Stop.")[0]

    stream = service.say("ann", "Hello")
    begun = [next(stream), next(stream)]
    assert service.ask("ann/stop", {}) == {"stopped": True}
    *rest, end = stream
    assert (end["end"]["stopped"], "more" in text_of(rest)) == ("the customer pressed Stop", False)
    assert lamport.read("conversations/ann.jsonl").messages()[-1]["content"] == text_of(begun + rest)

    stream = service.say("ann", "Refund order 17")
    call = next(stream)["approval"]
    assert (call["arguments"], service.ask("ann")["approvals"], refunds()) == ({"order": "17"}, [call], [])
    assert "another request" in next(service.say("ann", "Hello?"))["detail"]
    service.process.terminate()
    service.process.wait()
    service.start()
    assert service.ask("ann")["approvals"] == [call]
    assert (service.decide("ann", call), "detail" in service.decide("ann", call)) == (
        {"approved": True},
        True,
    )

    assert "limit reached: tokens" in service.answer("ann", "word " * 20_000)[1]["stopped"]
    assert service.answer("ann", "Hello")[0] == ""
    assert (refunds(), lamport.check("conversations/ann.jsonl").ok) == (["17"], True)


def test_200_conversations_with_stops_disconnects_and_kills(service):
    def converse(number):
        dice, name = random.Random(number), f"c{number}"
        for turn in range(4):
            try:
                take_a_turn(dice, name, f"secret{number}x{turn}")
            except GONE:
                seen["lost"] += 1
                recover(name)

    def take_a_turn(dice, name, secret):
        fate = dice.choice(["stop", "disconnect", "listen", "listen"])
        seen["turns"] += 1
        with closing(service.say(name, dice.choice(["Refund order ", "Hello "]) + secret)) as stream:
            for event in stream:
                if call := event.get("approval"):
                    if fate == "stop":
                        service.ask(f"{name}/stop", {})
                    elif dice.random() < 0.3:  # a slow reviewer
                        next_kill.wait()
                        break
                    decide(name, call, dice.random() < 0.7)
                if "end" in event:
                    return
                if "detail" in event or fate == "disconnect":
                    seen[fate] += 1
                    break
                if fate == "stop" and dice.random() < 0.3:
                    seen["stop"] += service.ask(f"{name}/stop", {}).get("stopped", 0)
        recover(name)

    def decide(name, call, is_approved):
        if is_approved:
            approved.add(call["arguments"]["order"])
        if "detail" in service.decide(name, call, is_approved):
            approved.discard(call["arguments"]["order"])

    def recover(name):
        """As a reviewer would, who goes through what is pending once the server is back."""
        while True:
            with suppress(*GONE):
                for call in service.ask(name).get("approvals", []):
                    seen["found pending"] += 1
                    decide(name, call, True)
                return
            time.sleep(0.3)

    def goes_on(number):
        name = f"c{number}"
        while "detail" in (events := list(service.say(name, f"Hello secret{number}x9")))[0]:
            recover(name)
            time.sleep(0.2)
        return f"You said: Hello secret{number}x9" in text_of(events) and events[-1]["end"]["stopped"] is None

    approved, seen, next_kill = set(), Counter(), threading.Event()
    with ThreadPoolExecutor(200) as pool:
        talks = [pool.submit(converse, number) for number in range(200)]
        for turns in (330, 500, 650):
            deadline = time.monotonic() + 30
            while seen["turns"] < turns and time.monotonic() < deadline:
                time.sleep(0.01)
            service.kill()
            next_kill.set()
            service.start()
            if turns < 650:
                next_kill.clear()
        for talk in talks:
            talk.result()
        assert all(pool.map(goes_on, range(200)))
    service.kill()

    assert (max(Counter(refunds()).values()), set(refunds()) - approved) == (1, set())
    crashes, allowed = 0, set()
    for number in range(200):
        path = Path(f"conversations/c{number}.jsonl")
        assert set(re.findall(r"secret(\d+)x", path.read_text())) == {str(number)}
        assert (report := lamport.check(path)).ok, str(report)
        events = lamport.read(path).events
        crashes += sum("after_crash" in event.details for event in events)
        started = [event for event in events if event.kind == "tool" and "not_run" not in event.details]
        allowed |= {json.loads(event.data)["order"] for event in started}
    assert set(refunds()) <= allowed
    assert min(seen["stop"], seen["disconnect"], seen["found pending"], len(refunds()), crashes) >= 5
    assert "Traceback" not in Path("server.txt").read_text()
