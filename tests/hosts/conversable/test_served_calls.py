"""A served call gives what the real one gave, and leaves what it left."""

import dataclasses
import json
from decimal import Decimal
from types import SimpleNamespace

import autogen
import pytest
from autogen.coding import CodeBlock, LocalCommandLineCodeExecutor
from pydantic import BaseModel
from support.agents import CLASSIC, agent, assistant, chatty, classic_only, console, histories
from support.logs import events
from support.messages import calls
from support.model import API_KEY, llm_config

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
QUESTION = [{"role": "user", "content": "hi"}]


def both_ways(log, scenario):
    recorded = scenario(lambda *team: lamport.attach(*team, log=log))
    assert scenario(lambda *team: lamport.replay(*team, log=log)) == recorded
    return recorded


@pytest.mark.parametrize("answer", ["text", calls("c1")], ids=["text", "tool call"])
def test_a_direct_call_gives_the_sdks_own_types(model, log, answer):
    def scenario(begin):
        with begin(bot := assistant("bot")):
            response = bot.client.create(messages=QUESTION)
        extracted = bot.client.extract_text_or_completion_object(response)
        dumped = response.model_dump(exclude={"message_retrieval_function"}, exclude_unset=True)
        return type(response), type(response.usage), dumped, response.cost, extracted, bot.get_total_usage()

    model.script(answer)
    both_ways(log, scenario)


class Editing:
    """Edits its messages as 0.2's Anthropic client does, and keeps a conversation on its server."""

    response = SimpleNamespace

    def __init__(self, config):
        self.conversation_id, self.sent = None, []

    def create(self, params):
        self.sent.append((self.conversation_id, json.dumps(params["messages"])))
        for message in params["messages"]:
            message.pop("name", None)
            message["content"] = message["content"].upper()
        self.conversation_id = f"conversation {len(params['messages'])}"
        return self.response(model="m", message_retrieval_function=None)

    def message_retrieval(self, response):
        return ["fine"]

    def cost(self, response):
        return 0

    def get_usage(self, response):
        return {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "cost": 0, "model": "m"}


def editing_bot():
    bot = agent(
        "bot", llm_config={"config_list": [{"model": "m", "model_client_cls": "Editing"}], "cache_seed": None}
    )
    bot.register_model_client(Editing)
    return bot, bot.client._clients[0]


def talk(begin, turns=3, **options):
    user, (bot, client) = chatty("user"), editing_bot()
    with begin(user, bot):
        user.initiate_chat(bot, message="go", max_turns=turns, **options)
    return histories(user, bot), client


def test_a_clients_edits_and_state_are_repeated_so_that_a_fork_sends_the_same(log):
    recorded, live = talk(lambda *team: lamport.attach(*team, log=log))
    replayed, served = talk(lambda *team: lamport.replay(*team, log=log))
    assert (replayed, served.conversation_id, served.sent) == (recorded, live.conversation_id, [])
    last_call = events(log, "model")[-1].seq
    assert (
        talk(lambda *team: lamport.replay(*team, log=log, live_after=last_call - 1))[1].sent == live.sent[-1:]
    )


def test_a_resumed_client_knows_its_conversation(log):
    first, second = (
        talk(lambda *team: lamport.attach(*team, log=log, resume=True), 1, clear_history=False)[1]
        for _ in "12"
    )
    assert second.sent[0][0] == first.conversation_id is not None


def test_a_response_that_is_no_data_is_warned_of(log, monkeypatch):
    class Opaque:
        def __init__(self, **fields):
            vars(self).update(fields)

    monkeypatch.setattr(Editing, "response", Opaque)
    with (
        lamport.attach(bot := editing_bot()[0], log=log),
        pytest.warns(RuntimeWarning, match="Opaque.*stand-in"),
    ):
        bot.client.create(messages=[{"role": "user", "content": "hi"}])
    with lamport.replay(bot := editing_bot()[0], log=log):
        assert (
            bot.client.create(messages=[{"role": "user", "content": "hi"}]).choices[0].message.content
            == "fine"
        )


@classic_only
def test_a_fork_on_the_responses_api_names_the_previous_response(model_server, log):
    def respond(body):
        sent.append(json.loads(body))
        content = [{"type": "output_text", "text": "fine", "annotations": []}]
        output = [
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        ]
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2, "output_tokens_details": {}}
        return 200, {"id": f"response {len(sent)}", "model": "gpt-4o", "output": output, "usage": usage}

    def chat(begin):
        config = llm_config(api_type="responses", base_url=model_server.base_url)
        user, bot = chatty("user"), agent("bot", llm_config=config)
        with begin(user, bot):
            user.initiate_chat(bot, message="go", max_turns=2)

    sent, model_server.respond = [], respond
    chat(lambda *team: lamport.attach(*team, log=log))
    chat(lambda *team: lamport.replay(*team, log=log, live_after=events(log, "model")[-1].seq - 1))
    assert (sent[2], sent[2]["previous_response_id"]) == (sent[1], "response 1")


class Price(BaseModel):
    amount: Decimal


@dataclasses.dataclass(frozen=True)
class Order:
    prices: tuple[Price, ...]
    tags: frozenset[str]


@pytest.mark.parametrize(
    "value", [3, {"a": (1, 2)}, Order((Price(amount=Decimal("1.5")),), frozenset("a"))], ids=str
)
def test_a_tools_value_keeps_its_types(log, value):
    def scenario(begin):
        runner = agent("runner", function_map={"add": lambda a, b: ran.append(1) or value})
        with begin(runner):
            return runner.execute_function(calls("c1")["tool_calls"][0]["function"])[1]["content"]

    ran = []
    assert (both_ways(log, scenario), ran) == (value if CLASSIC else str(value), [1])


def test_a_code_result_keeps_its_type_and_file(log, tmp_path):
    def scenario(begin):
        executor = LocalCommandLineCodeExecutor(work_dir=tmp_path)
        runner = agent("runner", code_execution_config={"executor": executor})
        runner.register_reply(
            [object, None],
            lambda *_, **__: (
                True,
                repr(executor.execute_code_blocks([CodeBlock(language="sh", code="date +%N")])),
            ),
        )
        with begin(runner):
            return runner.generate_reply(QUESTION)

    assert "CommandLineCodeResult" in both_ways(log, scenario)


@classic_only
def test_streamed_text_is_shown_again_beside_a_tool_call(model, log):
    def scenario(begin):
        bot = agent("bot", llm_config=llm_config(stream=True))
        with begin(bot), console() as output:
            bot.generate_reply(QUESTION)
        return "Adding" in output.getvalue()

    model.script(calls("c1") | {"content": "Adding"})
    assert both_ways(log, scenario)


@classic_only
@pytest.mark.parametrize("holds_agents", [False, True])
def test_a_target_replays_or_is_warned_of(model, log, holds_agents):
    from autogen.agentchat.group import ContextVariables, ReplyResult
    from autogen.agentchat.group.patterns import DefaultPattern
    from autogen.agentchat.group.targets import group_manager_target, transition_target

    def escalate(context_variables: ContextVariables) -> ReplyResult:
        """Escalates."""
        context_variables["price"] = Price(amount=Decimal(1))
        chosen = group_manager_target.GroupManagerSelectionMessageString(message="Who of {agentlist}?")
        target = group_manager_target.GroupManagerTarget(selection_message=chosen)
        if holds_agents:
            target = transition_target.NestedChatTarget(
                nested_chat_config={"chat_queue": [{"recipient": chatty("c")}]}
            )
        return ReplyResult(message="escalated", target=target, context_variables=context_variables)

    def scenario(begin):
        a, b = assistant("a", functions=[escalate]), assistant("b")
        pattern = DefaultPattern(
            a,
            [a, b],
            context_variables=ContextVariables({"price": None}),
            group_manager_args={"llm_config": llm_config(api_key=API_KEY)},
        )
        with begin(pattern):
            result, context, _ = autogen.agentchat.initiate_group_chat(
                pattern, "hi", max_rounds=3 if holds_agents else 4
            )
        return result.chat_history, context.to_dict()

    model.script(
        {
            "content": None,
            "tool_calls": [
                {"id": "c1", "type": "function", "function": {"name": "escalate", "arguments": "{}"}}
            ],
        },
        "b",
        "done",
    )
    if holds_agents:
        with pytest.warns(RuntimeWarning, match="NestedChatTarget.*run_tools"):
            scenario(lambda *team: lamport.attach(*team, log=log))
    else:
        assert both_ways(log, scenario)[1] == {"price": Price(amount=Decimal(1))}
