"""A request is judged only where its pieces meet. That must find what judging all of it finds."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fuzzing import fuzzed

from autogen_lamport.protocol.messages import CallKey, ToolParts
from autogen_lamport.protocol.providers import provider_for
from autogen_lamport.protocol.rules.pairing import Outline, Pairing, paired
from autogen_lamport.protocol.rules.requests import Requests
from autogen_lamport.run.calls.model import rules_of

KEYS = st.lists(
    st.sampled_from([CallKey(letter * 9) for letter in "abc"]), min_size=1, max_size=2, unique=True
)


def exchange(*keys):
    call = Outline("assistant", ToolParts(calls=tuple((key, "add") for key in keys)))
    return [call, *(Outline("tool", ToolParts(results=(key,))) for key in keys)]


TEXT = st.sampled_from([[Outline("user")], [Outline("assistant")], [Outline("system")]])
WHOLE = KEYS.map(lambda keys: exchange(*keys))
PARTED = WHOLE.map(lambda whole: [whole[0], Outline("user"), *whole[1:]])
NEW = st.one_of(TEXT, WHOLE, PARTED, WHOLE.map(lambda whole: whole[1:]), WHOLE.map(lambda whole: whole[:-1]))


def judged(requests, seq, pieces, rules=""):
    stored = [{"outline": piece} if isinstance(piece, Outline) else piece for piece in pieces]
    record = {"seq": seq, "agent": "bot", "pieces": stored, "base": seq - 1, "rules": rules}
    requests.add(record, bool(findings := requests.judge(record)))
    return findings


@pytest.mark.parametrize(
    "rules",
    [
        "",
        "anthropic",
        "gemini",
        "mistral",
        "responses",
        "responses-continued",
        "responses-client",
        "responses-client-continued",
    ],
)
@fuzzed(200)
@given(st.data())
def test_no_fault_is_missed_and_none_is_made_up(rules, data):
    requests, old, was_faulty = Requests(lambda stored: stored["outline"]), [], False
    for seq in range(1, 6):
        cuts = st.lists(st.integers(0, len(old)), min_size=2, max_size=2, unique=True).map(sorted)
        kept = st.one_of(st.just([0, len(old)]), cuts).map(lambda cut: [cut]) if old else st.nothing()
        pieces = [piece for some in data.draw(st.lists(kept | NEW, min_size=1, max_size=3)) for piece in some]
        old = [
            one for piece in pieces for one in ([piece] if isinstance(piece, Outline) else old[slice(*piece)])
        ]
        faults = {
            fault.describe(lambda at: f"message {at + 1}")
            for fault in paired(old, provider_for(rules)).faults
        }
        findings = judged(requests, seq, pieces, rules)
        assert bool(findings) == bool(faults) or (was_faulty and faults)
        was_faulty = bool(faults)


def test_the_work_for_a_request_does_not_grow_with_the_history(monkeypatch):
    requests, seen, add = Requests(lambda stored: stored["outline"]), [], Pairing.add
    monkeypatch.setattr(Pairing, "add", lambda *given: (seen.append(1), add(*given)))
    counts = []
    for seq in range(1, 2000):
        pieces = [[0, 3 * (seq - 1)], Outline("user"), *exchange(CallKey(f"c{seq}"))]
        assert judged(requests, seq, pieces[seq == 1 :], "anthropic") == []
        counts.append(len(seen))
        seen.clear()
    assert counts[-1] == counts[10] > 0


@pytest.mark.parametrize(
    ("host", "rules"),
    [("api.openai.com", "openai"), ("api.mistral.ai", "mistral"), ("localhost", ""), ("openrouter.ai", "")],
)
def test_behind_openais_sdk_only_the_address_tells_the_provider(host, rules):
    assert rules_of("openai", SimpleNamespace(base_url=SimpleNamespace(host=host))) == rules
