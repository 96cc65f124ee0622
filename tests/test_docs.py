"""The manual's programs run, its links lead somewhere, and it covers what the code has."""

import asyncio
import json
import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, Helpdesk, expert
from support.logs import ROOT, command, python
from support.patterns import cast, critique, plan, scores
from support.refunds import cut_after, finish

import autogen_lamport as lamport
from autogen_lamport.protocol.findings import SEVERITIES

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def run_program(text, **environment):
    Path("app.py").write_text(text, encoding="utf-8")
    done = python("app.py", **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def endpoint(model_server):
    model_server.answer = lambda request: f"Answer {len(model_server.bodies)}."
    return {"OPENAI_BASE_URL": model_server.base_url, "OPENAI_MODEL": "any", "OPENAI_API_KEY": "none"}


def test_the_quick_start(model_server, endpoint):
    conversable, agentchat, framework = blocks("docs/quick-start.md")
    printed = run_program(conversable if CONVERSABLE else framework if FRAMEWORK else agentchat, **endpoint)
    assert "0 errors, 0 warnings" in printed
    assert "Answer 2." in printed.partition("checkpoint: ")[2]
    assert len(model_server.bodies) == 2


@pytest.mark.skipif(not CONVERSABLE, reason="its agents are ConversableAgents")
@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md"])
def test_the_readme(model_server, endpoint, page):
    own_agents = blocks("docs/quick-start.md")[0].partition("with lamport.attach")[0]
    run_program(own_agents + "\n".join(blocks(page)), **endpoint)
    assert (len(lamport.read("run.jsonl").messages()), len(model_server.bodies)) == (3, 2)

    Path("app.py").write_text(own_agents + "user.initiate_chat(manager, message='Plan')")
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("autogen-lamport")]
    assert len(commands) >= 3
    for arguments in commands:
        assert (done := command(*arguments, **endpoint)).returncode == 0, done.stderr
    assert Path("run.html").exists()


@pytest.mark.skipif(not FRAMEWORK, reason="its agent is Agent Framework's")
def test_the_session_on_the_agent_framework_page(model):
    exec(blocks("docs/agent-framework.md")[1], names := {"lamport": lamport})
    for text in ("One", "Two"):
        asyncio.run(names["answer"](expert("bot"), text))
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == ["One", "reply 1", "Two"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_resuming_page_tells_whether_a_request_was_cut_off(model, log):
    exec(blocks("docs/resuming.md")[1], names := {"lamport": lamport, "os": os})
    model.answer = lambda request: 500 if len(model.bodies) > 1 else "Fine"
    verdicts = [names["was_cut_off"](log)]
    for text in ("One", "Two"):
        with lamport.attach(*(desk := Helpdesk()).everyone, log=log, resume=True), suppress(Exception):
            finish(desk.say(text))
        verdicts.append(names["was_cut_off"](log))
    cut_after(log, "model")
    assert [*verdicts, names["was_cut_off"](log)] == [False, False, True, True]


@pytest.mark.skipif(not CONVERSABLE, reason="its agents are ConversableAgents")
def test_the_serving_pages_shared_bot_keeps_no_conversation(model):
    from autogen import ConversableAgent

    names = {"lamport": lamport, "ConversableAgent": ConversableAgent, "shared_bot": expert("bot")}
    exec(blocks("docs/serving.md")[1], names)
    assert [names["handle"]("ann", text) for text in ("One", "Two")] == ["reply 1", "reply 2"]
    assert len(model.requests[-1]["messages"]) == 4
    assert not any(names["shared_bot"].chat_messages.values())


def test_the_repairing_page(capsys):
    exec(program := blocks("docs/repairing.md")[0], names := {})
    assert f"# {capsys.readouterr().out}" in program
    Path("history.json").write_text(json.dumps(names["history"]))
    for line in blocks("docs/repairing.md", "sh")[0].splitlines():
        assert "call_7" in command(*shlex.split(line, comments=True)[1:]).stdout


def test_the_bus_page():
    assert "'table': 'sales'" in run_program(blocks("docs/bus.md")[0])
    assert lamport.check("bus.jsonl", strict=True).ok


def test_the_coordination_page():
    assert "by='engineer'" in run_program("\n".join(blocks("docs/coordination.md")))
    assert lamport.check("coordination.jsonl", strict=True).ok


def test_the_patterns_page(model, capsys):
    parts = {"coder": "SELECT 1", "lead": [plan(), "No sales."], "bold": "leap", "careful": "step"}
    parts |= dict.fromkeys(["critic", "security", "speed"], critique(1)) | {"analyst": "", "writer": ""}
    cast(model, **parts, judge=[scores(cost=1, risk=0), scores(cost=0, risk=1)])
    exec(blocks("docs/patterns.md")[0], {name: expert(name) for name in [*parts, "judge"]})
    assert capsys.readouterr().out == "verified True No sales. careful\n"
    assert lamport.check("patterns.jsonl", strict=True).ok


@pytest.mark.skipif(not CONVERSABLE, reason="its agents are ConversableAgents")
def test_the_patterns_example():
    printed = python(ROOT / "examples/team_patterns.py").stdout
    for text in ("verified after 2 drafts", "approved is False", "1,200 euros", "careful wins with 0.78"):
        assert text in printed
    assert lamport.check("patterns.jsonl", strict=True).ok


def test_the_memory_page(capsys):
    exec(blocks("docs/memory.md")[0], agents := {name: expert(name) for name in ("lead", "coder")})
    assert capsys.readouterr().out == "Deploys are on Tuesdays\n"
    for line in "".join(blocks("docs/memory.md", "sh")).replace("ID", agents["item"].id).splitlines():
        assert "Tuesdays" in command(*shlex.split(line, comments=True)[1:]).stdout


@pytest.mark.skipif(not CONVERSABLE, reason="its agents are ConversableAgents")
def test_the_memory_example():
    printed = python(ROOT / "examples/learning_team.py").stdout
    assert re.findall(r"(\d) draft.s.. The (\w+)", printed) == [
        ("2", "note"),
        ("2", "note"),
        ("2", "rule"),
        ("1", "rule"),
    ]


def test_each_finding_has_its_severity_cause_and_cure():
    rows = re.findall(r"^\| `([a-z-]+)` \| (\w+) \| [^|]+ \| [^|]+ \|$", text_of("docs/findings.md"), re.M)
    assert sorted(rows) == sorted(SEVERITIES.items())


def test_some_test_runs_each_example():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    unused = [path.name for path in ROOT.glob("examples/*.py") if f'{path.name}"' not in tests]
    assert unused == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page.name == "README.md" or f"{page.name})" in text_of("README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_extra_and_make_target_exists(page):
    for extra in re.findall(r"'\.\[([\w-]+)\]'", text_of(page)):
        assert f"\n{extra} = [" in text_of("pyproject.toml").partition("optional-dependencies")[2]
    for target in re.findall(r"(?:^|`)make ([\w-]+)", text_of(page), re.MULTILINE):
        assert subprocess.run(["make", "-n", "-C", ROOT, target], capture_output=True).returncode == 0, target
