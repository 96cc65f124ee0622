"""A group whose members have changed is given its earlier messages, as AG2's patterns must be."""

import json

import pytest
from support.agents import agent, assistant, classic_only, manager_of
from support.refunds import finish

import autogen_lamport as lamport
from autogen_lamport.audit.transcript import Transcript


def ask(kind, opened, names, messages):
    user, members = agent("user"), [assistant(name, system_message=name) for name in names]
    if kind == "pattern":
        from autogen.agentchat import initiate_group_chat
        from autogen.agentchat.group.patterns import DefaultPattern

        with opened(pattern := DefaultPattern(members[0], members, user_agent=user)):
            return initiate_group_chat(pattern, messages)
    with opened(manager := manager_of([user, *members], rounds=2, name="chat_manager")):
        speaker, message = (
            finish(manager.a_resume(messages=messages))
            if kind == "async"
            else manager.resume(json.dumps(messages) if kind == "json" else messages)
        )
        return speaker.initiate_chat(manager, message=message, clear_history=False)


@pytest.fixture(params=["sync", "async", "json", pytest.param("pattern", marks=classic_only)])
def request_with(request, model, log):
    def send(names, text, by="user", **options):
        def opened(root):
            return lamport.attach(root, log=log, resume=True, **options)

        earlier = lamport.read(log).history("chat_manager") if log.exists() else []
        ask(request.param, opened, names, [*earlier, {"role": "user", "name": by, "content": text}])
        return [(message.get("name"), message["content"]) for message in model.requests[-1]["messages"][1:]]

    send(["intern", "clerk"], "One")
    return send


def test_it_goes_on_without_a_member_that_has_spoken(request_with, log):
    heard = request_with(["clerk", "aide"], "Two", renamed={"intern": None})
    assert [text for _, text in heard] == ["One", "reply 1", "Two"]
    assert len(request_with(["clerk", "aide"], "Three", renamed={"intern": None})) == 5
    assert lamport.check(log).ok


def test_a_renamed_member_has_its_own_words(request_with, log):
    request_with(["aide", "clerk"], "Two", renamed={"intern": "aide"})
    assert request_with(["chief", "clerk"], "Three", renamed={"aide": "chief"})[1::2] == [
        ("chief", "reply 1"),
        ("chief", "reply 2"),
    ]
    assert lamport.check(log).ok


def test_the_earlier_messages_are_shown_once_and_a_customer_may_repeat_a_word(request_with, log):
    for _ in range(2):
        request_with(["intern", "clerk"], "One")
    recorded = lamport.read(log)
    expected = ["One", "reply 1", "One", "reply 2", "One", "reply 3"]
    assert [message["content"] for message in recorded.messages()] == expected
    assert [row.text for row in Transcript(recorded).rows if row.kind == "message"] == expected


@pytest.mark.parametrize("changes", [{}, {"name": "clerk"}, {"content": "Other"}])
def test_only_a_message_in_its_old_place_and_by_its_old_author_is_left_out(model, log, changes):
    def opened(root):
        return lamport.attach(root, log=log, resume=True)

    model.answer = lambda request: "OK"
    task = {"role": "user", "name": "user", "content": "OK"}
    ask("sync", opened, ["intern", "clerk"], [task])
    first, answer = lamport.read(log).history("chat_manager")
    ask("sync", opened, ["intern", "clerk"], [first, answer | changes, task])
    names = [message["name"] for message in lamport.read(log).messages()]
    assert names == ["user", "intern", *[(answer | changes)["name"]] * bool(changes), "user", "intern"]


@pytest.mark.parametrize("by", ["stranger", "intern"])
def test_messages_that_the_host_refuses_leave_the_history_whole(request_with, log, by):
    before = lamport.read(log).history("chat_manager")
    with pytest.raises(Exception, match=f"doesn't exist as agent in group chat: {by}"):
        request_with(["clerk", "aide"], "Two", by=by, renamed={"intern": None})
    assert lamport.read(log).history("chat_manager") == before != []
