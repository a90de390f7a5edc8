"""Ways to rewrite a normalized chat for a template that would refuse it, or leave some of it out.

Each rewrite keeps all of the chat's text, and changes no message in place. `history.py` chooses among them.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from itertools import count
from typing import Any

from cfgdecode.chat.messages import (
    MEDIA,
    NO_THINKING,
    SYSTEM_ROLES,
    THINKING_IS_OPEN,
    THINKING_KEYS,
    Chat,
    Message,
    as_text,
    has_parts,
    text_part,
    thinking_of,
    thinking_part,
    with_thinking,
    without,
)
from cfgdecode.formats.tools import Tools, call_text

Rewrite = Callable[[Chat], Chat]

SHORT_ID = re.compile("[A-Za-z0-9]{9}")
THINK_BEGIN, THINK_END = "<think>", "</think>"
_NO_CONTENT = "(empty)"


def rewritten(chat: Chat, rewrites: Collection[Rewrite], tools: Tools | None = None) -> Chat:
    """Applies `rewrites` in their proper order. `tools` give the format for calls that are written as text."""
    for rewrite in _IN_ORDER:
        if rewrite in rewrites:
            chat = calls_as_text(chat, tools) if rewrite is calls_as_text else rewrite(chat)
    return chat


# Content


def plain_content(chat: Chat) -> Chat:
    """Content becomes one str. Only images and the like stay parts, with the text between them."""
    return list(map(_plain, chat))


def content_as_parts(chat: Chat) -> Chat:
    return [{**each, "content": _parts(each)} if isinstance(each["content"], str) else each for each in chat]


def no_empty_content(chat: Chat) -> Chat:
    """Fills in empty messages, except those with calls and a last message that the output continues."""
    end = len(chat) - 1 if chat[-1]["role"] == "assistant" else len(chat)
    filled = [{**each, "content": each["content"] or ("" if "tool_calls" in each else _NO_CONTENT)} for each in chat]
    return [*filled[:end], *chat[end:]]


def thinking_as_text(chat: Chat) -> Chat:
    """Puts thinking into the text, between the usual markers, for a template that has no place for it."""
    written = []
    for message in chat:
        if thinking := thinking_of(plain := _plain(message)):
            content = _joined(f"{THINK_BEGIN}\n{thinking.strip()}\n{THINK_END}", plain["content"], "\n\n")
            message = {**without(message, *THINKING_KEYS), "content": content}
        written.append(message)
    return written


def thinking_as_part(chat: Chat) -> Chat:
    written = []
    for message in chat:
        if thinking := thinking_of(message):
            message = {**without(message, *THINKING_KEYS), "content": [thinking_part(thinking), *_parts(message)]}
        written.append(message)
    return written


def empty_thinking(chat: Chat) -> Chat:
    """Adds empty thinking, for a template that refuses an assistant's message without a key for thinking."""
    return [{**NO_THINKING, **each} if each["role"] == "assistant" else each for each in chat]


def open_thinking_under_its_key(chat: Chat) -> Chat:
    """Moves unfinished thinking from the text of the last message to the message's keys for thinking."""
    last, text = chat[-1], chat[-1]["content"]
    if last["role"] != "assistant" or thinking_of(last) or not isinstance(text, str) or THINK_END in text:
        return chat
    before, marker, thinking = text.partition(THINK_BEGIN)
    if before.strip() or not marker:
        return chat
    # Empty thinking would be taken for none, and templates trim the line break.
    return [*chat[:-1], with_thinking({**last, "content": "", THINKING_IS_OPEN: True}, thinking.lstrip("\n") or "\n")]


# Roles


def developer_as_system(chat: Chat) -> Chat:
    return [{**each, "role": "system"} if each["role"] == "developer" else each for each in chat]


def later_system_as_user(chat: Chat) -> Chat:
    opening = next((index for index, each in enumerate(chat) if each["role"] not in SYSTEM_ROLES), len(chat))
    return [*chat[:opening], *system_as_user(chat[opening:])]


def system_as_user(chat: Chat) -> Chat:
    """System messages become the user's. Each is merged into the next message, if that is the user's too."""
    written: list[Message] = []
    for message in reversed(chat):
        if message["role"] in SYSTEM_ROLES:
            message = {**message, "role": "user"}
            if written and written[-1]["role"] == "user":
                message = _merged(message, written.pop())
        written.append(message)
    return written[::-1]


def other_roles_as_user(chat: Chat) -> Chat:
    return [
        each
        if each["role"] in (*SYSTEM_ROLES, "user", "assistant", "tool")
        else {"role": "user", "content": _joined(f"{each['role']}:", _plain(each)["content"], " ")}
        for each in chat
    ]


def merged_turns(chat: Chat) -> Chat:
    """Messages of one role in a row become one."""
    written: list[Message] = []
    for message in chat:
        if written and written[-1]["role"] == message["role"] != "tool" and "tool_calls" not in written[-1]:
            message = _merged(written.pop(), message)
        written.append(message)
    return written


def alternating_turns(chat: Chat) -> Chat:
    """Adds an empty turn wherever the user or the assistant speaks twice. After a result, the assistant is next."""
    written, expected = list[Message](), "user"
    for message in chat:
        role = message["role"]
        if role in ("user", "assistant"):
            if role != expected:
                # Some templates find the user's last message by equality, so no two of these may be equal.
                written.append({"role": expected, "content": "", "position": len(written)})
            expected = "assistant" if role == "user" else "user"
        elif role == "tool":
            expected = "assistant"
        written.append(message)
    return written


# Calls and their results


def arguments_as_text(chat: Chat) -> Chat:
    return _with_arguments(chat, as_text)


def arguments_as_object(chat: Chat) -> Chat:
    """Wraps arguments that are not a JSON object, such as those of a call that was cut off, in an object."""
    return _with_arguments(chat, lambda given: {"arguments": given} if isinstance(given, str) else given)


def none_beside_calls(chat: Chat) -> Chat:
    return [{**each, "content": None} if "tool_calls" in each and not each["content"] else each for each in chat]


def short_ids(chat: Chat) -> Chat:
    """Gives each call an id of nine letters or digits."""

    def short(given: str) -> str:
        return given if SHORT_ID.fullmatch(given) else hashlib.sha256(ascii(given).encode()).hexdigest()[:9]

    written = []
    for message in chat:
        if "tool_calls" in message:
            message = {**message, "tool_calls": [{**call, "id": short(call["id"])} for call in message["tool_calls"]]}
        elif message["role"] == "tool":
            message = {**message, "tool_call_id": short(message.get("tool_call_id", ""))}
        written.append(message)
    return written


def id_with_name(name: str, number: int) -> str:
    """A call's id, for a template in which only the id names the tool. `number` counts the calls of the chat."""
    return f"functions.{name}:{number}"


def names_in_ids(chat: Chat) -> Chat:
    written, numbers = list[Message](), count()
    for message, results in _with_results(chat):
        calls, ids = [], dict[str, list[str]]()  # Some servers give all calls one id.
        for call in message.get("tool_calls", ()):
            calls.append({**call, "id": id_with_name(call["function"]["name"], next(numbers))})
            ids.setdefault(call["id"], []).append(calls[-1]["id"])
        written.append({**message, "tool_calls": calls} if calls else message)
        for result in results:
            waiting = ids.get(result.get("tool_call_id", ""))
            written.append({**result, "tool_call_id": waiting.pop(0)} if waiting else result)
    return written


def results_in_order(chat: Chat) -> Chat:
    """Sorts results like their calls, since only the order links them where the template writes no ids."""
    written: list[Message] = []
    for message, results in _with_results(chat):
        places = {call["id"]: index for index, call in enumerate(message.get("tool_calls", ()))}
        written += message, *sorted(results, key=lambda each: places.get(each.get("tool_call_id"), len(places)))
    return written


def one_call_per_turn(chat: Chat) -> Chat:
    """Gives each call a message of its own, followed by its result."""
    written: list[Message] = []
    for message, results in _with_results(chat):
        if "tool_calls" not in message:
            written.append(message)
        for index, call in enumerate(message.get("tool_calls", ())):
            written.append({**({"role": message["role"], "content": ""} if index else message), "tool_calls": [call]})
            own = [each for each in results if each.get("tool_call_id") == call["id"]]
            if any(each["id"] == call["id"] for each in message["tool_calls"][index + 1 :]):
                own = own[:1]  # Some servers give all calls one id.
            written += own
            results = [each for each in results if not any(each is taken for taken in own)]
        written += results
    return written


def text_before_calls(chat: Chat) -> Chat:
    """The text beside calls becomes a message of its own."""
    written: list[Message] = []
    for message in chat:
        if "tool_calls" in message and message["content"]:
            written.append({"role": message["role"], "content": message["content"]})
            message = {**message, "content": ""}
        written.append(message)
    return written


def calls_as_text(chat: Chat, tools: Tools | None = None) -> Chat:
    written = []
    for message in chat:
        if "tool_calls" in message:
            functions = [call["function"] for call in message["tool_calls"]]
            text = "\n".join(call_text(tools, each["name"], as_text(each["arguments"])) for each in functions)
            message = {**without(message, "tool_calls"), "content": _joined(_plain(message)["content"], text, "\n")}
        written.append(message)
    return written


def results_as_user(chat: Chat) -> Chat:
    """Consecutive results become one user's message, in the markers that go with the default format of a call."""
    written: list[Message] = []
    for index, message in enumerate(chat):
        if message["role"] == "tool":
            content = _joined(_joined("<tool_response>", _plain(message)["content"], "\n"), "</tool_response>", "\n")
            if index and chat[index - 1]["role"] == "tool":
                content = _joined(written.pop()["content"], content, "\n")
            message = {"role": "user", "content": content}
        written.append(message)
    return written


# A rewrite comes after those whose result it may have to change.
_IN_ORDER: tuple[Rewrite, ...] = (
    thinking_as_text,
    thinking_as_part,
    open_thinking_under_its_key,
    developer_as_system,
    results_in_order,
    plain_content,
    short_ids,
    names_in_ids,
    calls_as_text,
    one_call_per_turn,
    results_as_user,
    other_roles_as_user,
    later_system_as_user,
    system_as_user,
    merged_turns,
    text_before_calls,
    alternating_turns,
    no_empty_content,
    empty_thinking,
    arguments_as_object,
    arguments_as_text,
    none_beside_calls,
    content_as_parts,
)


def _with_results(chat: Chat) -> Iterator[tuple[Message, list[Message]]]:
    """Each message, with the results that follow it."""
    starts = [index for index, each in enumerate(chat) if not index or each["role"] != "tool"]
    for start, end in zip(starts, [*starts[1:], len(chat)], strict=True):
        yield chat[start], list(chat[start + 1 : end])


def _with_arguments(chat: Chat, change: Callable[[Any], Any]) -> Chat:
    def changed(call: Message) -> Message:
        return {**call, "function": {**call["function"], "arguments": change(call["function"]["arguments"])}}

    return [
        {**each, "tool_calls": list(map(changed, each["tool_calls"]))} if "tool_calls" in each else each
        for each in chat
    ]


def _parts(message: Message) -> list[Any]:
    content = message["content"]
    return list(content) if has_parts(message) else [text_part(as_text(content))]


def _plain(message: Message) -> Message:
    if isinstance(message["content"], str):
        return message
    content: Any = ""
    thoughts = [thinking_of(message)]
    for part in _parts(message):
        if part["type"] in MEDIA:
            content = _joined(content, [part], "")
        elif part["type"] == "thinking" and isinstance(part.get("thinking"), str):
            thoughts.append(part["thinking"])
        elif text := part["text"] if part["type"] == "text" else as_text(part):
            # Two parts must not run together into one word.
            is_spaced = text[0].isspace() or (isinstance(content, str) and content[-1:].isspace())
            follows_media = isinstance(content, list) and content[-1]["type"] != "text"
            content = _joined(content, text, "" if is_spaced or follows_media else "\n")
    return with_thinking({**message, "content": content}, "\n\n".join(filter(None, thoughts)))


def _merged(first: Message, second: Message) -> Message:
    first, second = _plain(first), _plain(second)
    message = {**first, **second, "content": _joined(first["content"], second["content"], "\n\n")}
    return with_thinking(message, "\n\n".join(filter(None, map(thinking_of, (first, second)))))


def _joined(first: Any, second: Any, gap: str) -> Any:
    """Joins two contents, each a str or a list of parts."""
    if not first or not second:
        return first or second
    if isinstance(first, str) and isinstance(second, str):
        return first + gap + second
    before, after = ([text_part(each)] if isinstance(each, str) else each for each in (first, second))
    if before[-1]["type"] == after[0]["type"] == "text":
        return [*before[:-1], text_part(before[-1]["text"] + gap + after[0]["text"]), *after[1:]]
    return [*before, *after]
