"""What each provider asks of tool calls, beyond the pairing that all ask for.

The manual's page on repairing gives the source of each rule. A name here is stored in logs.
"""

from __future__ import annotations

import re
from typing import NamedTuple


class Provider(NamedTuple):
    name: str = "providers"
    is_judged: bool = True
    id_pattern: str = ""
    id_rule: str = ""  # the same in words
    some_models_take_any_id: bool = False
    never_reuses_ids: bool = False
    pairs_by_name: bool = False  # where there are no IDs
    results_follow_at_once: bool = True
    results_share_a_message: bool = False
    joins_call_messages: bool = False  # those in a row are one turn
    holds_earlier_calls: bool = False  # on its server, so that any result may answer one
    sends_no_calls: bool = False  # the client leaves them out, so only those on the server count
    user_speaks_first: bool = False

    def takes_id(self, call_id: str) -> bool:
        return not self.id_pattern or bool(re.fullmatch(self.id_pattern, call_id, re.DOTALL))


ANY = Provider()
_ANTHROPIC = Provider(
    "Anthropic", id_pattern="[a-zA-Z0-9_-]+", id_rule="letters, digits, _ and -", never_reuses_ids=True
)
_BEDROCK = Provider(
    "Bedrock", id_pattern="[a-zA-Z0-9_.:-]{1,64}", id_rule="up to 64 letters, digits and _.:-"
)
_GEMINI = Provider("Gemini", user_speaks_first=True)
_RESPONSES = Provider("OpenAI", results_follow_at_once=False, joins_call_messages=True)

_PROVIDERS = {
    # Of messages in OpenAI's chat shape, which a client or a server may yet translate
    "openai": Provider("OpenAI", id_pattern=".{1,40}", id_rule="up to 40 characters"),
    "anthropic": _ANTHROPIC,
    "bedrock": _BEDROCK,
    "gemini": _GEMINI,
    "mistral": Provider(
        "Mistral", id_pattern="[a-zA-Z0-9]{9}", id_rule="nine letters or digits", some_models_take_any_id=True
    ),
    "none": Provider(is_judged=False),  # the client sends calls and results as plain text
    "responses-client": _RESPONSES._replace(sends_no_calls=True),
    "responses-client-continued": _RESPONSES._replace(sends_no_calls=True, holds_earlier_calls=True),
    # Of messages in the provider's own shape
    "anthropic-messages": _ANTHROPIC._replace(joins_call_messages=True),
    "bedrock-converse": _BEDROCK._replace(results_share_a_message=True),
    "gemini-contents": _GEMINI._replace(results_share_a_message=True, pairs_by_name=True),
    "responses": _RESPONSES,
    "responses-continued": _RESPONSES._replace(holds_earlier_calls=True),
}
_SERVERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "api.mistral.ai": "mistral",
    "codestral.mistral.ai": "mistral",
    "generativelanguage.googleapis.com": "gemini",
}
# As Mistral's own service names them. Other servers of these models have other names, and other rules.
_MISTRAL_MODEL = re.compile(r"(open-)?(mis|mix|codes|minis|pix|magis|devs)tral-([a-z0-9]+-)*(latest|\d{4})")


def provider_for(rules: str | None) -> Provider:
    return _PROVIDERS.get(rules or "", ANY)


def rules_of_server(host_name: object) -> str:
    return _SERVERS.get(str(host_name), "")


def rules_of_model(model: object) -> str:
    return "mistral" if isinstance(model, str) and _MISTRAL_MODEL.fullmatch(model) else ""
