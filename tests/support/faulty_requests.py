"""Chats whose last request a provider refuses. The stored logs are of these, so never edit them."""

from contextlib import suppress

from .any_host import BadRequest, Cancelled, Team, leave_out_results
from .messages import calls


def one_call(request):
    return calls("c1") if len(request["messages"]) == 2 else "fine"


def after_a_cancellation(begin):
    with begin(*(made := Cancelled()).everyone), suppress(BadRequest):
        made.cancel()
        made.say("Well?")


def without_results(begin):
    leave_out_results((team := Team()).planner)
    with begin(team.root), suppress(BadRequest, RuntimeError):
        team.talk("Add.")
        team.talk("More.")
