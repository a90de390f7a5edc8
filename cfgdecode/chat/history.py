"""Brings the earlier turns of a chat into a form in which the model's template writes all of them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from cfgdecode.chat.messages import Chat, Render, with_text
from cfgdecode.errors import ArgumentError
from cfgdecode.formats.definitions import as_mapping
from cfgdecode.formats.tools import Tools, call_text
from cfgdecode.grammar import Grammar


def with_calls_as_text(chat: Chat, answer: Grammar | None, render: Render) -> Chat:
    """A template that knows no tools would drop the calls of earlier turns, and leave their results unexplained."""
    if not any(message.get("tool_calls") for message in chat):
        return chat
    bare = [{key: value for key, value in message.items() if key != "tool_calls"} for message in chat]
    bare = [{**each, "content": each.get("content") or ""} for each in bare]
    if render([{**message, **each} for message, each in zip(chat, bare, strict=True)]) != render(bare):
        return chat
    written: list[Mapping[str, Any]] = list(bare)
    for index, message in enumerate(chat):
        for name, arguments in _calls_of(message):
            call = call_text(answer if isinstance(answer, Tools) else None, name, arguments)
            written[index] = with_text(written[index], call, "\n")
    return written


def _calls_of(message: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The name of each, and its arguments as JSON."""
    calls = message.get("tool_calls") or []
    for call in calls if isinstance(calls, list | tuple) else [None]:
        match as_mapping(call):
            case {"custom": {"name": str(name), "input": text}}:
                arguments: Any = {"input": text}
            case {"function": {"name": str(name), **others}} | {"name": str(name), **others}:
                arguments = others.get("arguments", {})
            case _:
                raise ArgumentError(
                    'tool_calls must be a list of calls such as {"function": {"name": ..., "arguments": ...}}'
                )
        yield name, arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
