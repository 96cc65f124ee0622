"""The tokens and the cost of a model call: what its host reports, and what the provider bills besides."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import ClassVar

from ...protocol.messages import Message, as_text
from ...protocol.records.base import Record
from ...protocol.usage import TOKENS, is_priced
from ..host import Seat
from ..outcomes import Outcome
from .call import Call
from .exchange import Exchange

_BYTES_A_TOKEN = 4
_PROMPT, _COMPLETION, _TOTAL = TOKENS
Price = tuple[float, float]


def _price_of(name: str, prices: Mapping[str, Price]) -> Price | None:
    """By the first pattern that fits, unless a narrower one does too."""
    fitting = [name] if name in prices else [key for key in prices if fnmatchcase(name, key)]
    narrowest = (key for key in fitting if not any(fnmatchcase(one, key) for one in fitting if one != key))
    return prices[next(narrowest, fitting[0])] if fitting else None


def _tokens_in(text: str, other_bytes: int = 0) -> int:
    return -(-(len(text.encode(errors="replace")) + other_bytes) // _BYTES_A_TOKEN)


class BilledCall(Call):
    cures: ClassVar[dict[str, str]]  # how to get each limit counted on this host
    logged_messages: Sequence[Message] = ()  # Ctrl-C may fall before they are known

    def __init__(self, seat: Seat) -> None:
        super().__init__(seat)
        self.exchanges: list[Exchange] = []  # none if its client uses neither OpenAI's SDK nor Anthropic's

    @abstractmethod
    def configured_models(self) -> Iterable[object]:
        """The names that its client may ask for, which a server may lengthen. None for a nameless one."""

    def price_in_the_host(self, model: str, exchange: Exchange) -> Price | None:
        """That which the user has put into the host's own settings, so that a cost of 0 is no unknown one."""
        return None

    def hosts_cost_of(self, usage: Record, exchange: Exchange) -> float:
        return 0

    @property
    def answered_by(self) -> str:
        return self._answering().answered_by

    def _for_answers(self) -> list[Exchange]:
        return [one for one in self.exchanges if one.is_for_an_answer]

    def _answering(self) -> Exchange:
        """The one that the host's own figures are about, as far as can be told."""
        answered = [one for one in self._for_answers() if one.response is not None and not one.is_counted]
        ranked = sorted(answered, key=lambda one: (one.is_billed, not one.is_in_mid_stream))
        return ranked[-1] if ranked else Exchange()

    def add_usage(self, usage: Record, cached: bool) -> None:
        """As the host reports it. A client that wraps several may give the last one's, or the sum."""
        own = Exchange() if cached else self._answering()
        self._count_all([one for one in self.exchanges if not one.is_for_an_answer])
        others = self._count_all([one for one in self._for_answers() if one is not own])
        super().add_usage(usage, cached)
        entry, own.is_counted = self.usage[-1], True
        hosts = [entry[key] for key in TOKENS]
        if own.reported:
            for key in TOKENS:
                entry[key] = max(own.reported.get(key, 0), entry[key] - sum(one[key] for one in others))
            entry[_TOTAL] = max(entry[_TOTAL], entry[_PROMPT] + entry[_COMPLETION])
            entry["model"] = self._name_in(own) if others else entry["model"]
        elif entry[_PROMPT]:  # some providers count reasoning only in the total
            entry[_COMPLETION] = max(entry[_COMPLETION], entry[_TOTAL] - entry[_PROMPT])
        if hosts != [entry[key] for key in TOKENS]:
            entry["host_tokens"] = hosts
            if cost := self.hosts_cost_of(entry, own):
                entry |= {"cost": cost, "host_cost": entry["cost"]}
        self._price(entry, own)
        if entry["cost"] and "host_cost" not in entry and hosts[-1] > entry[_TOTAL]:  # its cost is of the sum
            for other in others:
                other |= {"cost": 0, "host_cost": 0}

    def count_unfinished(self, said: str = "") -> None:
        """A provider reports usage last. To count nothing would let each Stop get round a budget."""
        asked = self._for_answers()
        last = asked[-1] if asked else Exchange(is_counted=bool(self.usage))
        if not (self._is_served or self._in_its_place or last.is_counted):
            is_unread = not any(one.chunks for one in self.exchanges)
            self._count_all([one for one in self.exchanges if one is not last])
            self._count(last, said or self.streamed_so_far().get("streamed", "") if is_unread else "")

    def dump_error(self, error: BaseException) -> Outcome:
        """An answer that breaks off, or that the SDK or the host cannot parse, is billed all the same."""
        self._count_all(self.exchanges)
        return super().dump_error(error)

    def _count_all(self, exchanges: list[Exchange]) -> list[Record]:
        entries = [self._count(one) for one in exchanges if one.is_billed and not one.is_counted]
        for entry in entries:
            entry["host_tokens"] = []
        return entries

    def _count(self, exchange: Exchange, said: str = "") -> Record:
        """For one of which the host reports nothing."""
        prompt = "".join(as_text(message.get("content")) for message in self.logged_messages)
        answer = _tokens_in(said or "".join(exchange.chunks), exchange.other_bytes)
        is_whole = bool(exchange.reported) and not (exchange.chunks or exchange.is_in_mid_stream)
        guessed = {} if is_whole else {_PROMPT: _tokens_in(prompt), _COMPLETION: answer}
        usage = {"model": self._name_in(exchange), _COMPLETION: 0, **guessed, **exchange.reported}
        super().add_usage(usage, cached=False)
        entry, exchange.is_counted = self.usage[-1], True
        entry["cost"] = self.hosts_cost_of(entry, exchange)
        if guessed.keys() - exchange.reported.keys():
            entry["estimated"] = True
        self._price(entry, exchange)
        return entry

    def _name_in(self, exchange: Exchange) -> str:
        return exchange.answered_by or exchange.asked_for or next(iter(self._configured()), "")

    def _configured(self) -> list[str]:
        return [name for name in self.configured_models() if isinstance(name, str)]

    def tells_its_model(self, exchange: Exchange) -> bool:
        """Not if it asks for none, or if its client has its own names for those that are configured."""
        is_as_configured = any(one.asks_for(name) for name in self._configured() for one in self.exchanges)
        return bool(exchange.asked_for) and (is_as_configured or not exchange.is_for_an_answer)

    def tried_in_vain(self, answering: Exchange) -> list[Exchange]:
        """If the answer came in some other way, as from a fallback that uses no SDK."""
        return [] if answering.request else [one for one in self._for_answers() if not one.is_billed]

    def _names_to_price_by(self, answered_by: str, exchange: Exchange) -> list[str]:
        """A client may ask for a model that it is not configured with. Of several, the answer tells which."""
        configured = sorted(set(self._configured()), key=len, reverse=True)
        if self.tells_its_model(exchange):
            fitting = list(filter(exchange.asks_for, configured))
        else:
            failed = self.tried_in_vain(exchange)
            configured = [name for name in configured if not any(one.asks_for(name) for one in failed)]
            is_the_only_one = len(configured) == 1 and None not in self.configured_models()
            fitting = configured if is_the_only_one else list(filter(answered_by.startswith, configured))
        return [*filter(None, [answered_by, exchange.asked_for]), *fitting[:1]] or [""]

    def _price(self, entry: Record, exchange: Exchange) -> None:
        prices = self._recorder.options.prices or {}
        names = self._names_to_price_by(entry["model"], exchange) if prices else []
        pair = next(filter(None, (_price_of(name, prices) for name in names)), None)
        has_usage = entry[_PROMPT] or entry[_COMPLETION] or (entry.get("cached") and not entry[_TOTAL])
        known = pair or (None if entry["cost"] else self.price_in_the_host(entry["model"], exchange))
        if not known or (any(known) and not has_usage):
            return
        entry.setdefault("host_cost", entry["cost"])
        if pair:
            entry["cost"] = (entry[_PROMPT] * pair[0] + entry[_COMPLETION] * pair[1]) / 1e6
        else:  # a custom client need not pass on what the host has worked out
            entry["cost"] = self.hosts_cost_of(entry, exchange)

    def succeeded(self) -> None:
        signal = self._recorder.stop_signal
        if not (self.usage and self.usage[-1][_TOTAL]):
            signal.cannot_count("tokens", "a model call reported no usage", self.cures["tokens"])
            signal.cannot_count("cost", "a model call reported no usage", self.cures["tokens"])
        for usage in self.usage:
            if usage[_TOTAL] and not is_priced(usage):
                why = f"the price of {usage['model'] or 'a model'} is unknown"
                signal.cannot_count("cost", why, self.cures["cost"])
