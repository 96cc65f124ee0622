"""What the page shows, in a real browser."""
# ruff: noqa: F811

import json
import re
from collections import Counter

import pytest
from playwright.sync_api import expect
from support.agents import agent, executor, scripted
from support.any_host import bot
from support.browser import browser, drawn, seqs, view  # noqa: F401
from support.logs import ROOT, command, events, line_of, published_path, python, sample_log
from support.messages import calls, results
from support.patterns import SCENES, Scene
from support.refunds import cut_after
from support.rich_chat import RichChat
from support.shapes import healthy

import autogen_lamport as lamport
from autogen_lamport.cli.explain import view as write_page
from autogen_lamport.memory import Memory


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


def test_another_file_is_not_replaced(log, tmp_path):
    sample_log(log)
    (tmp_path / "run.html").write_text("precious")
    assert command("view", log).returncode == 2
    assert (tmp_path / "run.html").read_text() == "precious"


def fact(page, name):
    return page.locator(f"#details dt:text-is('{name}') + dd").first


def test_a_models_message_in_the_demo_shows_its_call_and_the_run_its_totals(view):
    assert command("demo").returncode == 0
    recorded = lamport.read("lamport-demo.jsonl")
    call, result = (events("lamport-demo.jsonl", kind)[0] for kind in ("model", "result"))
    page = view("lamport-demo.jsonl")
    assert recorded.usage.tokens > 0
    expect(page.locator("#totals")).to_contain_text(
        f"4 model calls · 1 tool call · {recorded.usage.tokens} tokens · cost {recorded.usage.cost:.3g}"
    )
    page.get_by_text("I will look it up").click()
    (usage,) = result.details["usage"]
    expect(fact(page, "Model")).to_have_text("scripted")
    expect(fact(page, "Tools")).to_have_text("open_bugs")
    expect(fact(page, "Latency")).to_have_text(f"{round((result.time - call.time) * 1000)} ms")
    expect(fact(page, "Tokens")).to_contain_text(
        f"{usage['prompt_tokens']} in, {usage['completion_tokens']} out"
    )
    expect(fact(page, "Cost")).to_have_text(f"{usage['cost']:.3g}")
    expect(fact(page, "Began")).to_have_text(re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}"))


def test_each_prompt_is_rebuilt_from_its_differences_and_the_page_grows_linearly(view, model, log, tmp_path):
    sizes = []
    for turns in (20, 40, 80):
        user, made = agent("user", default_auto_reply="More."), bot()
        with lamport.attach(user, made, log=log, overwrite=True):
            user.initiate_chat(made, message="Go.", max_turns=turns, silent=True)
            del made.chat_messages[user][3:9]
            user.initiate_chat(made, message="Again.", max_turns=2, silent=True, clear_history=False)
        page = view(log)
        sizes.append((tmp_path / "page.html").stat().st_size)
    assert sizes[2] - sizes[1] < 2.2 * (sizes[1] - sizes[0])
    for call in events(log, "model")[:2] + events(log, "model")[-3:]:
        page.goto(f"{page.url.partition('#')[0]}#event={call.seq}")
        expect(page.locator("#details h2")).to_have_text(f"Event {call.seq}")
        page.get_by_label("Copy the prompt").click()
        expect(page.locator("#notice")).to_contain_text("Copied")
        copied = page.evaluate("navigator.clipboard.readText()").split("\n\n")
        assert [one.partition(":\n")[2] for one in copied] == [
            one["content"] for one in lamport.read(log).request(call)
        ]


@pytest.mark.parametrize("damage", ["altered", "deleted", "not JSON", "half a line", "cut"])
def test_damage_is_marked_with_all_that_follows_it(view, log, damage):
    sample_log(log)
    last = events(log, "send")[-1].seq
    lines, at = log.read_bytes().splitlines(keepends=True), line_of(log, last) - 1
    lines[at:] = {
        "altered": [lines[at].replace(b'"peer":"user"', b'"peer":"boss"'), *lines[at + 1 :]],
        "deleted": lines[at + 1 :],
        "not JSON": [b"<b>oops\n", *lines[at + 1 :]],
        "half a line": [lines[at][:40] + b"\n", *lines[at + 1 :]],
        "cut": [lines[at][:40]],
    }[damage]
    log.write_bytes(b"".join(lines))
    page = view(log)
    for opener in ("#verdict", "#findings .finding >> nth=0"):
        page.keyboard.press("Escape")
        page.click(opener)
        expect(page.locator(".row.selected .tag.error")).to_have_text(
            "torn-tail" if damage == "cut" else "broken-chain"
        )
    doubtful = {"altered": [last, last + 1], "cut": []}.get(damage, [last + 1])
    assert drawn(page, "doubtful") == doubtful
    assert drawn(page, "selected") == {"altered": [last], "deleted": [last + 1]}.get(damage, [])
    assert len(seqs(page, ".event:not(.doubtful)")) == 5
    if damage == "not JSON":
        expect(page.locator("#details pre")).to_have_text("<b>oops")


def test_no_damage_to_any_line_keeps_the_page_from_opening(view, tmp_path):
    lines = (
        (ROOT / "tests/stored_logs/approvals/v2-autogen-0.14.jsonl").read_bytes().splitlines(keepends=True)
    )
    for at in range(len(lines)):
        for number, other in enumerate([[], [b"oops\n"], [lines[at]] * 2]):
            (tmp_path / "bad.jsonl").write_bytes(b"".join([*lines[:at], *other, *lines[at + 1 :]]))
            if (at + number) % 16:
                write_page(["bad.jsonl"])
                continue
            page = view("bad.jsonl")
            page.click("#verdict")
            page.keyboard.press("a")
            expect(page.locator(".row.selected .tag.error").first).to_be_visible()


def test_a_checkpoint_that_does_not_fit_leaves_all_in_doubt(view, log):
    sample_log(log)
    for _ in ("with a chain that holds", "and with a later break"):
        assert seqs(view(log, checkpoint=[f"3:{'0' * 64}"]), ".event:not(.doubtful)") == []
        log.write_bytes(log.read_bytes().replace(b"sum is 3", b"sum is 4"))


def test_a_lost_request_is_missed_in_later_prompts_and_a_repeated_line_spoils_no_call(view, model, log):
    user, made = agent("user", default_auto_reply="More."), bot()
    with lamport.attach(user, made, log=log):
        user.initiate_chat(made, message="Go.", max_turns=3, silent=True)
    (first, _, last), lines = events(log, "model"), log.read_bytes().splitlines(keepends=True)
    at = line_of(log, first.seq) - 1
    log.write_bytes(b"".join(lines[:at] + lines[at + 1 :]))
    expect(view(log, address=f"event={last.seq}").locator("#details")).to_contain_text("this prompt are lost")
    log.write_bytes(b"".join(lines[: at - 3] + lines[at - 4 :]))
    expect(view(log).locator("#totals")).to_contain_text("3 model calls · 0 tool calls · 300 tokens")
    assert lamport.read(log).usage.tokens == 300


def test_the_counts_of_causality_are_those_of_relation(view):
    assert python(ROOT / "examples/stop_command.py").returncode == 0
    recorded, chosen = lamport.read("stop.jsonl"), events("stop.jsonl", "stop")[1]
    others = [one for one in recorded.events if one != chosen and (one.clock or one.kind == "cancelled")]
    counts = Counter(recorded.relation(one, chosen) for one in others)
    expect(fact(view("stop.jsonl", address=f"event={chosen.seq}"), "Causality")).to_have_text(
        "{before} before, {after} after, {concurrent} concurrent, {unknown} of unknown order".format_map(
            counts
        )
    )


def test_no_fork_is_offered_past_an_erased_text(view, log):
    sample_log(log)
    last = events(log, "send")[-1].seq
    lamport.erase(log, "sum is 3")
    assert view(log, address=f"event={last}").locator("#details code").count() == 0
    assert view(log, address=f"event={last - 2}").locator("#details code").count() == 1


def test_a_teams_members_go_by_their_own_names(view):
    page = view(ROOT / "tests/stored_logs/agentchat/v2-autogen-agentchat-0.7.jsonl")
    assert "/" in page.inner_text("#lanes")
    assert "/" not in "".join(page.locator(".row b").all_inner_texts())


def test_a_stop_lists_what_it_prevented(view):
    assert python(ROOT / "examples/stop_command.py").returncode == 0
    stop, cancelled = events("stop.jsonl", "stop")[0], events("stop.jsonl", "cancelled")
    page = view("stop.jsonl", address=f"event={stop.seq}")
    expect(page.locator("#details .pointer")).to_have_text(
        [re.compile(f"event {one.seq} {one.agent} is kept by the stop from") for one in cancelled[:3]]
    )
    assert {one.seq for one in cancelled[:3]} <= set(seqs(page, ".row")) & set(drawn(page, "stop"))
    page.click(f".event[data-seq='{cancelled[1].seq - 1}']")  # the turn that was refused
    expect(page.locator("#details")).to_contain_text(f"what followed, event {cancelled[1].seq} ann is kept")


def test_a_finding_leads_to_the_refused_step_or_the_unanswered_call(view, log):
    assert python(ROOT / "examples/review_pipeline.py").returncode == 0
    page = view("pipeline.jsonl")
    for number, refusal in enumerate(events("pipeline.jsonl", "refusal")):
        page.locator("#findings .finding").nth(number).click()
        assert drawn(page, "selected") == seqs(page, ".row.selected") == [refusal.seq]
        assert seqs(page, ".event:has(.flag)") == [refusal.seq]
    user, caller = agent("user"), scripted("caller", calls("c1"))
    with lamport.attach(user, caller, log=log):
        user.initiate_chat(caller, message="Add.", max_turns=1)
    page = view(log)
    page.click("#findings .finding")
    assert seqs(page, ".event:has(.flag)") == seqs(page, ".row.selected") == [events(log, "send")[1].seq]


def test_a_call_whose_result_a_crash_has_lost_leads_to_that(view, log):
    runner, caller = executor("runner"), scripted("caller", calls("c1"))
    with lamport.attach(runner, caller, log=log):
        runner.initiate_chat(caller, message="Add.", max_turns=2)
    cut_after(log, "result")
    page = view(log)
    page.locator(".row", has_text="add(").click()
    link = f"Go to what it gave, event {events(log, 'result')[0].seq} It ran, but that was not passed on."
    expect(page.locator("#details")).to_contain_text(link)


def heights(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(e => e.getBoundingClientRect().y)")


@pytest.mark.parametrize("is_published", [False, True])
def test_an_import_is_drawn_in_the_files_order_and_hides_its_folder(view, tmp_path, is_published):
    path = tmp_path / "private" / "console.txt"
    path.parent.mkdir()
    said = "".join(f"{name} (to manager):\n\nHello {at}.\n\n{'-' * 80}\n" for at, name in enumerate("abcbda"))
    path.write_text(published_path("console_anthropic_group.txt").read_text() if is_published else said)
    page = view(path)
    tops = heights(page, ".event.send")
    assert tops == sorted(set(tops))
    assert len(tops) == len(events(path, "send"))
    assert "private" not in (tmp_path / "page.html").read_text()


def test_bus_logs_show_processes_payloads_and_replies(view, tmp_path):
    page = view(*sorted((ROOT / "tests/stored_logs/bus").glob("*.jsonl")))
    expect(page.locator("#lanes div")).to_have_text(["leadv1-near.jsonl", "workerv1-far.jsonl"])
    page.click(".row >> nth=0")
    expect(page.locator("#details pre").first).to_have_text('{"n": 1}')
    page.get_by_text("Go to its reply, event 3").click()
    expect(page.locator(".row.selected")).to_contain_text("reply echo")
    expect(page.locator("#details")).to_contain_text("Go to its request, event 1")
    assert "stored_logs" not in (tmp_path / "page.html").read_text()


def test_logs_of_one_name_are_told_apart_by_their_folders(view, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        sample_log(tmp_path / folder / "run.jsonl")
    expect(view(*sorted(tmp_path.glob("?/run.jsonl"))).locator("h1")).to_have_text(
        "a/run.jsonl + b/run.jsonl"
    )
    assert tmp_path.name not in (tmp_path / "page.html").read_text()


STORED = sorted((ROOT / "tests/stored_logs").glob("**/v2*.jsonl"))


@pytest.mark.parametrize("path", STORED[::2], ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_record_can_be_seen(view, path):
    page, recorded = view(path, address="kind=every+event&axis=time"), lamport.read(path)
    others = page.locator("#details summary").all_inner_texts()
    told = page.evaluate("""() => {
        const told = [], find = (selector) => document.querySelector(selector);
        for (let left = find(".row").ariaSetSize; left > 0; left--) {
            document.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", repeat: true }));
            told.push([Number(find(".row.selected").dataset.seq), find("#details").innerText]);
        }
        return told;
    }""")
    assert [seq for seq, _ in told if seq > 0] == [one.seq for one in recorded.events]
    assert [text for _, text in told if re.search(r"undefined|NaN|\[object", text)] == []
    bookkeeping = sum(int(re.search(r"\((\d+)\)", text)[1]) for text in others)
    assert bookkeeping + len(recorded.events) == lamport.check(path).records
