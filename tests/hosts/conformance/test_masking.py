"""What `redact` removes, and a configured secret, are nowhere in the log."""

import asyncio
import json
import re
import zlib
from datetime import date
from urllib.parse import quote

import pytest
from support.any_host import AGENTCHAT, CONVERSABLE, FRAMEWORK, Team, ask, bot, custom, new_client
from support.logs import events
from support.messages import calls
from support.model import API_KEY, BASE_URL, llm_config

import autogen_lamport as lamport
from autogen_lamport.coordination import Workflow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PIN = "48219370561248"  # long, or a hash would now and then hold it
KEYS = ["role", "name", "type", "detail", "handoff", "finish_reasons", "client", "edits", "id", "content"]


def hide_pins(text):
    return re.sub(r"(?<=Müller's PIN is )\d{14}", "######", text)


SAID = f"Müller's PIN is {PIN}"


def configured(**entry):
    if CONVERSABLE:
        from support.agents import agent

        return agent("bot", llm_config=llm_config(**entry))
    if FRAMEWORK:
        made = bot(client=new_client(entry.get("base_url", BASE_URL), entry.get("api_key", API_KEY)))
        made.default_options |= {key: entry[key] for key in entry.keys() & {"extra_body"}}
        return made
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    options = {"model": "gpt-4o", "base_url": BASE_URL, "api_key": API_KEY, **entry}
    return bot(client=OpenAIChatCompletionClient(**options))


@pytest.mark.parametrize("key", KEYS)
def test_no_key_of_the_users_own_data_is_spared(log, key):
    with lamport.attach(log=log, redact=hide_pins, metadata={key: SAID}) as run:
        for value in (SAID, [SAID], {SAID: SAID}, {"type": SAID}):
            run.note("a", "step", {key: value, "image_url": {key: value}})
            message = {"content": "hello", key: value}
            run.receive("b", run.send("a", "b", message), message)
    assert PIN not in log.read_text()
    assert lamport.check(log).ok


def test_a_chat_leaves_neither_the_text_nor_its_checksum_and_replays(model, log):
    model.answer = lambda request: calls("c1", a=1, b=2, note=SAID) if request.get("tools") else SAID
    with lamport.attach((team := Team(SAID, lambda: SAID)).root, log=log, redact=hide_pins):
        team.talk(SAID)
    stored = log.read_text()
    assert (PIN in stored, f"{zlib.crc32(repr(('user', SAID)).encode()):08x}" in stored) == (False, False)
    with lamport.replay((team := Team(SAID)).root, log=log, redact=hide_pins):
        assert team.talk(SAID) == hide_pins(SAID)


@pytest.mark.parametrize(
    ("task", "options", "reason"),
    [
        (SAID, {"stop_on": re.compile(r"\d{14}")}, "a stop command that was redacted"),
        (f"/stop {'.' * 281}{SAID}", {}, f"{'.' * 281}Müller's PIN is ###"),
    ],
    ids=["a match", "a long reason"],
)
def test_a_stops_reason_is_not_cut_out_from_under_redact(model, log, task, options, reason):
    with lamport.attach((team := Team()).root, log=log, redact=hide_pins, **options):
        team.talk(task)
    assert (events(log, "stop")[0].data, "is 48" in log.read_text(), PIN in log.read_text()) == (
        reason,
        False,
        False,
    )
    with lamport.replay((team := Team()).root, log=log, redact=hide_pins) as run:
        team.talk(task)
    assert run.stopped


def test_a_refused_move_does_not_quote_it(log):
    with lamport.attach(log=log, redact=hide_pins) as run, pytest.raises(lamport.ProtocolViolation):
        Workflow(run, "flow", start="draft", transitions={"draft": "done"}).move(SAID, by="a")
    assert PIN not in log.read_text()


@pytest.mark.skipif(not AGENTCHAT, reason="only AgentChat's agents save a state")
def test_the_keys_and_items_of_a_saved_state(log):
    async def save_state():
        return {SAID: [{"name": SAID, "role": SAID}]}

    async def load_state(state):
        loaded.append(state)

    for resume in (False, True):
        agent, loaded = custom("own", lambda: "done"), []
        agent.save_state, agent.load_state = save_state, load_state
        with lamport.attach(agent, log=log, redact=hide_pins, resume=resume, allow_redacted=True):
            asyncio.run(agent.run(task="hi"))
    assert PIN not in log.read_text()
    assert loaded == [json.loads(hide_pins(json.dumps(asyncio.run(save_state()), ensure_ascii=False)))]


PASSWORD = 'Grüße "aus"/Köln@2025'


@pytest.mark.parametrize(
    "spelling",
    [str, json.dumps, lambda text: json.dumps(json.dumps(text)), quote, ascii],
    ids=["plain", "JSON", "JSON in JSON", "URL", "ascii"],
)
@pytest.mark.parametrize("where", ["a field", "the URL"])
def test_a_secret_is_masked_in_any_spelling(log, spelling, where):
    in_url = {"base_url": f"http://me:{quote(PASSWORD, safe='')}@127.0.0.1:9/v1"}
    agent = configured(**(in_url if where == "the URL" else {"extra_body": {"password": PASSWORD}}))
    with lamport.attach(agent, log=log) as run:
        run.note(agent, "step", spelling(PASSWORD))
    assert events(log, "local")[0].data.strip("\\\"'") == "[secret]"


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *((name, False) for name in ("tokenizer", "keywords", "X-Author", "monkey", "prompt_cache_key")),
        *((name, True) for name in ("X-Api-Key", "apikey", "authToken", "Authorization", "client_secret")),
        *((name, True) for name in ("access_tokens", "PGPASSWORD", "appkey", "db_pass", "sig")),
        *((name, False) for name in ("Idempotency-Key", "special_tokens", "passage", "design")),
    ],
)
def test_a_secret_is_known_by_whole_words_of_its_name(log, name, is_secret):
    with lamport.attach(agent := configured(extra_body={name: "an-ordinary-value"}), log=log) as run:
        run.note(agent, "step", "an-ordinary-value")
    assert events(log, "local")[0].data == ("[secret]" if is_secret else "an-ordinary-value")


@pytest.mark.parametrize(
    ("extra", "is_secret"),
    [
        ({"Cookie": "theme=dark; sid=an-ordinary-value"}, True),
        ({"X-Config": '{"api_key": "an-ordinary-value"}'}, True),
        ({"headers": [["Authorization", "an-ordinary-value"]]}, True),
        ({"url": "http://127.0.0.1:9/?code=an-ordinary-value"}, True),
        ({"url": "http://127.0.0.1:9/?language_code=an-ordinary-value"}, False),
    ],
)
def test_a_secret_is_known_by_the_name_that_a_text_or_a_pair_gives_it(log, extra, is_secret):
    with lamport.attach(agent := configured(extra_body=extra), log=log) as run:
        run.note(agent, "step", "an-ordinary-value")
    assert events(log, "local")[0].data == ("[secret]" if is_secret else "an-ordinary-value")


@pytest.mark.parametrize("name", ["tokenizer", "keywords", "X-Author"])
def test_an_ordinary_value_may_look_random(log, name):
    with lamport.attach(agent := configured(extra_body={name: "Llama3Instruct8BTokens"}), log=log) as run:
        run.note(agent, "step", "Llama3Instruct8BTokens")
    assert events(log, "local")[0].data == "Llama3Instruct8BTokens"


@pytest.mark.parametrize(
    "metadata",
    [
        *({name: "a-plain-looking-one"} for name in ("token", "key", "openai_key", "GITHUB_TOKEN")),
        {"argv": ["app.py", "--api-key", "a-plain-looking-one"]},
        {"argv": "app.py --token=a-plain-looking-one"},
    ],
)
def test_the_header_hides_what_is_named_as_a_secret(log, metadata):
    lamport.attach(log=log, metadata=metadata).close()
    assert "plain-looking" not in log.read_text()


def test_a_text_replays_whether_or_not_it_is_still_taken_for_a_secret(model, log):
    task = "say an-ordinary-value twice"
    with lamport.attach(agent := configured(api_key="an-ordinary-value"), log=log):
        ask(agent, task)
    with lamport.replay(agent := configured(), log=log):
        ask(agent, task)
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(agent := configured(), log=log):
        ask(agent, task.replace("twice", "once"))


def test_redact_sees_numbers_and_dates(log):
    with lamport.attach(log=log, redact=lambda text: re.sub(r"\d{4,}", "#", text)) as run:
        run.note("a", "step", {"pin": int(PIN), "born": date(1984, 5, 6), "visits": 3})
    assert events(log, "local")[0].data == {"pin": "#", "born": "#-05-06", "visits": 3}


def test_the_header_hides_the_secrets_of_agents_that_come_later(model, log):
    commit = "3f786850e387550fdab836ed7e6dc881de23001b"
    config = llm_config(api_key="a-plain-looking-one")
    metadata = {
        "llm_config": config,
        "note": f"uses {API_KEY}",
        "commit": commit,
        "ticket_key": "SUPPORT-123456",
    }
    with lamport.attach(log=log, all_agents=True, metadata=metadata):
        ask(configured(), "hi")
    stored = lamport.read(log).header["metadata"]
    assert stored == metadata | {"llm_config": llm_config(api_key="[secret]"), "note": "uses [secret]"}


def test_one_that_nothing_gave_away_in_time_is_reported(model, log):
    with lamport.attach(log=log, all_agents=True, metadata={"note": "a-plain-looking-one"}):
        with pytest.warns(RuntimeWarning, match="header.*holds a secret"):
            ask(configured(api_key="a-plain-looking-one"), "hi")
