"""All that an adapter may use of a run: `Scope` and `Call` to call, and `Host` to implement."""

from ..log.compare import own_name
from ..protocol.lists import Growing
from ..protocol.values import is_within
from ..run.asking import MOST_TOOL_ROUNDS, StillCallingTools
from ..run.call_log import LoggedCall
from ..run.calls.call import Call
from ..run.calls.code import CodeCall
from ..run.calls.exchange import Exchange
from ..run.calls.model import ModelCall, caller, provider_named, rules_of
from ..run.calls.prompt import Prompt, in_own_thread, until_stopped
from ..run.calls.tool import CannotLoad, ToolCall, as_json_text
from ..run.direct_host import REMEMBERED_DELIVERIES, STANDS_IN, DirectHost, DirectSeat, Sent, is_stand_in
from ..run.host import SEATS, Host, Profile, Seat, open_seats, seat_of
from ..run.interrupter import Interrupter
from ..run.nearby import carry_runs_over, runs_around
from ..run.notes import a_with_notes, with_notes
from ..run.outcomes import Outcome
from ..run.place import Chat, Turn, set_to, steps_of
from ..run.publishing import PublishingHost, PublishingSeat
from ..run.reply_chain import ReplyChain, ReplyFunction
from ..run.saved_state import Part, Unchanged
from ..run.scope import Scope, current_scope, innermost, scope_in, unattached
from ..run.sharing import run_for
from ..run.short_lived import note_built
from ..run.state_changes import StateChanges
from ..run.stops import CUT_SHORT, Halted, NoSpeaker, Stop, Voice
from ..run.threads import in_a_thread
from ..run.typed_values import is_json, subclasses
