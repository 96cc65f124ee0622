"""A real, signed log of a group chat, cut and changed at each of its bytes."""

import os

from support.fuzzing import STORED, refusal_allowed, refusal_to_resume

import autogen_lamport as lamport

WHOLE = (STORED / "v1-autogen-agentchat-0.2.jsonl").read_bytes()


def positions(start, stop):
    """All under `make fuzz`. Otherwise every 23rd, and those around each line's end."""
    step = 1 if os.environ.get("FUZZ") else 23
    return [at for at in range(start, stop) if not at % step or b"\n" in WHOLE[max(at - 2, 0) : at + 3]]


def test_a_log_cut_at_any_byte_fails_and_resumes(log):
    for size in positions(1, len(WHOLE) - 1):  # the last line end is not part of any record
        log.write_bytes(WHOLE[:size])
        assert not lamport.check(log).ok, size
        with refusal_allowed():
            lamport.read(log).messages()
        assert refusal_to_resume(log) is None, size
        assert log.read_bytes().startswith(WHOLE[: WHOLE.rfind(b"\n", 0, size) + 1]), size
        assert lamport.check(log).ok, size
        log.with_name("run.jsonl.torn").unlink(missing_ok=True)


def test_a_log_with_any_byte_changed_fails(log):
    for position in positions(0, len(WHOLE)):
        byte = WHOLE[position]
        log.write_bytes(WHOLE[:position] + bytes([byte ^ 1 << position % 8]) + WHOLE[position + 1 :])
        assert not lamport.check(log).ok, position
        with refusal_allowed():
            lamport.read(log).messages()
