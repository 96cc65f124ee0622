"""Requests and repairs, with a `ConversableAgent`'s own transforms, clients and histories."""

import json
from contextlib import suppress

import autogen
import openai
import pydantic
import pytest
from autogen.agentchat.contrib.capabilities.transform_messages import TransformMessages
from autogen.agentchat.contrib.capabilities.transforms import MessageHistoryLimiter
from support.agents import CLASSIC, agent, assistant, classic_only, manager_of, talk
from support.logs import assert_clean, codes
from support.messages import calls, results
from support.model import llm_config

import autogen_lamport as lamport

USER = {"role": "user", "content": "Well?"}


def add(a: int, b: int) -> str:
    return str(a + b)


def group(**options):
    user, planner, runner, critic = agent("user"), assistant("planner"), agent("runner"), assistant("critic")
    autogen.register_function(add, caller=planner, executor=runner, description="Adds.")
    return user, manager_of([user, planner, runner, critic], **options)


@pytest.mark.parametrize("size", range(3, 8))
@pytest.mark.parametrize(("repair", "in_async"), [(False, False), (True, False), (True, True)])
def test_a_limiter_gives_a_finding_just_where_the_provider_refuses(model, log, size, repair, in_async):
    model.answer = lambda request: calls(f"c{len(model.bodies)}") if request.get("tools") else "fine"
    (user, manager), refused = group(rounds=13), True
    for each in manager.groupchat.agents:
        limiter = MessageHistoryLimiter(max_messages=size, keep_first_message=size % 2 == 1)
        TransformMessages(transforms=[limiter], verbose=False).add_to_agent(each)
    with lamport.attach(manager, log=log, repair=repair) as run, suppress(openai.BadRequestError):
        talk(user, manager, "Add.", in_async)
        refused = False
    assert bool(run.findings) == refused <= (not repair)
    assert_clean(run, warnings=codes(run))
    assert all("The stored history is sound" in found.message for found in run.findings)


def test_the_request_that_chooses_a_speaker_is_repaired_too(model):
    model.answer = lambda request: "critic"
    _, manager = group(method="auto", llm=True, rounds=2)
    history = [USER | {"name": "user"}, calls("c1") | {"role": "assistant", "name": "planner"}]
    with lamport.attach(manager, repair=True):
        last, message = manager.resume([*history, USER | {"name": "user"}, USER | {"name": "user"}])
        last.initiate_chat(manager, message=message, clear_history=False)
    assert ["outcome of this call is unknown" in str(request) for request in model.requests] == [True, True]


@pytest.mark.parametrize("ends_in_its_first_call", [False, True])
def test_a_repaired_group_chat_resumes(model, ends_in_its_first_call):
    _, manager = group(rounds=3)
    asked, call = USER | {"name": "user"}, calls("c1") | {"role": "assistant", "name": "planner"}
    saved = (
        [asked, call] if ends_in_its_first_call else [asked, results("c0") | {"name": "runner"}, call, asked]
    )
    with lamport.attach(manager) as run:
        last, message = manager.resume(lamport.repair(manager.messages_to_string(saved)).history)
        last.initiate_chat(manager, message=message, clear_history=False)
    assert "outcome of this call is unknown" in str(model.requests[0])
    assert "reply 1" in [each["content"] for each in manager.groupchat.messages]
    assert_clean(run)


def test_a_given_history_is_refused_unless_it_is_to_be_repaired(model):
    with lamport.attach(bot := assistant("bot")), pytest.raises(lamport.ProtocolViolation):
        bot.generate_reply([USER, results("c1")])
    with lamport.attach(bot := assistant("bot"), repair=True) as run:
        assert bot.generate_reply([USER, results("c1")]) == "reply 1"
    assert_clean(run, warnings=["orphan-tool-result"])


def on_the_responses_api(model_server):
    def respond(body):
        sent.append(json.loads(body))
        text = [{"type": "output_text", "text": "fine", "annotations": []}]
        said = {"type": "message", "role": "assistant", "status": "completed", "content": text}
        call = {"type": "function_call", "call_id": f"c{len(sent)}", "name": "add"}
        output = [{"id": "i"} | (call | {"arguments": '{"a": 1, "b": 2}'} if len(sent) % 3 else said)]
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2, "output_tokens_details": {}}
        return 200, {"id": f"response {len(sent)}", "model": "gpt-4o", "output": output, "usage": usage}

    sent, model_server.respond = [], respond
    return agent("bot", llm_config=llm_config(api_type="responses", base_url=model_server.base_url)), sent


@classic_only
@pytest.mark.parametrize("repair", [False, True])
def test_a_responses_request_that_names_the_previous_one_raises_no_alarm(model_server, log, repair):
    bot, sent = on_the_responses_api(model_server)
    user = agent("user", default_auto_reply="More.")
    autogen.register_function(add, caller=bot, executor=user, description="Adds.")
    TransformMessages(transforms=[MessageHistoryLimiter(max_messages=3)], verbose=False).add_to_agent(bot)
    with lamport.attach(user, bot, log=log, repair=repair) as run:
        user.initiate_chat(bot, message="Add.", max_turns=6)
    assert_clean(run)
    assert (sent[1]["previous_response_id"], "function_call_output" in str(sent[1])) == ("response 1", True)
    assert [codes(lamport.check(request)) for request in sent] == [[]] * 6
    assert "repaired" not in str(lamport.check(log))


@classic_only
@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("answers", [[], [results("old")]])
def test_a_new_responses_client_can_send_no_result_and_needs_none(model_server, answers, repair):
    (bot, sent), user = on_the_responses_api(model_server), agent("user")
    bot.chat_messages[user] = [USER, calls("old") | {"role": "assistant"}, *answers]
    with lamport.attach(user, bot, repair=repair) as run:
        user.initiate_chat(bot, message="Add.", max_turns=1, clear_history=False)
    alarms = [found.message for found in run.findings if "bot's request" in found.message]
    is_refused = "function_call_output" in str(sent)
    assert is_refused == (bool(answers) and not repair)
    assert ["sends no calls" in text and "history is sound" in text for text in alarms] == [True] * is_refused


@classic_only
def test_the_responses_api_is_given_a_missing_result_only_while_it_waits(model_server):
    (bot, sent), user = on_the_responses_api(model_server), agent("user")
    with lamport.attach(user, bot, repair=True):
        for _ in range(4):
            user.initiate_chat(bot, message="Add.", max_turns=1, clear_history=False)
    answered = [[item["call_id"] for item in each["input"] if "call_id" in item] for each in sent]
    assert answered == [[], ["c1"], ["c2"], []]


def test_a_summary_of_a_chat_that_ends_in_a_call_blames_the_history(model):
    model.script(calls("c1"))
    user, bot = agent("user"), assistant("bot")
    with lamport.attach(user, bot) as run, pytest.warns(UserWarning, match="400"):
        user.initiate_chat(bot, message="Add.", max_turns=1, summary_method="reflection_with_llm")
    assert run.findings[0].message.endswith("The stored history is at fault")


@pytest.mark.skipif(CLASSIC, reason="AG2's client takes only dicts")
@pytest.mark.skipif(
    pydantic.VERSION.startswith(("2.9.", "2.10.")), reason="the SDK cannot send its own message"
)
@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("following", [USER, {"role": "tool", "tool_call_id": "c1", "content": "3"}])
def test_the_sdks_own_message_in_a_request_is_judged_like_a_dict(model, log, following, repair):
    model.script(calls("c1") | {"content": "private"}, "fine")
    bot, refused = assistant("bot"), True
    with lamport.attach(bot, log=log, repair=repair) as run, suppress(openai.BadRequestError):
        said = bot.client.create(messages=[USER]).choices[0].message
        refused = not bot.client.create(messages=[USER, said, following])
    assert bool(run.findings) == refused == (following is USER and not repair)
    lamport.erase(log, "private")
    assert "orphan-tool-result" not in codes(lamport.check(log))
