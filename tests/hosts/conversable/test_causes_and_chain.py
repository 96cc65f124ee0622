"""Why a chat ended, and which reply function said what."""

import asyncio
import contextlib

import autogen
import pytest
from autogen import ConversableAgent
from support.agents import agent, assistant, chatty, contents, manager_of, scripted
from support.logs import events
from support.rich_chat import RichChat

import autogen_lamport as lamport


def group(*members, **options):
    return members[0], manager_of(list(members), **options)


def person(answer):
    human = agent("person", human_input_mode="ALWAYS")
    human.get_human_input = lambda *_, **__: answer

    async def a_get_human_input(*_, **__):
        return answer

    human.a_get_human_input = a_get_human_input
    return human


def failing():
    speaker = agent("failing")
    speaker.register_reply([autogen.Agent], lambda *_, **__: 1 / 0)
    return speaker


ENDINGS = [
    ("termination_message", lambda: (agent("a"), scripted("b", "TERMINATE")), {}),
    ("termination_message", lambda: (agent("a"), scripted("b", "TERMINATE")), {"max_turns": 3}),
    ("termination_message", lambda: group(chatty("a"), scripted("b", "DONE"), ends_on="DONE", rounds=2), {}),
    ("termination_message", lambda: group(agent("a"), scripted("b", "TERMINATE"), ends_on="DONE"), {}),
    ("termination_message", lambda: (person(""), scripted("b", "TERMINATE")), {}),
    ("max_round", lambda: group(chatty("a"), chatty("b"), rounds=3), {}),
    ("max_turns", lambda: (chatty("a"), chatty("b")), {"max_turns": 2}),
    ("auto_reply_limit", lambda: (chatty("a", max_consecutive_auto_reply=2), chatty("b")), {}),
    ("auto_reply_limit", lambda: (chatty("a", max_consecutive_auto_reply=1), chatty("b")), {"max_turns": 9}),
    ("no_reply", lambda: (chatty("a"), scripted("b", "once")), {}),
    ("no_reply", lambda: (chatty("a"), agent("b", default_auto_reply=None)), {}),
    ("no_reply", lambda: group(chatty("a"), scripted("b")), {}),
    ("no_speaker", lambda: group(chatty("a"), chatty("b"), method=lambda *_: None), {}),
    ("human_exit", lambda: (person("exit"), chatty("b")), {}),
    ("stop", lambda: (chatty("a"), scripted("b", "/stop")), {"summary_method": None}),
    ("exception", lambda: (chatty("a"), failing()), {}),
]


@pytest.mark.parametrize("in_async", [False, True])
@pytest.mark.parametrize(("cause", "build", "options"), ENDINGS)
def test_the_end_of_a_chat_is_logged_with_its_cause(log, cause, build, options, in_async):
    sender, recipient = build()
    with lamport.attach(sender, recipient, log=log), contextlib.suppress(ZeroDivisionError):
        if in_async:
            asyncio.run(sender.a_initiate_chat(recipient, message="go", **options))
        else:
            sender.initiate_chat(recipient, message="go", **options)
    assert [end.details["cause"] for end in events(log, "chat_end")] == [cause]


@pytest.mark.parametrize("in_async", [False, True])
def test_each_reply_names_its_function_position_and_origin(model, log, in_async):
    chat = RichChat(model)
    with lamport.attach(chat.manager, log=log) as run:
        chat.run(in_async)
    replies = [reply for reply in events(log, "reply") if reply.chat_id == "chat-1" and reply.message]
    assert [(reply.agent, reply.details["origin"]) for reply in replies] == [
        *[("planner", "model"), ("runner", "tool")] * 2,
        *[("coder", "model"), ("runner", "code"), ("front", "rule"), ("person", "human")],
    ]
    for reply in replies:
        function = run.reply_chain(reply.agent)[reply.details["position"]]
        assert (function.name, function.answered > 0) == (reply.details["function"], True)


def test_the_default_reply_and_a_hooks_rewrite_are_logged(log):
    a, b = scripted("a", "mine"), agent("b", default_auto_reply="default")
    b.register_hook("process_message_before_send", lambda sender, message, recipient, silent: message.upper())
    with lamport.attach(a, b, log=log):
        a.initiate_chat(b, message="go")
    replies = {reply.seq: reply for reply in events(log, "reply")}
    _, first, second, _ = events(log, "send")
    assert (first.message["content"], first.details["rewritten"]) == ("DEFAULT", True)
    assert replies[first.details["reply"]].message["content"] == "default"
    assert replies[first.details["reply"]].details == {"origin": "default"}
    assert "rewritten" not in second.details
    assert replies[second.details["reply"]].details == {
        "origin": "rule",
        "function": "<lambda>",
        "position": 1,
    }


def test_an_interceptor_behind_the_model_is_pointed_out(model):
    def interceptor(*_, **__):
        return True, "intercepted"

    def observer(*_, **__):
        return False, None

    def for_somebody_else(*_, **__):
        return False, None

    user, bot = chatty("user"), assistant("bot")
    with lamport.attach(user, bot) as run:
        bot.register_reply([autogen.Agent, None], interceptor, position=99)
        bot.register_reply("stranger", for_somebody_else, position=99)
        bot.register_reply(user, observer)
        user.initiate_chat(bot, message="go", max_turns=2)
        chain = run.reply_chain(bot)
    assert run.reply_chain("bot") == chain
    assert [(f.position, f.name, f.trigger, f.asked, f.answered) for f in chain[:2]] == [
        (0, "lamport_gate", "object", 2, 0),
        (1, "observer", "user", 2, 0),
    ]
    assert [(f.name, f.shadowed_by) for f in chain.shadowed] == [("interceptor", ("generate_oai_reply",))]
    assert "never reached: generate_oai_reply always answered first" in str(chain)


def test_replace_reply_func_works_as_ever_and_outlasts_the_run(log):
    def canned(*_, **__):
        return True, "canned"

    user, bot = scripted("user"), assistant("bot")
    with lamport.attach(user, bot, log=log):
        bot.replace_reply_func(ConversableAgent.generate_oai_reply, canned)
        assert contents(user.initiate_chat(bot, message="go").chat_history) == ["go", "canned"]
    assert events(log, "reply")[0].details["function"] == "canned"
    assert bot.generate_reply(sender=user) == "canned"


def test_the_chain_of_a_stranger_is_an_error():
    with (
        lamport.attach(agent("a")) as run,
        pytest.raises(lamport.LamportError, match="not a ConversableAgent attached"),
    ):
        run.reply_chain(agent("b"))


@pytest.mark.parametrize(("template", "origin"), [("Refused by policy.", "rule"), ("It says: {}", "model")])
def test_a_function_that_only_consults_a_model_answers_by_rule(model, log, template, origin):
    user, bot = scripted("user"), assistant("bot")
    bot.register_reply(
        [autogen.Agent],
        lambda _, messages, **__: (True, template.format(bot.generate_oai_reply(messages)[1])),
    )
    with lamport.attach(user, bot, log=log):
        user.initiate_chat(bot, message="go")
    assert events(log, "reply")[0].details["origin"] == origin
