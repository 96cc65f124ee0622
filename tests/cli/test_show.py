import os
import pty
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len
from support import refunds
from support.logs import command
from support.messages import results
from support.model import mocked_model
from support.rich_chat import RichChat

import autogen_lamport as lamport


@pytest.fixture(scope="module")
def rich_log(tmp_path_factory):
    with mocked_model() as model:
        chat = RichChat(model)
        with lamport.attach(chat.manager, log=tmp_path_factory.mktemp("show"), on_violation="record") as run:
            chat.run()
            chat.clerk.send(results("nobodys"), chat.expert, request_reply=False)
    return run.path


def on_a_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    environment = {
        "TERM": "xterm",
        "COLUMNS": "60",
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        **environment,
    }
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=theirs, stderr=theirs, env=environment
    )
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # noqa: PTH123
        while True:  # until the program closes its end
            output += terminal.read(65536)
    assert process.wait() == 0, output
    return output.decode()


def test_the_transcript(rich_log):
    output = command("show", rich_log).stdout
    assert "\x1b" not in output
    assert re.search(r"^#\d+ +@1 +person +→ manager, planner, runner, coder, front$", output, re.MULTILINE)
    assert output.count("Plan the release") == 1
    call = re.search(r"#(\d+) .*\n.*calls consult\(.*\) as c4, answered in #(\d+)", output)
    assert re.search(rf"#{call[2]} .*\[tool\]\n.*result of consult c4 of #{call[1]}", output)
    outer, nested = (
        re.search(rf"^#.*?(?={name} +→)", output, re.MULTILINE)[0] for name in ("person", "clerk")
    )
    assert len(nested) == len(outer) + 4
    assert "chat-1 ends: max_round was reached" in output
    assert re.search(r"nobodys, which nobody called.*\n +! error: orphan-tool-result", output)
    assert "FAILED" in output


def test_filters(rich_log):
    def rows(*options):
        return re.findall(r"^#\d+ +@\d+ +(\w+)", command("show", rich_log, *options).stdout, re.MULTILINE)

    assert rows("--kind", "code", "--kind", "human") == ["runner", "person"]
    assert rows("--agent", "clerk") == ["clerk", "expert", "clerk"]
    assert [command("show", rich_log, option, "nonsense").returncode for option in ("--agent", "--kind")] == [
        2,
        2,
    ]


def test_each_origin_has_its_colour_unless_no_color_is_set(rich_log):
    arguments = "-m", "autogen_lamport", "show", rich_log
    colours = set(re.findall(r"\x1b\[(3\d)m  \[(model|tool|code|human)\]", on_a_terminal(*arguments)))
    assert len(colours) == len(dict(colours)) == 4
    assert not re.search(r"\x1b\[[\d;]*3\dm", on_a_terminal(*arguments, NO_COLOR="1"))


def test_cjk_is_aligned_and_text_stays_text(log):
    with lamport.attach(log=log) as run:
        for name in ("研究员", "ann", "[red]\x1b[2J"):
            run.send(name, "b", "[bold]x[/bold]\x1b]0;title\x07\n#99 forged\n" + "长" * 80)
    output = on_a_terminal("-m", "autogen_lamport", "show", log)
    plain = re.sub(r"\x1b\[[\d;]*m", "", output).splitlines()
    assert not any("\x1b" in line or line.startswith("#99") for line in plain)
    assert len({cell_len(line.partition("→")[0]) for line in plain if "→" in line}) == 1
    assert max(cell_len(line) for line in plain if "长" in line) in (59, 60)
    assert r"[bold]x[/bold]\x1b]0;title\x07" in output


def test_a_closed_pipe_is_no_error_to_report(log):
    with lamport.attach(log=log) as run:
        for count in range(3000):
            run.note("a", "step" * 20, count)
    done = subprocess.run(
        f"'{sys.executable}' -m autogen_lamport show run.jsonl | head -1", shell=True, capture_output=True
    )
    assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")


def test_a_long_job_shows_progress_on_a_terminal():
    job = "import time; from autogen_lamport.cli.terminal import progress\nwith progress(): time.sleep({})"
    assert "Reading" in on_a_terminal("-c", job.format(1.5))
    assert on_a_terminal("-c", job.format(0)) == ""


def test_each_of_several_results_has_its_own_number(model, log):
    model.answer = refunds.answer
    with lamport.attach(*(shop := refunds.Shop()).everyone, log=log):
        refunds.finish(shop.say("refund 3 4"))
    shown = command("show", log).stdout
    for result in (one for one in lamport.read(log).events if str(one.data).startswith("refunded")):
        assert re.search(f"#{result.seq} result of refund .*: {result.data}", shown)
