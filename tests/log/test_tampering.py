import itertools
import json

import pytest
from support.fuzzing import STORED
from support.logs import codes, command, rechain, records, sample_log

import autogen_lamport as lamport
from autogen_lamport.log.signing import generate_keys


@pytest.fixture
def lines(log):
    sample_log(log)
    return log.read_bytes().splitlines(keepends=True)


def up_to_a_record(lines, index):
    """The numbers of a line and, if that is a body, of those up to the record that vouches for it."""
    last = next((at for at in range(index, len(lines)) if lines[at].startswith(b'{"seq"')), len(lines) - 1)
    return range(min(index, last) + 1, last + 2)


def first_error(log, lines):
    log.write_bytes(b"".join(lines))
    report = lamport.check(log)
    assert not report.ok
    return next(found for found in report.findings if found.severity == "error")


@pytest.mark.parametrize(
    "change", [lambda byte: byte ^ 1, lambda byte: byte ^ 0x20, lambda byte: byte ^ 0x80]
)
def test_changing_any_byte_fails_at_its_line(log, lines, change):
    for index, line in enumerate(lines):
        for position in range(len(line)):
            edited = line[:position] + bytes([change(line[position])]) + line[position + 1 :]
            found = first_error(log, [*lines[:index], edited, *lines[index + 1 :]])
            assert found.line == index + 1, (position, found)


def test_deleting_any_line_fails(log, lines):
    for index in range(len(lines)):
        rest = lines[:index] + lines[index + 1 :]
        assert first_error(log, rest).line in up_to_a_record(rest, index)


def test_repeating_any_line_fails(log, lines):
    for index in range(len(lines)):
        assert first_error(log, lines[: index + 1] + lines[index:]).line == index + 2


def test_swapping_any_two_lines_fails(log, lines):
    for first, second in itertools.combinations(range(len(lines)), 2):
        swapped = lines.copy()
        swapped[first], swapped[second] = lines[second], lines[first]
        assert first_error(log, swapped).line in up_to_a_record(swapped, first)


def test_cutting_the_file_anywhere_fails(log, lines):
    whole = b"".join(lines)
    for size in range(1, len(whole) - 1):
        found = first_error(log, [whole[:size]])
        whole_records = whole[: size + 1].rpartition(b'"}\n')[0].count(b"\n") + (b'"}\n' in whole[: size + 1])
        ends_a_record = b'"}\n' in whole[max(size - 3, 0) : size + 1]
        expected = ("unclosed", whole_records) if ends_a_record else ("torn-tail", whole_records + 1)
        assert (found.code, found.line) == expected


def test_cutting_off_the_start_fails(log, lines):
    for count in range(1, len(lines)):
        assert first_error(log, lines[count:]).line in up_to_a_record(lines[count:], 0)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: ("\n" + text.replace("\n", "\n\n \n")).encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_copy_saved_by_an_editor_passes(log, save):
    run = sample_log(log)
    messages = lamport.read(log).messages()
    log.write_bytes(save(log.read_text(encoding="utf-8")))
    assert lamport.check(log, checkpoint=run.checkpoint).integrity == "anchored"
    assert lamport.read(log).messages() == messages


@pytest.mark.parametrize("style", [{"indent": 2}, {}, {"sort_keys": True, "separators": (",", ":")}])
def test_a_reserialised_log_reads_but_is_not_vouched_for(log, style):
    sample_log(log)
    messages = lamport.read(log).messages()
    log.write_text(
        "".join(json.dumps(json.loads(line), **style) + "\n" for line in log.read_bytes().splitlines())
    )
    report = lamport.check(log)
    assert (report.ok, report.integrity) == (False, "broken")
    assert "re-serialised" in report.findings[0].message
    assert lamport.read(log).messages() == messages


def rewrite(log):
    rechain(log, json.loads(json.dumps(records(log)).replace("The sum is 3", "The sum is 4")))


def test_a_rechained_log_is_only_self_consistent_and_fails_its_checkpoint(log):
    run = sample_log(log)
    assert lamport.check(log, checkpoint=run.checkpoint).integrity == "anchored"
    rewrite(log)
    unaided = lamport.check(log)
    assert (unaided.ok, unaided.integrity) == (True, "self-consistent")
    assert "anyone can recompute" in str(unaided)
    anchored = lamport.check(log, checkpoint=run.checkpoint)
    assert (anchored.ok, anchored.integrity, anchored.checkpoint) == (False, "broken", None)


def test_an_early_checkpoint_does_not_vouch_for_later_records(log):
    with lamport.attach(log=log) as run:
        early = run.checkpoint
        run.note("a", "later")
    report = lamport.check(log, checkpoint=early)
    assert (report.ok, report.integrity) == (False, "self-consistent")


def test_a_rechained_log_fails_its_key(log, tmp_path):
    private = tmp_path / "key"
    public, other = generate_keys(private), generate_keys(tmp_path / "other")
    sample_log(log, key=private)
    assert lamport.check(log, key=public).integrity == "signed"
    assert lamport.check(log).integrity == "self-consistent"
    assert not lamport.check(log, key=other).ok
    rewrite(log)
    report = lamport.check(log, key=public)
    assert (report.ok, report.integrity) == (False, "broken")


@pytest.mark.parametrize("cut", [0, 1])
def test_a_log_without_a_signed_seal_fails_a_key(log, tmp_path, cut):
    public = generate_keys(tmp_path / "key")
    sample_log(log)
    rechain(log, records(log)[: -cut or None])
    assert codes(lamport.check(log, key=public, allow_unclosed=True)) == ["broken-chain"]


def test_allow_unclosed_says_what_it_cannot_know(log, lines):
    log.write_bytes(b"".join(lines[:-1]))
    report = lamport.check(log, allow_unclosed=True)
    assert report.ok
    assert "may be missing" in report.notes[0]


@pytest.mark.parametrize("change", [{"snapshot": True}, {"time": 1}])
def test_the_signature_covers_the_seal_itself(log, tmp_path, change):
    public = generate_keys(tmp_path / "key")
    sample_log(log, key=tmp_path / "key")
    *body, seal = records(log)
    signature = seal.pop("signature")
    for forged in (seal | change | {"signature": signature}, seal | {"signature": signature} | {"more": 1}):
        rechain(log, [*body, forged])
        assert not lamport.check(log, key=public).ok


@pytest.mark.parametrize("kind", ["send", "model"])
def test_a_rechained_log_that_lacks_a_body_fails(log, kind):
    forged = records(STORED / "v1-autogen-0.14.jsonl")
    record = next(each for each in forged if each["kind"] == kind and "bodies" in each)
    number = str((record["pieces"][0] if kind == "model" else record)["body"])
    record["bodies"]["999"] = record["bodies"].pop(number)
    rechain(log, forged)
    assert f"refers to body {number}," in lamport.check(log).findings[0].message


def test_a_rechained_log_that_lacks_a_shared_text_is_not_resumed(log):
    sample_log(log)
    forged = records(log)
    next(each for each in forged if "bodies" in each)["bodies"]["1"] = {
        "content": {"$": "text", "value": "0"}
    }
    rechain(log, forged)
    with pytest.raises(lamport.LogError, match=r"run.jsonl:\d+: .*it refers to a text"):
        lamport.attach(log=log, resume=True)


def test_a_log_without_its_header_can_still_be_exported(log, lines, tmp_path):
    log.write_bytes(b"".join(lines[1:]))
    with pytest.warns(UserWarning, match="the chain is broken"):
        assert "resourceSpans" in lamport.export(log, tmp_path / "spans.json", "otlp").read_text()


def test_events_of_a_log_that_was_pasted_twice_have_numbers_of_their_own(log, lines):
    log.write_bytes(b"".join(lines * 2))
    read = lamport.read(log)
    numbers = [event.seq for event in read.events]
    assert numbers == sorted(set(numbers))
    with pytest.warns(UserWarning, match="the chain is broken"):
        assert [event.agent for event in read.why(numbers[-1])][-3:] == ["executor", "planner", "user"]


def test_diff_and_replay_do_not_pass_over_a_torn_record(log, lines):
    log.write_bytes(b"".join(lines)[:-9])
    assert "ends inside a record" in command("diff", log, log).stderr
    log.write_bytes(b"{")
    assert command("diff", log, log).returncode == 2


def test_a_record_of_nobody_that_claims_to_follow_a_stop_fails(log, lines):
    header, *rest = records(log)
    rechain(log, [header | {"after": [4]}, *rest])
    assert codes(lamport.check(log)) == ["bad-stamp"]
