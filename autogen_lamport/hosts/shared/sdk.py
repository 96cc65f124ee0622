"""The last word on a request of a provider's SDK: none during a replay, and no fallback after a stop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from ...run import nearby
from ...run.calls.exchange import Exchange
from ...run.calls.model import ModelCall
from ...run.locks import new_lock
from ...run.scope import innermost
from ...run.stops import Halted
from .patching import Around, ClassPatches

_MODULES = (
    "openai._base_client",
    "anthropic._base_client",
    # These open a WebSocket, which goes past the client.
    "openai.resources.realtime.realtime",
    "openai.resources.beta.realtime.realtime",
    "openai.resources.responses.responses",
)
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic's are apart
_ASIDE = ("/embeddings", "/moderations", "/count_tokens", "/input_tokens")
_NO_TEXT = ("reasoning_content", "reasoning", "thinking", "tool_calls", "partial_json")
_PATCHES = ClassPatches()
_LOCK = new_lock()
_HOOKED: set[str] = set()
_METHODS: list[tuple[type, str, Around]] = []  # of the modules that are imported


def _is_needed() -> bool:
    return bool(nearby.open_runs() or nearby.OUTLIVED)


def guard_sdks() -> None:
    """Call it whenever a run has opened or closed. An SDK that is imported later is guarded then."""
    for name in _MODULES:
        if name not in _HOOKED:
            _HOOKED.add(name)
            register_post_import_hook(_imported, name)
    with _LOCK:
        if _is_needed():
            _guard()
        else:
            _PATCHES.remove()


def _imported(module: ModuleType) -> None:
    with _LOCK:
        _METHODS.extend(_methods_in(module))
        if _is_needed():
            _guard()


def _guard() -> None:
    for method in _METHODS:
        _PATCHES.add(*method)


def _methods_in(module: ModuleType) -> Iterator[tuple[type, str, Around]]:
    """No public hook sees every kind of request, and tracing libraries patch and unpatch `request`."""
    for name, kind in list(vars(module).items()):
        if name == "BaseClient":
            yield kind, "_build_request", _request
            yield kind, "_process_response_data", _response
        elif name.endswith("ConnectionManager"):
            for method in ("__enter__", "__aenter__", "enter"):
                yield kind, method, _request


def _request(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    scope = innermost()
    call = scope.call if scope else None
    recorder = scope.recorder if scope else nearby.replay_in_force()
    if recorder and not recorder.outcomes.allows_request(call.record if call else None):
        why = (
            "the program calls a provider's SDK itself here, as for an embedding, and that is never recorded"
        )
        with recorder.journal as journal, journal.lock:
            raise recorder.outcomes.refuse_request(why)
    if scope and isinstance(call, ModelCall):
        if call.exchanges and scope.stop and not kwargs.get("retries_taken"):
            raise Halted  # the next entry of `config_list`
        options = args[0] if args else kwargs.get("options")
        exchange = Exchange(sdk=client, asked_for=_model_in(getattr(options, "json_data", None)))
        exchange.is_for_an_answer = not str(getattr(options, "url", "")).endswith(_ASIDE)
        call.exchanges.append(exchange)
        exchange.request = original(*args, **kwargs)
        return exchange.request
    if not (scope and scope.is_in_served_call):
        # A thread that a tool has started knows nothing of that tool.
        runs = (
            [recorder] if recorder else [run for run in nearby.in_sight() if not run.calls.has_opaque_calls]
        )
        cure = "Make it within a tool, or through a chat client of the host whose methods are its class's"
        nearby.warn_unrecorded(runs, "a request straight to a provider's SDK", cure)
    return original(*args, **kwargs)


def _response(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    """AgentChat's results do not say which model answered, and a sync stream can be cut nowhere else."""
    scope, data = innermost(), kwargs.get("data")
    if scope and isinstance(call := scope.call, ModelCall) and call.exchanges and isinstance(data, dict):
        response, chunk = kwargs.get("response"), _read_chunk(data)
        request = getattr(response, "request", None)  # another one, after a redirect
        exchange = next((one for one in call.exchanges if one.request is request), call.exchanges[-1])
        exchange.response = response
        exchange.answered_by = _model_in(_message_in(data)) or exchange.answered_by
        exchange.is_in_mid_stream = bool(chunk) or data.get("type") == "message_start"
        for key, count in _tokens_in(data, exchange.is_in_mid_stream).items():
            exchange.reported[key] = max(count, exchange.reported.get(key, 0))
        if chunk:
            if call.is_cut:
                raise Halted
            exchange.chunks.append(chunk[0])
            exchange.other_bytes += chunk[1]
        elif not (exchange.reported or exchange.chunks):
            exchange.other_bytes = _size_of(data.get("choices"))
    return original(*args, **kwargs)


def _model_in(body: Any) -> str:
    model = body.get("model") if isinstance(body, dict) else None
    return model if isinstance(model, str) else ""


def _message_in(data: dict[str, Any]) -> dict[str, Any]:
    inner = data.get("message") or data.get("response")
    return inner if isinstance(inner, dict) else data


def _tokens_in(data: dict[str, Any], is_under_way: bool) -> dict[str, int]:
    """Until a stream has ended, only those of the prompt are sure."""
    if not isinstance(usage := _message_in(data).get("usage"), dict):
        return {}
    counts = Counter({key: count for key, count in usage.items() if type(count) is int and count > 0})
    prompt = counts["prompt_tokens"] or sum(counts[key] for key in _INPUT)
    # Some servers count reasoning only in the total.
    rest = counts["total_tokens"] - prompt if prompt else 0
    completion = 0 if is_under_way else max(counts["completion_tokens"], counts["output_tokens"], rest)
    total = 0 if prompt or is_under_way else counts["total_tokens"]
    tokens = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}
    return {key: count for key, count in tokens.items() if 0 < count < 2**52}


def _size_of(part: Any) -> int:
    if isinstance(part, (dict, list)):
        return sum(map(_size_of, part.values() if isinstance(part, dict) else part))
    return len(part.encode(errors="replace")) if isinstance(part, str) else 0


def _read_chunk(data: dict[str, Any]) -> tuple[str, int] | None:
    """Its text, and the size of what else the model has written in it.

    None for a whole response, and for the last chunks, which bring only a reason or the usage.
    """
    choices = data.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else data
    if (
        not (delta := choice.get("delta"))
        or choice.get("finish_reason")
        or data.get("type") == "message_delta"
    ):
        return None
    if isinstance(delta, str):  # the Responses API
        return (delta, 0) if data.get("type") == "response.output_text.delta" else ("", _size_of(delta))
    is_the_first = isinstance(delta, dict) and (choice is data or not choice.get("index"))
    text = delta.get("content", delta.get("text")) if is_the_first else None
    others = [delta[key] for key in _NO_TEXT if key in delta] if is_the_first else None
    return text if isinstance(text, str) else "", _size_of(others) if others else 0
