"""Finding one's way in the page: links, search, filters, keys, and other screens and browsers."""
# ruff: noqa: F811

import asyncio
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from axe_playwright_python.sync_playwright import Axe
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect
from support import refunds
from support.agents import agent, chatty, manager_of, scripted
from support.browser import browser, drawn, program, seqs, view  # noqa: F401
from support.logs import command, events, sample_log
from support.messages import calls, results
from support.rich_chat import RichChat

import autogen_lamport as lamport


@pytest.fixture
def rich_log(model, log):
    chat = RichChat(model)
    with lamport.attach(chat.manager, log=log, on_violation="record"):
        chat.run()
        chat.clerk.send(results("nobodys"), chat.expert, request_reply=False)
    return log


def say(log, *texts):
    with lamport.attach(log=log) as run:
        for text in texts:
            run.receive("b", run.send("a", "b", text), text)


def ask(shop, text):
    """The browser's driver has an event loop running in this thread."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(refunds.finish, shop.say(text)).result()


def scrolled(page, pane):
    return page.locator(pane).evaluate("pane => pane.scrollTop")


def test_the_address_keeps_the_event_the_axis_and_the_filters(view, rich_log):
    page = view(rich_log)
    page.get_by_label("Time axis").check()
    page.click("#agent-filter summary")
    page.get_by_label("planner", exact=True).check()
    page.keyboard.press("End")
    before = seqs(page, ".row"), seqs(page, ".selected"), page.inner_text("#details")
    page.reload()
    assert (seqs(page, ".row"), seqs(page, ".selected"), page.inner_text("#details")) == before
    expect(page.get_by_label("Time axis")).to_be_checked()
    page = view(rich_log, address="event=9999&agent=nobody&kind=none")
    expect(page.locator("#notice")).to_have_text("This log has no event 9999")
    expect(page.locator(".row").first).to_be_visible()


def test_a_link_leads_to_a_row_of_that_number_and_keeps_the_focus(view, rich_log):
    call, result = [one.seq for one in events(rich_log, "send") if "reply" in one.details][:2]
    page = view(rich_log, address=f"event={call}&kind=from+model")
    page.locator("#details").evaluate("pane => pane.scrollTop = 200")
    page.get_by_text(f"Go to its result, event {result}").first.press("Enter")
    expect(page.locator(".row.selected .number")).to_have_text(f"#{result}")
    expect(page.locator("#details")).to_be_focused()
    assert scrolled(page, "#details") == 0
    page.go_back()
    expect(page.locator(".row.selected .number")).to_have_text(f"#{call}")


def test_the_legend_names_each_shape_and_has_the_diagrams_colours(view, rich_log):
    def style(found, name):
        return found.first.evaluate("(element, name) => getComputedStyle(element)[name]", name)

    page = view(rich_log)
    legend = page.locator("#legend")
    for name in ("send", "receive", "turn or step", "refused or stopped", "finding", "not vouched for"):
        expect(legend.get_by_text(name)).to_be_visible()
    colours = {
        name: style(legend.get_by_text(name, exact=True).locator(".shape"), "backgroundColor")
        for name in ("model", "tool", "code", "person", "finding", "causal past")
    }
    assert len(set(colours.values())) == len(colours)
    for name in ("model", "tool"):
        assert style(page.locator(f"#drawing g.{name}"), "color") == colours[name]
    page.keyboard.press("End")
    assert style(page.locator("#drawing g.past"), "color") == colours["causal past"]


def test_a_hit_far_into_a_message_is_shown_and_escape_keeps_the_place(view, log):
    say(log, "a needle", *map(str, range(40)), "hay\n" * 60_000 + "a NEEDLE (sharp)" + " hay" * 900)
    page = view(log, address=f"event={events(log, 'send')[5].seq}")
    page.fill("#search", "needle")
    expect(page.locator("#matches")).to_have_text("2 of 2")  # it goes on from where the reader was
    page.fill("#search", "needle (")
    for mark in ("#details mark", ".row.selected mark"):
        expect(page.locator(mark)).to_be_in_viewport()
    place = scrolled(page, "#details"), scrolled(page, "#transcript"), seqs(page, ".selected")
    page.keyboard.press("Escape")
    assert (scrolled(page, "#details"), scrolled(page, "#transcript"), seqs(page, ".selected")) == place
    assert (
        page.input_value("#search"),
        page.inner_text("#matches"),
        page.locator("mark, .match").count(),
    ) == ("", "", 0)


def test_a_search_that_ends_without_a_match_goes_back(view, log):
    say(log, "one", "two", "three")
    page = view(log, address=f"event={(seq := events(log, 'send')[0].seq)}")
    page.type("#search", "threezzz")
    assert (page.inner_text("#matches"), drawn(page, "selected")) == ("no match", [seq])


def test_a_findings_code_is_found(view, rich_log):
    page = view(rich_log)
    page.fill("#search", "orphan-tool-result")
    expect(page.locator("#matches")).to_have_text("1 of 1")
    assert drawn(page, "selected") == [events(rich_log, "send")[-1].seq]


def test_the_whole_text_is_copied_by_button_and_by_key(view, log):
    say(log, *(texts := ["é" * 300_000 + "one", "x" * 300_000 + "two"]))
    page = view(log)
    for text, copy in zip(
        texts, [page.get_by_label("Copy content").click, lambda: page.keyboard.press("c")], strict=True
    ):
        page.keyboard.press("ArrowRight")
        copy()
        page.wait_for_function(
            "end => navigator.clipboard.readText().then(text => text.endsWith(end))", arg=text[-3:]
        )
        assert page.evaluate("navigator.clipboard.readText()") == text
    page.get_by_text("more characters").click()
    assert page.inner_text("#details pre") == texts[1]


def test_filters_by_agent_and_kind(view, rich_log):
    page = view(rich_log)
    page.click("#kind-filter summary")
    page.get_by_label("tool call", exact=True).check()
    assert seqs(page, ".row") == [one.seq for one in events(rich_log, "tool")]
    page.fill("#search", events(rich_log, "result")[3].data)
    expect(page.locator("#matches")).to_have_text("1 of 1")
    page.click("#kind-filter summary")
    page.get_by_label("tool call", exact=True).uncheck()
    page.get_by_label("message", exact=True).check()
    page.click("#agent-filter summary")
    page.get_by_label("clerk").check()
    expect(page.locator("#lanes div")).to_have_text(["clerk"])
    assert seqs(page, ".row") == [
        one.seq for one in events(rich_log, "send") if "clerk" in (one.agent, one.peer)
    ]


def test_a_broadcast_is_one_shape_until_it_is_unfolded(view, log):
    members = [chatty(name) for name in "abcde"]
    with lamport.attach(manager := manager_of(members, rounds=2), log=log):
        members[0].initiate_chat(manager, message="Hi.")
    relays, page = [one.seq for one in events(log, "send") if one.details.get("relay")], view(log)
    assert [seq for seq in drawn(page, "send") if seq in relays] == relays[::4]
    expect(page.locator(".arrow")).to_have_count(len(events(log, "receive")))
    page.keyboard.press("b")
    assert drawn(page, "send") == [one.seq for one in events(log, "send")]


def test_the_time_axis_has_a_bar_for_each_call_as_long_as_it_took(view, model, log):
    pauses = iter([0.15, 0.45])
    model.answer = lambda request: time.sleep(next(pauses)) or refunds.answer(request)
    with lamport.attach(*(shop := refunds.Shop()).everyone, log=log):
        ask(shop, "refund 3")
    page = view(log, address="axis=time")
    assert seqs(page, ".call[data-seq]") == [one.seq for one in events(log, "model", "tool")]
    first, _, second = page.locator("g.call rect").evaluate_all("all => all.map(e => e.height.baseVal.value)")
    lengths = [end.time - lamport.read(log).event(end.details["of"]).time for end in events(log, "result")]
    assert second / first == pytest.approx(lengths[2] / lengths[0], rel=0.1)
    page.click("g.call.tool rect")
    expect(page.locator("#details")).to_contain_text("refunded 3")


def test_parallel_calls_each_have_a_bar_of_their_own(view, log):
    async def wait(a: int, b: int) -> str:
        begun.append(a)
        await refunds.until(lambda: len(begun) == 8)
        await asyncio.sleep(0.1)

    begun = []
    user, caller = agent("user", function_map={"add": wait}), scripted("caller", calls(*"abcdefgh"))
    with lamport.attach(user, caller, log=log), ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, user.a_initiate_chat(caller, message="Go.")).result()
    bars = view(log, address="axis=time").locator("g.call rect")
    assert len(set(bars.evaluate_all("all => all.map(e => e.getBoundingClientRect().x)"))) == 8


def test_the_fork_command_works_for_each_of_several_results(view, model, log, tmp_path):
    model.answer = refunds.answer
    with lamport.attach(*(shop := refunds.Shop()).everyone, log=(log := tmp_path / "my run.jsonl")):
        ask(shop, "refund 3 4")
    page = view(log)
    page.get_by_text("refunded 3").click()
    page.get_by_text("Go to this result alone").nth(1).click()
    *start, edit, _, _, name, _ = shlex.split(page.inner_text("#details code"))
    assert (start, name) == (["autogen-lamport", "replay", "--edit"], log.name)
    seq, text = edit.split("=")
    with lamport.replay(*(shop := refunds.Shop()).everyone, log=name, edit={int(seq): text}):
        assert ask(shop, "refund 3 4") == "The tool said: new text"


def test_all_can_be_reached_by_keyboard_alone(view, rich_log):
    page = view(rich_log)

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#kind-filter summary")
    page.keyboard.press("Enter")
    tab_to("[value='from tool']")
    page.keyboard.press("Space")
    page.keyboard.press("Escape")
    expect(page.locator("#kind-filter summary")).to_be_focused()
    tab_to("#transcript")
    page.keyboard.press("ArrowRight")
    assert page.get_attribute("#transcript", "aria-activedescendant") == page.get_attribute(
        ".row.selected", "id"
    )
    page.keyboard.press("Enter")
    chosen = seqs(page, ".row.selected")
    page.keyboard.press("End")
    expect(page.locator("#details")).not_to_have_js_property("scrollTop", 0)
    assert seqs(page, ".row.selected") == chosen
    tab_to("#details .pointer .link")
    page.keyboard.press("Enter")
    expect(page.locator(".row.selected .tag.model")).to_be_visible()
    page.keyboard.press("f")
    expect(page.locator(".row.selected")).to_contain_text("orphan-tool-result")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_fault(view, rich_log, scheme):
    def violations():
        found = Axe().run(page).response["violations"]
        return [(one["id"], node["html"], node["failureSummary"]) for one in found for node in one["nodes"]]

    page = view(rich_log)
    page.emulate_media(color_scheme=scheme)
    assert violations() == []
    page.fill("#search", "add")
    page.click("#kind-filter summary")
    assert violations() == []
    rich_log.write_bytes(rich_log.read_bytes().replace(b"Plan the", b"Ruin the", 1))
    page = view(rich_log, address="axis=time")
    page.click("#verdict")
    assert violations() == []


def test_long_names_are_readable_in_a_small_dark_window(view, tmp_path):
    names = [f"research_assistant_for_market_{number}" for number in range(8)]
    with lamport.attach(log=(log := tmp_path / f"{'a_long_name_' * 12}.jsonl")) as run:
        for sender, recipient in zip(names[::2], names[1::2], strict=True):
            run.receive(recipient, run.send(sender, recipient, "text"), "text")
    page = view(log)
    page.set_viewport_size({"width": 1024, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.click(".row >> nth=0")
    is_cut = "e => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1"
    assert (
        page.locator("html, header, h1, #lanes div").evaluate_all(f"all => all.filter({is_cut}).length") == 0
    )
    expect(page.locator("#theme")).to_be_in_viewport(ratio=1)
    expect(page.locator(".row.apart")).to_have_count(3)
    assert Axe().run(page, options={"runOnly": ["color-contrast"]}).violations_count == 0


def test_a_hundred_thousand_events_stay_responsive(view, log):
    with lamport.attach(log=log) as run:
        for count in range(50_000):
            sender, recipient = f"agent_{count % 5}", f"agent_{(count + 1) % 5}"
            run.receive(recipient, run.send(sender, recipient, f"message {count}."), f"message {count}.")
    page = view(log)
    page.fill("#search", "message 49999.")
    assert drawn(page, "selected") == [events(log, "send")[-1].seq]
    expect(page.locator("#details")).to_contain_text("99998 before, 1 after")
    assert page.locator("body *").count() < 1000  # only what is in view is built
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    assert drawn(page, "selected") == [events(log, "send")[-1].seq]
    assert page.locator("body *").count() < 1000


def test_firefox_shows_the_page(log, tmp_path):
    sample_log(log)
    assert command("view", log).returncode == 0
    (profile := tmp_path / "profile").mkdir()
    # Whatever the browser would fetch for itself goes to a closed port on this machine.
    settings = {"marionette.port": 0, "network.proxy.type": 1, "network.proxy.socks": '"127.0.0.1"'}
    settings |= {"network.proxy.socks_port": 9, "network.proxy.socks_remote_dns": "true"}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{key}", {value});\n' for key, value in settings.items())
    )
    port, last = profile / "MarionetteActivePort", events(log, "send")[-1].seq
    arguments = [
        program("firefox-esr", "firefox"),
        "--headless",
        "--marionette",
        "--no-remote",
        "--profile",
        profile,
    ]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 90
            while not (port.exists() and port.read_text()) and time.monotonic() < deadline:
                time.sleep(0.1)
            firefox = Marionette("127.0.0.1", port=int(port.read_text()))
            firefox.start_session()
            firefox.navigate(f"{log.with_suffix('.html').as_uri()}#event={last}&axis=time")
            assert "The sum is 3. 完成" in firefox.find_element("id", "details").text
            firefox.find_element("id", "transcript").send_keys("j")
            assert firefox.find_element("css selector", ".event.selected").get_attribute("data-seq") == str(
                last + 1
            )
            firefox.delete_session()
        finally:
            process.terminate()
