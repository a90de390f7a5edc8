"""Gives one form to the many ways in which a caller may write the same chat.

Afterwards each message is a new dict that has `content`, and no value that is None. Each call is
`{"id": ..., "type": "function", "function": {"name": ..., "arguments": ...}}`, whose arguments are a dict, or else the
text that was not a JSON object. The result of a known call has both its `tool_call_id` and its `name`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from cfgdecode.chat.messages import MEDIA, Chat, has_parts, text_part, thinking_of, with_text, with_thinking, without
from cfgdecode.errors import ArgumentError
from cfgdecode.formats.definitions import as_mapping

_OTHER_TEXT_PARTS = {"input_text": "text", "output_text": "text", "refusal": "refusal"}  # The key of each one's text.


def is_chat(prompt: object) -> bool:
    return (
        isinstance(prompt, list | tuple)
        and len(prompt) > 0
        and all(isinstance(message, Mapping) and "role" in message for message in map(as_mapping, prompt))
    )


def normalized(chat: Iterable[Any]) -> Chat:
    messages = [_message(as_mapping(each), index) for index, each in enumerate(chat)]
    _link_results(messages)
    last = messages[-1]
    if last["role"] == "assistant" and has_parts(last) and all(part["type"] == "text" for part in last["content"]):
        # The output continues this message, so it must be one text.
        last["content"] = "".join(part["text"] for part in last["content"])
    return messages


def _message(given: Mapping[str, Any], index: int) -> dict[str, Any]:
    message = {key: value for key, value in given.items() if value is not None}
    if not isinstance(role := message.get("role"), str):
        raise ArgumentError(f'the role of message {index} must be a str, such as "user"; got {role!r:.80}')
    # `function_call` and the role "function" are OpenAI's older form of a call and its result.
    message["role"] = "tool" if role == "function" else role
    message["content"] = _content(message["role"], message.get("content", ""))
    if refusal := message.pop("refusal", None):
        message = dict(with_text(message, str(refusal), "\n\n"))
    older = message.pop("function_call", None)
    if calls := message.pop("tool_calls", None) or ([older] if older else []):
        message["tool_calls"] = list(map(_call, calls if isinstance(calls, list | tuple) else [None]))
    return dict(with_thinking(message, thinking_of(message)))


def _content(role: str, given: Any) -> Any:
    """Normalizes content to a str, a list of parts, or JSON data, which some templates write in their own way."""
    if isinstance(given, str):
        return given
    if isinstance(given, list | tuple):
        parts = [_part(as_mapping(each), role) for each in given]
        if has_parts({"role": role, "content": parts}):
            return parts
        if not parts:
            return "[]" if role == "tool" else ""
    data = _json_value(given)
    return data if isinstance(data, str) or (data and isinstance(data, dict | list)) else json.dumps(data)


def _part(given: Any, role: str) -> Any:
    if isinstance(given, str) and role != "tool":
        return text_part(given)
    if not isinstance(given, Mapping):
        return given
    if "type" not in given and role != "tool":  # Some templates take {"text": ...} and {"image": ...}.
        given = {"type": next((key for key in ("text", *MEDIA) if key in given), None), **given}
    if not isinstance(kind := given.get("type"), str):
        return given
    if kind in _OTHER_TEXT_PARTS:
        return text_part(str(given.get(_OTHER_TEXT_PARTS[kind]) or ""))
    return {**given, "text": str(given.get("text") or "")} if kind == "text" else dict(given)


def _call(given: Any) -> dict[str, Any]:
    function: dict[str, Any]
    match call := as_mapping(given):
        case {"custom": {"name": str(name), "input": text}}:
            function, others = {"arguments": {"input": text}}, without(call, "custom")
        case {"function": inner} if isinstance(inner := as_mapping(inner), Mapping) and inner.get("name"):
            name, function, others = str(inner["name"]), dict(inner), without(call, "function")
        case {"name": str(name)}:  # LangChain calls the arguments `args`.
            function = {"arguments": call.get("arguments", call.get("args"))}
            others = without(call, "name", "arguments", "args")
        case _:
            raise ArgumentError(
                'tool_calls must be a list of calls such as {"function": {"name": ..., "arguments": ...}}'
            )
    # Some templates write the whole of `function` as JSON, so the order of its keys shows.
    rest = without(function, "name", "arguments", "parsed_arguments")
    function = {"name": name, "arguments": _arguments(function.get("arguments")), **rest}
    return {**others, "type": "function", "function": function}


def _arguments(given: Any) -> dict[str, Any] | str:
    if given is None or (isinstance(given, str) and not given.strip()):
        return {}
    if not isinstance(given, str):
        value = _json_value(given)
        return value if isinstance(value, dict) else json.dumps(value, ensure_ascii=False)
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(given), dict):
            json.dumps(value, ensure_ascii=False).encode()  # An escaped lone surrogate must stay escaped.
            return value
    return given


def _json_value(value: Any) -> Any:
    """`value` as plain JSON data, since a template cannot write a date or a Pydantic model."""
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, by_alias=True, fallback=str)
    except (ValueError, RuntimeError) as error:
        raise ArgumentError(f"a message holds a value that cannot be written as JSON: {error}") from error


def _link_results(messages: list[dict[str, Any]]) -> None:
    """Gives each call an id, and links results to calls.

    A result with no id answers the first open call of its name.
    """
    known: dict[str, dict[str, Any]] = {}
    unanswered, count = list[dict[str, Any]](), 0
    for message in messages:
        if "tool_calls" in message:
            unanswered = list(message["tool_calls"])
            for call in unanswered:
                count += 1
                call["id"] = str(call.get("id") or f"call{count:05}")
                known[call["id"]] = call
        elif message["role"] == "tool":
            if given := message.get("tool_call_id"):
                message["tool_call_id"] = str(given)
                found = known.get(str(given))
            else:
                named = (each for each in unanswered if message.get("name") in (None, each["function"]["name"]))
                found = next(named, None)
            if found is not None:
                unanswered = [each for each in unanswered if each is not found]
                message["tool_call_id"] = found["id"]
                message["name"] = message.get("name") or found["function"]["name"]
