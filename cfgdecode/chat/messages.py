"""A chat's messages, whose content is a str or a list of parts."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Message = Mapping[str, Any]
Chat = Sequence[Message]
Render = Callable[..., Any]  # The chat template, for a chat and any of its variables. It gives None if that raises.

# The types of the parts that are not text.
MEDIA = "image", "image_url", "input_image", "video", "video_url", "audio", "audio_url", "input_audio"
SYSTEM_ROLES = "system", "developer"
THINKING_KEYS = "reasoning_content", "thinking", "reasoning", "tool_plan"
NO_THINKING = dict.fromkeys(THINKING_KEYS, "")
# Template variables that turn thinking on. Each template reads one of them at most.
THINKING_SWITCHES = "enable_thinking", "thinking"
THINKING_IS_OPEN = "thinking_is_open"  # A key of the last message, if the output continues its thinking.


def texts_of(message: Message) -> list[str]:
    content = message.get("content")
    if isinstance(content, list):
        return [str(part.get("text", "")) for part in content if isinstance(part, Mapping)]
    return [content] if isinstance(content, str) else []


def as_text(value: Any) -> str:
    """A str as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def with_text(message: Message, text: str, gap: str) -> Message:
    content = message.get("content")
    if isinstance(content, list):
        return {**message, "content": [*content, text_part(gap + text)]}
    return {**message, "content": f"{content}{gap}{text}" if content else text}


def without(message: Message, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in message.items() if key not in keys}


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def thinking_part(thinking: str) -> dict[str, str]:
    return {"type": "thinking", "thinking": thinking}


def has_parts(message: Message) -> bool:
    """Whether the content is a list of parts. A tool's result may instead be data, such as [{"type": "ferry"}]."""
    content = message.get("content")
    if not isinstance(content, list) or not content:
        return False
    kinds = [part.get("type") if isinstance(part, Mapping) else None for part in content]
    if not all(isinstance(kind, str) for kind in kinds):
        return False
    return message["role"] != "tool" or any(kind == "text" or kind in MEDIA for kind in kinds)


def has_media(chat: Chat) -> bool:
    return any(part["type"] in MEDIA for message in chat if has_parts(message) for part in message["content"])


def thinking_of(message: Message) -> str:
    return next((text for key in THINKING_KEYS if isinstance(text := message.get(key), str) and text), "")


def with_thinking(message: Message, thinking: str) -> Message:
    """The message with its thinking under every known key, since templates differ in which they read."""
    return {**message, **dict.fromkeys(THINKING_KEYS, thinking)} if thinking else message


def continued(render: Callable[[Chat], str], chat: Chat) -> str:
    """Renders a chat whose last message is to be continued.

    A mark is put at that message's end and the text is cut there, so the template adds no closing token and trims
    nothing.
    """
    mark, content = secrets.token_hex(), chat[-1].get("content") or ""
    if chat[-1].get(THINKING_IS_OPEN):
        last = with_thinking(chat[-1], thinking_of(chat[-1]) + mark)
    elif isinstance(content, list) and "text" in content[-1]:
        last = {**chat[-1], "content": [*content[:-1], {**content[-1], "text": content[-1]["text"] + mark}]}
    else:
        last = with_text(chat[-1], mark, "")
    text, found, _ = render([*chat[:-1], last]).partition(mark)
    if not found:
        raise ValueError("it leaves out the last message, so that cannot be continued")
    return text
