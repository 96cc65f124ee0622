"""The events of a message bus, in words."""

from __future__ import annotations

from ..protocol.events import Event


def describe_traffic(event: Event) -> str | None:
    """The text of a row that is no message."""
    details, topic = event.details, event.details.get("topic")
    if event.kind == "drop":
        fate = "may have lost" if details.get("unsure") else "dropped"
        return f'{fate} a message on "{topic}"{f" to {event.peer}" if event.peer else ""}: {details["why"]}'
    if event.kind == "timeout":
        waited = f"{details['seconds']:g} s (attempt {details['attempt']})"
        return f'got no reply on "{topic}" from {event.peer} in {waited}'
    if event.kind == "rerun":
        return f"handles {event.message_id} again, since its handler had not ended"
    if event.kind == "abandoned":
        return f"was still handling {event.message_id} when the bus closed"
    if (
        event.kind in ("send", "receive")
        and "bus" in details
        and details.get("relay")
        and "error" not in details
    ):
        verb = "answers" if "answers" in details else "asks"
        return (
            f"{verb} {event.peer} over the bus"
            if event.kind == "send"
            else f"hears from {event.peer} over the bus"
        )
    return None


def traffic_tags(event: Event) -> list[str]:
    details = event.details
    if "topic" not in details or "bus" not in details:
        return []
    tags = [
        f"{details['bus']} {details['topic']}",
        "error" in details and f"failed: {details['error']}",
        details.get("late") and "late",
        "skipped" in details and f"not handled: {details['skipped']}",
    ]
    return [tag for tag in tags if tag]
