"""What a run can no longer do, it says."""

import os

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, Team, ask, bot, with_tool_calls

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def replace(path):
    path.with_suffix(".new").touch()
    path.with_suffix(".new").replace(path)


DAMAGE = {
    "deleted": os.unlink,
    "replaced": replace,
    "truncated": lambda path: os.truncate(path, 0),
    "added to": lambda path: path.write_bytes(path.read_bytes() + b"\n"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_log_that_is_lost_in_mid_chat_is_reported_once_and_the_chat_goes_on(model, log, damage):
    model.answer = with_tool_calls
    with lamport.attach((team := Team(tool=lambda: DAMAGE[damage](log) and "3")).root, log=log) as run:
        with pytest.warns(RuntimeWarning, match=damage):
            assert team.talk("go")
        run.note("a", "later")
        with pytest.raises(lamport.LogError, match=damage):
            run.check()


def test_closing_reports_it_too(log):
    run = lamport.attach(log=log)
    log.unlink()
    with pytest.warns(RuntimeWarning, match="deleted"):
        run.close()


def test_a_log_that_was_moved_goes_on_under_its_new_name(log):
    with lamport.attach(log=log) as run:
        log.rename(moved := log.with_suffix(".1"))
        run.note("a", "later")
    assert lamport.check(moved, checkpoint=run.checkpoint).ok


def test_a_model_that_reports_no_usage_leaves_a_token_limit_blind(model):
    respond = model.respond
    model.respond = lambda body: (200, respond(body)[1] | {"usage": None})
    with lamport.attach(agent := bot(), limits=lamport.Limits(tokens=1)):
        cure = "get_usage" if CONVERSABLE else "usage_details" if FRAMEWORK else "include_usage"
        with pytest.warns(RuntimeWarning, match=rf"Limits\(tokens=...\) may never be reached.*{cure}"):
            ask(agent, "hi")
        ask(agent, "and only once")
