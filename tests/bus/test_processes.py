"""Real processes and a real server, which are killed."""

import asyncio
import itertools
import logging
import shutil
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.bus import Collector, Network, echo, in_a_loop, until
from support.logs import ROOT, records
from support.nats_server import Server, free_port

import autogen_lamport as lamport
from autogen_lamport.bus import Bus, BusError


@pytest.fixture
def start():
    started = []

    async def start(network, name, skew=0, *ask_next):
        ready = Path(f"{name}.ready")
        ready.unlink(missing_ok=True)
        arguments = [network.url, network.namespace, name, str(skew), *ask_next]
        command = [sys.executable, "-m", "support.bus_worker", *arguments]
        started.append(process := subprocess.Popen(command, env={"PYTHONPATH": str(ROOT / "tests")}))
        network.logs += {f"{name}.jsonl"} - set(network.logs)
        await until(ready.exists)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


async def finish(bus, *workers):
    await bus.drain()
    bus.run.stop("done")
    await until(lambda: all(worker.poll() is not None for worker in workers))
    assert [worker.returncode for worker in workers] == [0] * len(workers)


def runs_of(name):
    return list(map(int, Path(f"{name}.runs").read_text().split()))


@in_a_loop
async def test_three_workers_with_skewed_wall_clocks_give_a_joined_log_that_checks_clean(nats, start):
    workers = [
        await start(nats, "w3", -7200),
        await start(nats, "w2", 86400, "w3"),
        await start(nats, "w1", -60, "w2"),
    ]
    async with nats.bus("lead") as bus:
        replies = await asyncio.gather(*(bus.endpoint("lead").request("w1", "work", n) for n in range(20)))
        await finish(bus, *workers)
    assert [reply.payload for reply in replies] == [["w1", "w2", "w3"]] * 20
    report, log = lamport.check(*nats.logs, strict=True), lamport.read(*nats.logs)
    assert (report.ok, report.notes) == (True, [])
    pairs = [(log.send_of(event), event) for event in log.events if event.kind == "receive"]
    assert len(pairs) == 120
    assert all(send.seq < receive.seq and send.clock < receive.clock for send, receive in pairs)
    assert sum(receive.time < send.time - 30 for send, receive in pairs) == 60


@in_a_loop
async def test_killing_the_worker_and_the_server_loses_no_acknowledged_message(start, tmp_path):
    with Server(tmp_path / "store") as server:
        network = Network(server.url)
        worker = await start(network, "worker")
        async with network.bus("lead", timeout=30) as bus:
            lead, finished = bus.endpoint("lead"), []

            async def publish():
                for number in range(600):
                    assert await lead.publish("jobs", number) == ["worker"]
                    await asyncio.sleep(0.004)

            publishing = asyncio.gather(publish())
            for progress in (50, 150, 250, 350, 450):
                await until(lambda progress=progress: len(runs_of("worker")) >= progress)
                if progress in (150, 350):
                    server.kill()
                    server.start()
                    continue
                worker.kill()
                worker.wait()
                handled = sum(record["kind"] == "handled" for record in records("worker.jsonl"))
                finished.append((handled, len(runs_of("worker"))))
                worker = await start(network, "worker")
            await publishing
            await finish(bus, worker)
    runs = runs_of("worker")
    assert [number for number, _ in itertools.groupby(runs)] == list(range(600)), "all, and in order"
    for handled, ran in finished:
        assert runs[ran] == handled, "it goes on with the first whose completion was not logged"
    assert len(runs) - 600 <= len(network.events("rerun")) <= 3
    assert set(network.codes()) <= {"duplicate-delivery"}


@in_a_loop
async def test_requests_survive_the_kill_of_their_worker(nats, start):
    worker = await start(nats, "worker")
    async with nats.bus("lead", timeout=30) as bus:

        async def ask():
            return [(await bus.endpoint("lead").request("worker", "work", n)).payload for n in range(150)]

        asking = asyncio.ensure_future(ask())
        for progress in (20, 60, 100):
            await until(lambda progress=progress: len(runs_of("worker")) >= progress)
            worker.kill()
            worker.wait()
            worker = await start(nats, "worker")
        assert await asking == [["worker"]] * 150
        await finish(bus, worker)
    assert set(nats.codes()) <= {"duplicate-delivery"}


@in_a_loop
async def test_a_reply_that_was_logged_and_never_left_is_sent_after_resuming(nats):
    runs = Collector()
    async with nats.bus("lead") as lead:
        async with nats.bus("worker", timeout=0.3) as worker:

            async def offline(*_):
                return "offline"

            await worker.endpoint("w").handle("work", runs)
            worker._station.transport.offer_to_run = offline
            asking = asyncio.ensure_future(lead.endpoint("a").request("w", "work", 1, timeout=20))
            await until(lambda: runs)
        async with nats.bus("worker", {"resume": True}) as worker:
            await worker.endpoint("w").handle("work", runs)
            await asking
    assert runs == [1]
    assert nats.codes() == ["duplicate-delivery"]


@in_a_loop
async def test_a_durable_endpoint_gets_its_backlog_in_order_and_can_be_forgotten(nats):
    got = Collector()
    async with nats.bus("lead") as lead:
        async with nats.bus("first") as worker:
            for topic in "xy":
                await worker.endpoint("w", durable=True).subscribe(topic, got)
        big = "." * 500_000  # together more than a server holds for one client
        for number in range(200):
            await lead.endpoint("a").publish("xy"[number % 2], [number, big])
        async with nats.bus("second", queue_size=5) as worker:
            for topic in "xy":
                await worker.endpoint("w", durable=True).subscribe(topic, got)
            await worker.drain()
        await lead.forget("w")
        assert await lead.endpoint("a").publish("x") == []
    assert [number for number, _ in got] == list(range(200))


@in_a_loop
async def test_two_live_processes_cannot_share_an_endpoint(nats):
    async with nats.pair() as (near, far):
        await near.endpoint("w").handle("echo", echo)
        with pytest.raises(BusError, match="open in another process"):
            await far.endpoint("w").handle("echo", echo)
        assert (await far.endpoint("a").request("w", "echo", 1)).payload == 1
    assert nats.codes() == []


@in_a_loop
async def test_credentials_and_tls_are_passed_on_and_never_shown(tmp_path, caplog, log):
    caplog.set_level(logging.DEBUG)
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "tls.key",
        "-out",
        "tls.crt",
    ]
    subprocess.run([*request, *subject], check=True, capture_output=True)
    flags = ["--user", "me", "--pass", "hunter2", "--tls", "--tlscert", "tls.crt", "--tlskey", "tls.key"]
    tls, errors = ssl.create_default_context(cafile="tls.crt"), []
    with Server(tmp_path / "store", *flags) as server, lamport.attach(log=log) as run:
        in_url = server.url.replace("//", "//me:{}@")
        for url, options in [
            (server.url, {"user": "me", "password": "hunter2"}),
            (in_url.format("hunter2"), {}),
        ]:
            async with Bus(run, url, tls=tls, **options) as bus:
                await bus.endpoint("b").handle("echo", echo)
                assert (await bus.endpoint("a").request("b", "echo", 1)).payload == 1
        for url, options, why in [
            (in_url.format("hunter3"), {"tls": tls}, "Authoriz|reset|Broken pipe"),
            (in_url.format("hunter2"), {}, "certificate"),
        ]:
            with pytest.raises(BusError, match=why) as caught:
                await Bus(run, url, **options).__aenter__()
            errors.append(str(caught.value))
    assert "hunter" not in log.read_text() + caplog.text + "".join(errors) + repr(bus)


@in_a_loop
async def test_a_server_that_is_absent_or_has_no_jetstream_gets_a_clear_error(tmp_path):
    with pytest.raises(BusError, match=r"cannot connect to NATS at nats://127\.0\.0\.1"):
        await Bus(lamport.attach(), f"nats://127.0.0.1:{free_port()}", timeout=0.3).__aenter__()
    with Server(tmp_path, jetstream=False) as server, pytest.raises(BusError, match="start it with -js"):
        await Bus(lamport.attach(), server.url).__aenter__()


@in_a_loop
async def test_a_publisher_that_was_blocked_knows_of_who_subscribed_meanwhile(nats, start):
    async with nats.bus("lead") as bus:
        lead = bus.endpoint("lead")
        await lead.publish("jobs", 0)
        with ThreadPoolExecutor() as pool:  # blocks this loop until the worker has given up on its pokes
            worker = pool.submit(asyncio.run, start(nats, "worker")).result()
        assert await lead.publish("jobs", 1) == ["worker"]
        await finish(bus, worker)


@in_a_loop
async def test_runs_find_each_other_again_on_a_server_that_lost_its_store(tmp_path):
    got = Collector()
    with Server(tmp_path / "store") as server:
        network = Network(server.url)
        async with network.bus("old") as old:
            await old.endpoint("b", can="listen").subscribe("news", got)
            server.kill()
            shutil.rmtree(tmp_path / "store")
            server.start()
            async with network.bus("new") as new:
                await new.find("listen", timeout=20)
                await new.endpoint("a").publish("news", 1)
                await until(lambda: got == [1])
