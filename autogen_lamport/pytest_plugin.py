"""`@pytest.mark.lamport` replays a test's chats from a log stored beside it.

Every pytest run in the environment loads this module, so it imports the rest only for a marked test.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from textwrap import indent
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol

if TYPE_CHECKING:
    from .hosts.marked_test import MarkedTest
    from .run.run import Run

_TEST: pytest.StashKey[MarkedTest] = pytest.StashKey()
_HAS_DIVERGED: pytest.StashKey[bool] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("lamport").addoption(
        "--lamport-record",
        choices=("none", "once", "diverged", "all"),
        default="none",
        help="none: replay, and fail without a recording. once: record what is missing. "
        "diverged: and what no longer replays. all: record anew.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "lamport(log=None, **options): replay the test's AutoGen chats from a log"
    )


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and item.get_closest_marker("lamport"):
            # First, so that the placeholder key is there when other fixtures build agents.
            item.fixturenames = [
                "lamport_run",
                *(name for name in item.fixturenames if name != "lamport_run"),
            ]


@pytest.fixture
def lamport_run(request: pytest.FixtureRequest) -> Iterator[Run]:
    """The run that records or replays this test."""
    from .hosts.marked_test import MarkedTest, recording_path

    options = {}
    for marker in reversed(list(request.node.iter_markers("lamport"))):
        if marker.args:
            raise pytest.UsageError("@pytest.mark.lamport takes only keyword arguments, such as log=")
        options.update(marker.kwargs)
    name = request.node.nodeid.partition("::")[2] or request.node.name
    path = recording_path(request.path, name, options.pop("log", None))
    with pytest.MonkeyPatch.context() as patch:
        mode = "all" if _HAS_DIVERGED in request.node.stash else request.config.getoption("--lamport-record")
        test = MarkedTest(path, mode, options, patch.setenv)
        request.node.stash[_TEST] = test
        yield test.run
        test.abandon()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """Only a replay tells whether a test diverges. One that does is run again, with fresh fixtures."""
    uses_a_run = "lamport_run" in getattr(item, "fixturenames", ())
    if not (uses_a_run and item.config.getoption("--lamport-record") == "diverged"):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if (test := item.stash.get(_TEST, None)) and (why := test.why_stale):
        if not test.records:
            item.stash[_HAS_DIVERGED] = True
            item._report_sections.clear()
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        outcome = "recorded" if item.stash[_TEST].is_saved else "NOT recorded, since it did not pass"
        vars(reports[-1])["lamport_change"] = f"{item.nodeid}: {outcome}\n{indent(why, '  ')}"
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """From the reports, which also come from xdist's workers."""
    if config.getoption("--lamport-record") == "diverged":
        reports = (report for each in terminalreporter.stats.values() for report in each)
        changes = sorted(report.lamport_change for report in reports if hasattr(report, "lamport_change"))
        terminalreporter.section("lamport: what changed")
        for change in changes or ["Nothing: no test was recorded again."]:
            terminalreporter.write_line(change)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Ends the run with the test's body, so that a divergence fails the test and not its teardown."""
    test = item.stash.get(_TEST, None)
    if test is None:
        return (yield)
    if test.missing:
        pytest.fail(f"{test.path} does not exist: record it with --lamport-record=once", pytrace=False)
    try:
        result = yield
    except BaseException as error:
        test.end(error, failed=not isinstance(error, pytest.skip.Exception))
        raise
    test.end(None, failed=bool(getattr(item, "_excinfo", None)))  # where a unittest case leaves its failures
    return result
