import hashlib
import json
import urllib.parse
import zlib
from pathlib import Path

import pytest
from support.fuzzing import STORED
from support.logs import codes, command, lines, rechain, records
from support.messages import calls, results

import autogen_lamport as lamport
from autogen_lamport.coordination import Candidate, SharedState, arbitrate
from autogen_lamport.log.chain import link
from autogen_lamport.log.signing import generate_keys

NAME = 'Zoë "Z" Müller'


@pytest.fixture
def public():
    return generate_keys(Path("key"))


def record(log, said=NAME, **options):
    with lamport.attach(log=log, **options) as run:
        run.note("a", "kept", "This stays.")
        run.receive("b", run.send("a", "b", said), said)
    return run.checkpoint


@pytest.mark.parametrize(
    "said",
    [
        NAME,
        f"{'A long text. ' * 9}{NAME}",
        {"deep": [{"er": f"{'A long text. ' * 9}{NAME}"}]},
        {NAME: 1},
        [{"type": "text", "text": NAME[:5]}, {"type": "thinking"}, {"type": "text", "text": NAME[5:]}],
        json.dumps({"name": NAME}),
        json.dumps(json.dumps({"name": NAME})),
        urllib.parse.quote(NAME),
        NAME.encode(),
        repr(NAME.encode()),
        f"客户 — {NAME.encode() + bytes([255])!r}",
        ascii(NAME),
    ],
)
def test_the_text_goes_in_any_escaping_and_the_log_stays_signed(log, public, said):
    record(log, said, key="key")
    checkpoint = lamport.erase(log, NAME, key="key", reason=f"{NAME} asked")
    stored = [line["value"] for line in lines(log) if "salt" in line]
    assert stored == [{"content": "This stays."}, {"content": "[erased] asked"}]
    report = lamport.check(log, key=public, checkpoint=checkpoint)
    assert (report.ok, report.integrity, codes(report)) == (True, "signed", ["erased"])
    assert lamport.read(log).messages()[0]["content"] == "[erased]"


def test_no_fingerprint_stays(log):
    record(log, "4711")
    record(other := log.with_name("other.jsonl"), "4711")
    lamport.erase(log, "4711")
    guesses = [text.encode() for text in ("4711", '"4711"', '{"content":"4711"}', '{"content": "4711"}')]
    prints = [
        *(hashlib.sha256(each).hexdigest()[:16] for each in guesses),
        *(f"{zlib.crc32(each):08x}" for each in guesses),
    ]
    assert not [each for each in prints if each in log.read_text()]
    ours, theirs = (
        {value for line in lines(path) for value in line.get("bodies", {}).values()} for path in (log, other)
    )
    assert not ours & theirs


def test_the_rules_judge_erased_records_alike(log):
    with lamport.attach(log=log) as run:
        for sender, recipient, content in [
            ("a", "b", calls("call_1", who=NAME)),
            ("b", "a", results("call_1")),
        ]:
            run.receive(recipient, run.send(sender, recipient, content), content)
        arbitrate(run, [Candidate(by="a", result=NAME), Candidate(by="b", result=NAME)], "vote")
        SharedState(run).write("customer", NAME, by="a", base=0)
        run.stop(NAME)
    lamport.erase(log, NAME)
    assert (codes(lamport.check(log)), "ller" in log.read_text()) == (["erased"], False)
    for arguments in (["show", log], ["view", log], ["export", log, "--format", "csv"]):
        assert command(*arguments).returncode == 0
    with (
        lamport.attach(log=log, resume=True) as run,
        pytest.raises(lamport.LogError, match=r"event \d+ .*was erased"),
    ):
        SharedState(run).read("customer")


def test_a_body_that_is_merely_missing_or_altered_fails(log):
    record(log)
    whole = log.read_text()
    for forged in (
        whole.replace("Müller", "Miller"),
        "".join(each for each in whole.splitlines(True) if "Müller" not in each),
    ):
        log.write_text(forged)
        assert lamport.check(log).integrity == "broken"


def test_an_erasure_covers_no_other_body(log):
    record(log)
    lamport.erase(log, NAME)
    log.write_text("".join(each for each in log.read_text().splitlines(True) if "This stays" not in each))
    assert lamport.check(log).integrity == "broken"


def test_nor_may_it_be_cut_off(log):
    record(log)
    lamport.erase(log, NAME)
    log.write_text("".join(log.read_text().splitlines(True)[:-1]))
    assert lamport.check(log).integrity == "broken"


@pytest.mark.parametrize("key", [None, "other"])
def test_one_that_the_key_did_not_sign_fails_even_once_it_is_resumed(log, public, key):
    generate_keys(Path("other"))
    record(log, key="key")
    with pytest.warns(UserWarning, match="check --key"):
        lamport.erase(log, NAME, key=key)
    assert not lamport.check(log, key=public).ok
    lamport.attach(log=log, resume=True, key="key").close()
    assert not lamport.check(log, key=public).ok


def test_a_signed_erasure_does_not_vouch_for_a_rewritten_log(log, public):
    record(log, key="key")
    forged = records(log)
    next(each for each in forged if each["kind"] == "local")["label"] = "forged"
    rechain(log, forged)
    with pytest.warns(UserWarning, match="check --key"):
        lamport.erase(log, NAME, key="key")
    assert not lamport.check(log, key=public).ok


def test_an_earlier_checkpoint_passes_only_if_erasures_are_allowed(log):
    earlier = record(log)
    lamport.erase(log, NAME)
    lamport.erase(log, "This stays")
    assert not lamport.check(log, checkpoint=earlier).ok
    assert lamport.check(log, checkpoint=earlier, allow_erased=True).integrity == "anchored"
    assert command("check", log, "--checkpoint", earlier, "--allow-erased").returncode == 0
    last = lines(log)[-1]
    note = {"seq": last["seq"] + 1, "kind": "local", "time": 0, "agent": "a", "clock": 3, "label": "added"}
    log.write_bytes(log.read_bytes() + link(note, last["hash"].encode(), b"\n")[0])
    assert not lamport.check(log, checkpoint=earlier, allow_erased=True).ok


@pytest.mark.parametrize(
    ("text", "why"),
    [("kept", r"run.jsonl:4: .*`label`"), ("ticket-7", r"run.jsonl:1: .*`metadata`"), (" ", "not blank")],
)
def test_what_cannot_be_erased_is_refused_with_its_place(log, text, why):
    record(log, f"kept {text}", metadata={"case": "ticket-7"})
    before = log.read_bytes()
    with pytest.raises(lamport.LamportError, match=why):
        lamport.erase(log, text)
    assert (log.read_bytes(), [path.name for path in log.parent.iterdir()]) == (before, [log.name])


def test_an_open_log_is_refused(log):
    with lamport.attach(log=log) as run:
        run.note("a", "note", NAME)
        with pytest.raises(lamport.LogError, match=r"run.jsonl.*(open|writ)"):
            lamport.erase(log, NAME)
    assert lamport.check(log, strict=True).ok


def test_of_a_log_begun_in_format_1_only_the_later_part_can_be_erased(log):
    log.write_bytes((STORED / "v1-autogen-0.14.jsonl").read_bytes())
    record(log, resume=True)
    with pytest.raises(lamport.LogError, match=r"run.jsonl:\d+: .*format 1"):
        lamport.erase(log, "Add 1 and 2")
    lamport.erase(log, NAME)
    assert codes(lamport.check(log)) == ["erased"]


def test_the_command(log):
    record(log)
    record(other := log.with_name("other.jsonl"), "nobody")
    before = log.read_bytes(), other.read_bytes()
    assert "1 stored text(s) would be erased" in command("erase", log, "--match", NAME, "--dry-run").stdout
    assert command("erase", log, "absent.jsonl", "--match", NAME).returncode == 2
    assert (log.read_bytes(), other.read_bytes()) == before
    done = command("erase", log, other, "--match", NAME)
    assert f"new checkpoint: {lamport.check(log).checkpoint}" in done.stdout
    assert (other.read_bytes(), "does not hold the text" in done.stdout) == (before[1], True)


def test_an_erasure_cannot_bring_in_an_agents_event(log):
    earlier = record(log)
    lamport.erase(log, NAME)
    *kept, erasure = log.read_bytes().splitlines(keepends=True)
    forged = json.loads(erasure) | {"agent": "a", "clock": 3}
    del forged["hash"]
    log.write_bytes(b"".join(kept) + link(forged, json.loads(kept[-1])["hash"].encode(), b"\n")[0])
    assert lamport.check(log, checkpoint=earlier, allow_erased=True).integrity == "broken"
