import gc
import weakref

import autogen
import pytest
from support.agents import CLASSIC, agent, agents, assistant, histories, scripted
from support.logs import assert_clean, events, python
from support.model import API_KEY, llm_config

import autogen_lamport as lamport


def test_the_header_names_the_host_and_the_options(log):
    lamport.attach(agent("a"), log=log, on_violation="record", metadata={"ticket": 7}).close()
    header = lamport.read(log).header
    assert header["host"] == ("autogen" if CLASSIC else "autogen-agentchat")
    assert header["host_version"] == autogen.__version__
    assert (header["options"]["on_violation"], header["metadata"]) == ("record", {"ticket": 7})


def test_all_agents_attaches_those_created_until_close(log):
    with lamport.attach(log=log, all_agents=True) as run:
        a, b = agents("ab")
        a.send("seen", b)
    c, d = agents("cd")
    c.send("unseen", d)
    assert list(lamport.read(log).agents) == ["a", "b"]
    assert_clean(run, a, b)


def test_a_run_keeps_no_agent_alive():
    with lamport.attach(all_agents=True):
        a, b = scripted("a"), scripted("b", "hello")
        a.initiate_chat(b, message="hi")
        gone = weakref.ref(b)
        del a, b
        gc.collect()
        assert gone() is None


def test_a_chat_of_other_agents_stays_out_of_the_log(log):
    with lamport.attach(agent("mine"), log=log):
        scripted("a").initiate_chat(scripted("b", "hello"), message="hi")
    assert lamport.read(log).events == []


@pytest.mark.parametrize("thing", ["run.jsonl", None, 7, object(), autogen.ConversableAgent, [object()]])
def test_something_that_is_no_agent_is_refused_before_the_log_is_touched(log, thing):
    log.write_text("precious")
    with pytest.raises(lamport.LamportError, match="is not an agent"):
        lamport.attach(agent("a"), thing, log=log, overwrite=True)
    assert log.read_text() == "precious"


def test_an_agent_of_a_run_that_takes_all_belongs_to_no_other(log):
    with lamport.attach(all_agents=True):
        a, b = agents("ab")
        with pytest.raises(lamport.LamportError, match=r'"a" belongs to another open run'):
            lamport.attach(a, log=log)
    assert not log.exists()
    with lamport.attach(a, b) as run:
        a.send("free again", b)
    assert run.clock(b) == 2


@pytest.mark.parametrize("contact", ["send", "initiate_chat", "receive"])
def test_contact_across_runs_is_an_error_that_changes_nothing(contact):
    a, b = agents("ab")
    a.send("earlier", b)
    before = histories(a, b)
    with lamport.attach(a) as first, lamport.attach(b) as second:
        with pytest.raises(lamport.LamportError, match="another open run"):
            if contact == "initiate_chat":
                a.initiate_chat(b, message="hello")
            else:
                getattr(a, contact)("hello", b)
        assert (histories(a, b), first.clock(a), second.clock(b)) == (before, 0, 0)


def test_only_one_run_collects_all_agents():
    with lamport.attach(all_agents=True), pytest.raises(lamport.LamportError, match="all_agents"):
        lamport.attach(all_agents=True)


def test_no_key_in_llm_config_reaches_the_log(model, log):
    header, password = "header-secret-0123456789", "url-secret-0123456789"
    config = llm_config(default_headers={"X-Api-Key": header})
    config["config_list"].append(
        {"model": "other", "api_key": "k", "base_url": f"http://u:{password}@127.0.0.1:9"}
    )
    user, bot = scripted("user"), assistant("bot", llm_config=config)
    model.script(f"I was called with {API_KEY}, {header} and {password}.")
    with lamport.attach(user, log=log) as run:
        run.note(bot, "config", config)
        result = user.initiate_chat(bot, message="hi")
    assert API_KEY in result.summary
    assert [secret for secret in (API_KEY, header, password) if secret in log.read_text()] == []
    assert events(log, "send")[1].message["content"] == "I was called with [secret], [secret] and [secret]."


def test_redact_changes_the_log_and_not_the_chat(log):
    a, b = scripted("ann"), scripted("b", "ann is at ann@example.org")
    with lamport.attach(a, b, log=log, redact=lambda text: text.replace("ann", "X")) as run:
        result = a.initiate_chat(b, message="where is ann?")
    assert result.summary == "ann is at ann@example.org"
    assert [(m["name"], m["content"]) for m in lamport.read(log).messages()] == [
        ("ann", "where is X?"),
        ("b", "X is at X@example.org"),
    ]
    assert_clean(run)


def fake_distribution(folder, name, version, file):
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    if file:
        (info / "RECORD").write_text(f"{file},,\n")


ATTACH = """
import autogen_lamport as lamport
try:
    lamport.attach(all_agents=True, log="run.jsonl")
except lamport.UnsupportedHost as error:
    print(error)
"""


OTHER_HOST = ("autogen-agentchat", "0.2.40") if CLASSIC else ("autogen", "0.14.0")


@pytest.mark.parametrize("file", ["autogen/__init__.py", "_editable.pth", None])
def test_a_double_install_is_named(tmp_path, log, file):
    fake_distribution(tmp_path, *OTHER_HOST, file)
    assert "are both installed" in python("-c", ATTACH).stdout
    assert not log.exists()


def test_an_alias_without_files_is_no_second_install(tmp_path, log):
    fake_distribution(tmp_path, *OTHER_HOST, "alias.dist-info/METADATA")
    assert python("-c", ATTACH).stdout == ""
    assert log.exists()


def test_an_unsupported_version_is_named(tmp_path):
    (tmp_path / "autogen.py").write_text("__version__ = '0.9.1'\nclass ConversableAgent: ...")
    assert "AutoGen 0.9.1 is not supported" in python("-c", ATTACH).stdout


def test_a_missing_host_is_named():
    hidden = "import sys; sys.modules.update(autogen=None, autogen_agentchat=None, agent_framework=None)"
    assert "pip install" in python("-c", f"{hidden}\n{ATTACH}").stdout


def test_a_key_under_any_name_is_masked_and_an_ordinary_setting_is_not(log):
    header, in_path = "gw-9f8e7d6c5b4a39281706", "t0k3n9f8e7d6c5b4a3928"
    config = llm_config(
        default_headers={"X-Gateway": header},
        base_url=f"http://127.0.0.1:9/{in_path}/v1",
        extra_body={"prompt_cache_key": "customer-support"},
    )
    with lamport.attach(assistant("bot", llm_config=config), log=log) as run:
        run.note("bot", f"used {API_KEY}", f"{header} {in_path} customer-support")
    note = events(log, "local")[0]
    assert (note.label, note.data) == ("used [secret]", "[secret] [secret] customer-support")
