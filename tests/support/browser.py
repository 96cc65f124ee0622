"""The viewer's page in a real browser, where any error, dialog or request fails the test."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from autogen_lamport.cli.explain import view as write_page


def program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no {names[0]} on PATH")


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def view(browser, tmp_path):
    size, clipboard = {"width": 1400, "height": 800}, ["clipboard-read", "clipboard-write"]
    page, trouble = browser.new_page(viewport=size, offline=True, permissions=clipboard), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: "/page.html" in request.url or trouble.append(request.url))

    def open_page(*paths, address="", **options):
        write_page(list(map(str, paths)), tmp_path / "page.html", **options)
        page.goto("about:blank")
        page.goto(f"{(tmp_path / 'page.html').as_uri()}#{address}")
        return page

    yield open_page
    page.close()
    assert trouble == []


def seqs(page, selector):
    return [int(seq) for seq in page.locator(selector).evaluate_all("all => all.map(e => e.dataset.seq)")]


def drawn(page, relation):
    return seqs(page, f".event.{relation}")
