"""Stops a rich chat at each piece of work in turn."""

import pytest
from support.agents import chatty, histories
from support.logs import assert_clean, events
from support.rich_chat import RichChat

import autogen_lamport as lamport
from autogen_lamport.protocol.rules.corrections import open_calls


@pytest.mark.parametrize("in_async", [False, True])
def test_after_a_stop_at_any_point_nothing_starts_and_every_call_has_an_answer(model, tmp_path, in_async):
    whole = RichChat(model)
    assert whole.run(in_async).summary
    assert set(whole.started) == {"model", "tool", "code", "human"}

    for count in range(1, len(whole.started) + 1):
        chat = RichChat(model)
        with lamport.attach(chat.manager, log=tmp_path) as run:
            chat.on_work = lambda: len(chat.started) == count and run.stop("enough")  # noqa: B023
            result = chat.run(in_async)
            assert chat.started == whole.started[:count]
            assert result.summary == ""
            for history in [chat.manager.groupchat.messages, *histories(*chat.everyone).values()]:
                assert open_calls(history) == [], count
            assert events(run.path, "chat_end")[-1].details["cause"] == "stop"

            run.clear_stop()  # the fake model rejects an unpaired history
            model.answer = lambda request: "coder"
            assert chatty("next").initiate_chat(
                chat.manager, message="Go on", clear_history=False, max_turns=1
            )
        assert lamport.check(run.path).ok
        assert {found.code for found in run.findings} <= {"runaway"}, count
        assert_clean(run, *chat.everyone, warnings=[found.code for found in run.findings])
