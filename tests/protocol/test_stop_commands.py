import json
import re

import pytest
from support.logs import published_history

from autogen_lamport import TERMINATE
from autogen_lamport.protocol.stop_commands import StopCommands


def reason(content, stop_on=None, from_person=True):
    return StopCommands(stop_on).reason({"content": content}, from_person)


IMAGE = {"type": "image_url", "image_url": {"url": "data:,stop"}}


@pytest.mark.parametrize(
    "content",
    [
        " **Stop.** ",
        "停止。",
        "ＳＴＯＰ",
        "请停止！",
        "_stop_\n",
        "/STOP",
        "／ｓｔｏｐ",
        [IMAGE, {"type": "text", "text": "stop"}],
    ],
)
def test_these_stop(content):
    assert reason(content)


@pytest.mark.parametrize(
    "content",
    [
        *("Do not stop until it is done", "不要停止", "```\nSTOP\n```", "`stop`", '"stop"', "stop it"),
        *("/stopwatch", "/stop/here", "use /stop to end", "", None, 7, [IMAGE]),
    ],
)
def test_these_do_not(content):
    assert reason(content) is None


@pytest.mark.parametrize("content", ["/stop over budget", "**/stop** over budget", "/stop: over budget\n"])
def test_a_slash_command_carries_a_reason(content):
    assert reason(content, from_person=False) == "over budget"


@pytest.mark.parametrize("content", ["/stop，超预算", "/stop超预算", "/stop 超预算"])
def test_a_reason_in_chinese_needs_no_space(content):
    assert reason(content) == "超预算"


def test_the_default_words_count_only_from_a_person_and_given_ones_from_anybody():
    assert reason("Stop.", from_person=False) is None
    assert reason("That's all!", ["that's  all"], from_person=False)
    assert reason("/stop", ["halt"]) is None
    assert reason("/stop", ()) is None


def test_a_pattern_is_searched_for_and_a_function_gets_the_message():
    assert reason("we are over budget now", [re.compile(r"over \w+")]) == "over budget"
    assert reason("abc", [lambda message: len(message["content"]) == 3])
    with pytest.warns(RuntimeWarning, match="TypeError"):
        assert reason(None, [lambda message: "x" in message["content"]]) is None


@pytest.mark.parametrize(
    "content",
    [
        "Done. TERMINATE",
        "TERMINATE\n",
        "**TERMINATE**.",
        "**Done**TERMINATE",
        "a\n\nTERMINATE",
        "完成TERMINATE。",
    ],
)
def test_terminate_ending_a_message(content):
    assert reason(content, [TERMINATE]) == "TERMINATE"


@pytest.mark.parametrize(
    "content",
    [
        'Say "TERMINATE"',
        "Say 'TERMINATE'.",
        "`TERMINATE`",
        "```\nTERMINATE\n```",
        "> TERMINATE",
        "TERMINATE it",
        "DO_NOT_TERMINATE",
    ],
)
def test_terminate_quoted_or_within(content):
    assert reason(content, [TERMINATE]) is None


def test_terminate_on_a_published_history():
    history = json.loads(published_history("captain_terminate_ignored.json"))["history"]
    assert [bool(reason(message["content"], [TERMINATE])) for message in history[:3]] == [False, True, False]
