"""The page, in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.any_host import bot
from support.logs import command, events, sample_log
from support.messages import results
from support.patterns import SCENES, Scene
from support.rich_chat import RichChat
from support.shapes import healthy

import autogen_lamport as lamport
from autogen_lamport.memory import Memory


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "there is no chromium on PATH, and CHROMIUM is not set"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def view(browser, tmp_path):
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 800}, offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("/page.html") or trouble.append(request.url))

    def open_page(path):
        assert command("view", path, "-o", "page.html").returncode == 0
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def drawn(page, relation):
    return [
        int(seq)
        for seq in page.locator(f".event.{relation}").evaluate_all("all => all.map(e => e.dataset.seq)")
    ]


def test_selecting_an_event_lights_what_relation_says(view, log):
    with lamport.attach(log=log) as run:
        run.note("loner", "alone")
        for sender, recipient in ("ab", "cd", "bc", "ad", "ca"):
            run.receive(recipient, run.send(sender, recipient, "text"), "text")
    recorded, page = lamport.read(log), view(log)
    expect(page.locator("#lanes div")).to_have_text(["loner", "a", "b", "c", "d"])
    expect(page.locator(".arrow")).to_have_count(5)
    expect(page.locator(".event text")).to_have_text([str(event.clock) for event in recorded.events])
    for chosen in recorded.events:
        page.click(f".event[data-seq='{chosen.seq}']")
        for shown, relation in (("past", "before"), ("future", "after"), ("apart", "concurrent")):
            assert drawn(page, shown) == [
                e.seq for e in recorded.events if e != chosen and recorded.relation(e, chosen) == relation
            ]


def test_a_repair_and_a_providers_own_shape_are_shown(view, model, log):
    with lamport.attach(made := bot(), log=log, repair=True):
        made.generate_reply([results("<b>7</b>")])
    expect(view(log).locator("body")).to_contain_text('made plain text of the result of call "<b>7</b>"')
    log.write_text(json.dumps(healthy("anthropic")[:2]))
    for text in ("[thinking] ponder", "unanswered-tool-call", "autogen-lamport repair"):
        expect(view(log).locator("body")).to_contain_text(text)


def test_details_findings_search_and_keys(view, model, log):
    chat = RichChat(model)
    with lamport.attach(chat.manager, log=log, on_violation="record"):
        chat.run()
        chat.clerk.send(results("nobodys"), chat.expert, request_reply=False)
    page = view(log)
    details = page.locator("#details")
    expect(page.locator("#verdict")).to_contain_text("FAILED")
    expect(page.locator("#integrity")).to_have_text("integrity: self-consistent")

    page.click("#findings .finding")
    assert drawn(page, "selected") == [events(log, "send")[-1].seq]
    expect(details).to_contain_text("It answers no call in this log.")

    page.keyboard.press("/")
    page.keyboard.type("is it SAFE")
    expect(page.locator("#matches")).to_have_text("1 of 2")
    expect(details).to_contain_text("generate_oai_reply, at position")
    details.get_by_text("Go to its result").click()
    expect(details).to_contain_text("Tool result")
    expect(page.locator(".row.selected")).to_be_in_viewport()

    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(details).to_contain_text("Plan the release")
    page.keyboard.press("ArrowDown")
    expect(details).to_contain_text("manager receives from person")
    page.keyboard.press("Escape")
    assert drawn(page, "selected") == []


def test_a_pattern_shows_its_rounds_verdicts_and_reasons(view, model, log):
    with lamport.attach(log=log) as run:
        for name in SCENES:
            Scene(name, model).play(run)()
    page = view(log)
    for text in ("gives draft 2", "critical: The query is open", "not approved", "risk: the risk is so"):
        page.fill("#search", text)
        page.press("#search", "Enter")
        expect(page.locator("#rows")).to_contain_text(text)


def test_a_memory_shows_its_writes_and_recalls_as_text(view, log):
    with lamport.attach(log=log) as run:
        (memory := Memory(run, "team.db")).remember("<b>Deploys</b> are on Tuesdays", by="lead")
        memory.recall("deploys", by="coder")
    rows = view(log).locator("#rows")
    expect(rows).to_contain_text("(semantic, by lead): <b>Deploys</b> are on Tuesdays")
    expect(rows).to_contain_text('recalls 1 item(s) for "deploys"')


def test_light_and_dark(view, log):
    sample_log(log)
    page = view(log)
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 26)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_text_stays_text(view, log):
    hostile = "</script><img src=x onerror=alert(1)><!--<script>$data \ud800"
    with lamport.attach(log=log) as run:
        run.send(hostile, "b", hostile)
    page = view(log)
    page.click(".row")
    for place in ("#lanes", "#rows", "#details pre", "#findings"):
        expect(page.locator(place)).to_contain_text(hostile[:-1])
    expect(page.locator("img")).to_have_count(0)


def test_an_edited_an_imported_and_an_empty_log(view, log, tmp_path):
    sample_log(log)
    log.write_bytes(log.read_bytes().replace(b"sum is 3", b"sum is 4"))
    expect(view(log).locator("#integrity")).to_have_text("integrity: broken")
    (tmp_path / "saved.json").write_text(
        '[{"role": "user", "content": "hi"}, {"name": "bot", "content": "hello"}]'
    )
    page = view("saved.json")
    expect(page.locator("#integrity")).to_have_text("integrity: none")
    expect(page.locator("#apart")).to_have_text("of unknown order")
    expect(page.locator(".arrow")).to_have_count(0)
    lamport.attach(log=log, overwrite=True).close()
    page = view(log)
    page.keyboard.press("ArrowDown")
    expect(page.locator(".row")).to_have_count(0)


def test_fifty_thousand_events_stay_responsive(view, log):
    with lamport.attach(log=log) as run:
        for count in range(25_000):
            sender, recipient = f"agent_{count % 5}", f"agent_{(count + 1) % 5}"
            run.receive(recipient, run.send(sender, recipient, f"message {count}."), f"message {count}.")
    page = view(log)
    page.fill("#search", "message 24999.")
    assert drawn(page, "selected") == [events(log, "send")[-1].seq]
    expect(page.locator("#details")).to_contain_text("49998 before, 1 after")
    assert page.locator("body *").count() < 1000  # only what is in view is built


def test_another_file_is_not_replaced(log, tmp_path):
    sample_log(log)
    (tmp_path / "run.html").write_text("precious")
    assert command("view", log).returncode == 2
    assert (tmp_path / "run.html").read_text() == "precious"
