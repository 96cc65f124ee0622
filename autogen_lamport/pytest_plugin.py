"""`@pytest.mark.lamport` replays a test's chats from a log stored beside it.

Every pytest run in the environment loads this module, so it imports the rest only for a marked test.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .hosts.marked_test import MarkedTest
    from .run.run import Run

_TEST: pytest.StashKey[MarkedTest] = pytest.StashKey()
_DIVERGENCES: pytest.StashKey[dict[str, str]] = pytest.StashKey()  # by their tests' recordings
_TRIAL_FILE: pytest.StashKey[str] = pytest.StashKey()
_TRIAL = (
    "AUTOGEN_LAMPORT_TRIAL"  # in the environment of the process that finds them: the file to list them in
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("lamport").addoption(
        "--lamport-record",
        choices=("none", "once", "diverged", "all"),
        default="none",
        help="none: replay, and fail without a recording. once: record what is missing. "
        "diverged: and what no longer replays. all: record anew.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "lamport(log=None, **options): replay the test's AutoGen chats from a log"
    )
    config.stash[_DIVERGENCES] = getattr(config, "workerinput", {}).get("lamport_divergences", {})
    if file := os.environ.pop(_TRIAL, None):
        config.stash[_TRIAL_FILE] = file
        vars(config.option).update(
            lamport_record="none", maxfail=0, usepdb=False, trace=False, dist="no", tx=[]
        )


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Only a replay tells whether a test diverges. Here it would leave half a chat in lasting agents."""
    config = session.config
    if _TRIAL_FILE in config.stash and hasattr(config, "cache"):
        vars(config.cache)["set"] = lambda *_: None  # --last-failed must choose as it would have
    if config.getoption("--lamport-record") != "diverged" or hasattr(config, "workerinput"):
        return
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "divergences")).touch()
        trial = subprocess.run(
            [sys.executable, "-m", "pytest", *config.invocation_params.args],
            cwd=config.invocation_params.dir,
            env=os.environ | {_TRIAL: str(file)},
            input=b"",
            capture_output=True,
        )
        config.stash[_DIVERGENCES] = dict(map(json.loads, file.read_text().splitlines()))
    if trial.returncode not in (
        pytest.ExitCode.OK,
        pytest.ExitCode.TESTS_FAILED,
        pytest.ExitCode.NO_TESTS_COLLECTED,
    ):
        text = f"the replay that finds diverged tests ended with status {trial.returncode}, and may miss some"
        config.issue_config_time_warning(pytest.PytestWarning(text), stacklevel=1)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["lamport_divergences"] = node.config.stash[_DIVERGENCES]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and item.get_closest_marker("lamport"):
            # First, so that the placeholder key is there when other fixtures build agents.
            item.fixturenames = [
                "lamport_run",
                *(name for name in item.fixturenames if name != "lamport_run"),
            ]
    if _TRIAL_FILE in config.stash:
        items[:] = [item for item in items if "lamport_run" in getattr(item, "fixturenames", ())]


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
        mode, stash = request.config.getoption("--lamport-record"), request.config.stash
        test = MarkedTest(path, mode, options, patch.setenv, stash[_DIVERGENCES].get(str(path)))
        request.node.stash[_TEST] = test
        yield test.run
        test.abandon()
    if _TRIAL_FILE in stash and test.why_stale:
        with Path(stash[_TRIAL_FILE]).open("a") as file:
            print(json.dumps([str(path), test.why_stale]), file=file)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    test = item.stash.get(_TEST, None)
    if call.when == "teardown" and test and test.records and test.why_stale:
        outcome = "recorded" if test.is_saved else "NOT recorded, since it did not pass"
        report.lamport_change = f"{item.nodeid}: {outcome}\n{indent(test.why_stale, '  ')}"
    return report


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
