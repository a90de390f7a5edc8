"""A chat's messages, whose content is a str or a list of parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Chat = Sequence[Mapping[str, Any]]
Render = Callable[..., Any]  # The chat template, for a chat and any of its variables. It gives None if that raises.


def texts_of(message: Mapping[str, Any]) -> list[str]:
    content = message.get("content")
    if isinstance(content, list):
        return [str(part.get("text", "")) for part in content if isinstance(part, Mapping)]
    return [content] if isinstance(content, str) else []


def with_text(message: Mapping[str, Any], text: str, gap: str) -> Mapping[str, Any]:
    content = message.get("content")
    if isinstance(content, list):
        return {**message, "content": [*content, {"type": "text", "text": gap + text}]}
    return {**message, "content": f"{content}{gap}{text}" if content else text}
