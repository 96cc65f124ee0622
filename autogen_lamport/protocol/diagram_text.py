"""Users' text within a diagram's source."""

import re


def mermaid_text(text: str) -> str:
    """All but words becomes an entity code, so that nothing can be syntax, a directive or HTML."""
    return re.sub(r"[^\w .,!?]", lambda match: f"#{ord(match[0])};", text).strip() or "#32;"
