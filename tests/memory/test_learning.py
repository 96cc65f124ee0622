import pytest
from support.memories import texts

import autogen_lamport as lamport

LESSON = "Run the tests before merging"


def learnt_thrice(opened, lesson=LESSON, tasks="xyz", **options):
    for task in tasks:
        with opened() as memory:
            item = memory.learn(lesson, by="coder", task=task, **options)
    return item


def test_a_note_is_recalled_only_in_the_runs_that_learnt_it(memory, opened):
    item = memory.learn(LESSON, by="coder", task="Fix the parser")
    assert (item.tier, item.kind) == ("note", "procedural")
    assert memory.recall("merging", by="other") == memory.recall("parser bug", by="coder") == [item]
    with opened() as other:
        assert other.recall("merging", by="coder") == []
        assert (
            other.learn(LESSON, by="coder", task="Fix the parser")
            == item
            == other.recall("merging", by="x")[0]
        )


def test_three_different_tasks_make_a_rule_that_names_them(memory, opened):
    assert learnt_thrice(opened, tasks="xxxy").tier == "note"
    rule = learnt_thrice(opened, tasks="z")
    assert rule.tier == "rule" and memory.recall("merging", by="other") == memory.recall(
        "tests", by="other"
    ) == [rule]
    memory.recall("merging", by="coder")
    history = memory.history(rule)
    [promotion], [transfer] = (
        [one for one in history if one.action == action] for action in ("promote", "transfer")
    )
    assert all(f'"{task}" (coder, ' in promotion.detail for task in "xyz")
    assert (transfer.by, transfer.detail) == ("other", "from coder")


def test_a_recalled_lesson_that_is_repeated_is_no_evidence(memory):
    memory.learn(LESSON, by="coder", task="x")
    memory.recall("merging", by="parrot")
    assert [memory.learn(LESSON, by="parrot", task=task).tier for task in "yz"] == ["note", "note"]
    assert [memory.learn(LESSON, by="coder", task=task).tier for task in "yz"] == ["note", "rule"]


@pytest.mark.parametrize("options", [{"risk": "high"}, {"private": True}, {"particular": True}])
def test_some_lessons_stay_notes_until_they_are_confirmed(memory, opened, clock, options):
    item = learnt_thrice(opened, **options)
    assert item.tier == "note" and memory.recall("merging", by="coder") == []
    assert memory.confirm(item, by="alice").tier == "permanent"
    clock.wait(9999)
    assert (memory.sweep(), texts(memory.recall("merging", by="coder"))) == (0, [LESSON])
    assert bool(memory.recall("merging", by="other")) is ("private" not in options)


def test_a_high_risk_cannot_be_talked_down_and_demotes_a_rule(opened):
    assert learnt_thrice(opened).tier == "rule"
    assert (
        learnt_thrice(opened, tasks="w", risk="high").tier
        == learnt_thrice(opened, tasks="abc").tier
        == "note"
    )


def test_each_promotion_can_be_revoked(memory, opened):
    item = memory.confirm(learnt_thrice(opened), by="alice")
    with pytest.raises(lamport.LamportError, match="only a person"):
        memory.revoke(item, by="coder")
    assert [memory.revoke(item, by="alice").tier for _ in range(2)] == ["rule", "note"]
    assert memory.recall("merging", by="coder") == []
    with pytest.raises(lamport.LamportError, match="nothing to revoke"):
        memory.revoke(item, by="alice")
    assert [learnt_thrice(opened, tasks=tasks).tier for tasks in ("ab", "c")] == ["note", "rule"]
    fact = memory.confirm(memory.remember("a fact", by="coder"), by="alice")
    assert memory.revoke(fact, by="alice").tier is None


def test_one_who_has_learnt_is_an_agent_in_any_run(memory, opened):
    item = learnt_thrice(opened, tasks="x", risk="high")
    with pytest.raises(lamport.LamportError, match="coder is an agent"):
        memory.confirm(item, by="coder")
    assert memory[item].tier == "note"


def test_a_note_displaces_a_rule_of_its_key_only_once_it_is_one(memory, opened):
    old = learnt_thrice(opened, "Merge on Mondays", key="merging")
    learnt_thrice(opened, "Merge on Fridays", "xy", key="merging")
    assert memory.recall("merge", by="a") == [old]
    new = learnt_thrice(opened, "Merge on Fridays", "z", key="merging")
    assert memory.recall("merge", by="a") == [new] and memory[old].status == "superseded"
    memory.revoke(new, by="alice")
    assert memory.recall("merge", by="a") == [old]


def test_revoking_a_confirmation_undoes_all_of_it(memory):
    wrong = memory.feedback(
        memory.doubt(memory.remember("Monday", by="a", key="day"), by="a"), correct=False, by="a"
    )
    right = memory.remember("Friday", by="a", key="day")
    memory.confirm(wrong, by="alice")
    revoked = memory.revoke(wrong, by="alice")
    assert (revoked.status, revoked.confidence, memory[right]) == ("superseded", 0.5, right)
    assert memory.remember("Monday", by="a", key="day").status == "unreliable"


def test_a_person_may_confirm_and_revoke_a_private_item_and_another_user_of_the_memory_may_not(memory):
    item = memory.learn(LESSON, by="coder", task="x", private=True)
    memory.remember("I am here", by="eve")
    with pytest.raises(lamport.LamportError, match="has no item"):
        memory.confirm(item, by="eve")
    assert memory.revoke(memory.confirm(item, by="alice"), by="alice") == item


def test_a_note_of_two_runs_is_replaced_only_in_the_one_that_says_so(memory, opened):
    with opened() as other:
        for each in (memory, other):
            each.learn("Merge on Mondays", by="coder", task="x", key="merging")
        memory.learn("Merge on Fridays", by="coder", task="x", key="merging")
        assert [texts(each.recall("merge", by="a")) for each in (memory, other)] == [
            ["Merge on Fridays"],
            ["Merge on Mondays"],
        ]


def test_a_recalled_procedure_is_no_lesson_and_a_recalled_note_can_be_kept(memory, opened):
    item = memory.remember(LESSON, by="lead", kind="procedural")
    memory.learn("Pull first", by="lead", task="x")
    assert len(memory.recall("merging pull", by="coder")) == 2
    assert [memory.learn(LESSON, by="coder", task=task) for task in "xyz"] == [item] * 3
    kept = memory.remember("Pull first", by="coder", kind="procedural")
    with opened() as other:
        assert other.recall("pull", by="a") == [kept]


def test_one_agents_particular_lesson_takes_no_rule_away(opened):
    learnt_thrice(opened)
    assert learnt_thrice(opened, tasks="w", particular=True).tier == "rule"
