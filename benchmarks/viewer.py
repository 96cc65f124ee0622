"""How fast the page of a group chat of 100,000 events opens and scrolls, in Chromium."""

import contextlib
import io
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

from playwright.sync_api import sync_playwright
from support.agents import agent, manager_of

import autogen_lamport as lamport
from autogen_lamport.cli.explain import view

EVENTS, ROUNDS_A_CHAT, RUNS = 100_000, 100, 7
FIRST_FRAME = """addEventListener("DOMContentLoaded", () => requestAnimationFrame(() => setTimeout(() => {
    window.shownAt = performance.now();
})))"""
FRAMES = """async (pane) => {
    const lengths = [];
    for (let frame = 0, last = await new Promise(requestAnimationFrame); frame < 200; frame++) {
        pane.scrollTop += 300;
        const now = await new Promise(requestAnimationFrame);
        lengths.push(now - last);
        last = now;
    }
    return lengths.sort((a, b) => a - b);
}"""


class Model:
    """Instant, so that making the log takes seconds."""

    count = 0

    def __init__(self, config: Any) -> None:
        """It has no settings."""

    def create(self, params: Any) -> Any:
        Model.count += 1
        text = f"Reply {Model.count}. " + "Some more words. " * 12
        return SimpleNamespace(text=text, model="instant", message_retrieval_function=self.message_retrieval)

    def message_retrieval(self, response: Any) -> list[str]:
        return [response.text]

    def cost(self, response: Any) -> float:
        return 0.001

    @staticmethod
    def get_usage(response: Any) -> dict[str, Any]:
        return {
            "prompt_tokens": 7,
            "completion_tokens": 3,
            "total_tokens": 10,
            "cost": 0.001,
            "model": "instant",
        }


def record(log: Path) -> None:
    config = {"config_list": [{"model": "instant", "model_client_cls": "Model"}], "cache_seed": None}
    members = [agent(f"agent_{number}", llm_config=config) for number in range(5)]
    for member in members:
        member.register_model_client(Model)
    manager = manager_of(members, rounds=ROUNDS_A_CHAT)
    with lamport.attach(manager, log=log) as run, contextlib.redirect_stdout(io.StringIO()):
        while int(run.checkpoint.partition(":")[0]) < EVENTS * 1.075:  # some records are no events
            members[0].initiate_chat(manager, message="Go.", silent=True)


def main(folder: Path) -> None:
    log, page, bare = folder / "run.jsonl", folder / "page.html", folder / "bare.html"
    record(log)
    started = time.perf_counter()
    view([str(log)], page)
    print(
        f"{len(lamport.read(log).events)} events: written in {time.perf_counter() - started:.1f} s, ", end=""
    )
    print(f"{page.stat().st_size / 1e6:.1f} MB beside the log's {log.stat().st_size / 1e6:.1f} MB")
    data = page.read_text().partition('<script id="data"')[2].partition("</script>")[0]
    parse = 'JSON.parse(document.getElementById("data").textContent)'
    bare.write_text(f'<meta charset="utf-8">Hi<script id="data"{data}</script><script>{parse}</script>')
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opening: dict[Path, list[float]] = {page: [], bare: []}
        for path in [page, bare] * RUNS:
            with browser.new_page(viewport={"width": 1400, "height": 800}) as tab:
                tab.add_init_script(FIRST_FRAME)
                tab.goto(path.as_uri())
                time.sleep(0.5)
                opening[path].append(tab.evaluate("window.shownAt"))
        ours, floor = median(opening[page]), median(opening[bare])
        print(f"opens in {ours:.0f} ms; a page that only parses its JSON {floor:.0f} ms: {ours / floor:.2f}")
        for address, pane in (("", "#transcript"), ("", "#diagram"), ("&axis=time", "#diagram")):
            with browser.new_page(viewport={"width": 1400, "height": 800}) as tab:
                tab.goto(f"{page.as_uri()}#event={EVENTS - 20_000}{address}")
                lengths = tab.locator(pane).evaluate(FRAMES)
                print(f"scrolling {pane}{address}: {lengths[100]:.1f} ms a frame, p95 {lengths[190]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
