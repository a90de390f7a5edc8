"""The outline of a chat, and a probe: a chat of that outline with a numbered mark in place of each text.

The rendering of a probe shows what a template does with any chat of its outline. The caller's own text could not show
that, since a template may escape it, and since "Yes" or "1" may stand in the prompt by chance.
"""

from __future__ import annotations

import re
from itertools import chain
from typing import Any, NamedTuple

from cfgdecode.chat.messages import MEDIA, Chat, Message, has_parts, thinking_of, with_thinking
from cfgdecode.chat.rewrites import SHORT_ID

_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": []}
PROBE_TOOL = {"type": "function", "function": {"name": "probe", "description": "A tool.", "parameters": _PARAMETERS}}
THOUGHT = "zqthought"

_MARK = re.compile(r"zq(\d+)x", re.IGNORECASE)
_UNREAD = "zqunread"  # An extra value in each text part. It shows only if the template prints the raw list of parts.
# Finds a list of parts printed raw, a dict printed as Python's repr, and JSON that is encoded twice.
_GARBLED = re.compile(rf"{_UNREAD}|'zq(key|data)': '" + r'|\\"zqkey\\"')


class CallOutline(NamedTuple):
    has_object: bool = True  # Whether its arguments are a JSON object.
    has_short_id: bool = True


class MessageOutline(NamedTuple):
    role: str
    content: str | tuple[str, ...] = "text"  # "text", "empty", "dict" or "list", or else the types of its parts.
    has_thinking: bool = False
    calls: tuple[CallOutline, ...] = ()
    answers: int | None = None  # For a tool's result: the index of its call in the latest turn that has calls.


Outline = tuple[MessageOutline, ...]


class Faults(NamedTuple):
    """What is wrong with the rendering of a probe. It sorts so that the better rendering is less."""

    raises: bool = False
    missing: int = 0  # How many texts are left out.
    is_garbled: bool = False


def outline_of(chat: Chat) -> Outline:
    """The outline of a chat. Of equal rounds, from one assistant's message to the next, it keeps the first and last.

    So a long chat costs no more to probe than a short one, and an agent's later turns all have the same outline.
    """
    rounds: list[list[MessageOutline]] = [[]]
    places: dict[str, int] = {}
    for message in chat:
        if message["role"] == "assistant":
            rounds.append([])
        if calls := message.get("tool_calls", ()):
            places = {call["id"]: index for index, call in enumerate(calls)}
        call_outlines = tuple(
            CallOutline(isinstance(call["function"]["arguments"], dict), bool(SHORT_ID.fullmatch(call["id"])))
            for call in calls
        )
        answers = places.get(message.get("tool_call_id", "")) if message["role"] == "tool" else None
        kind, has_thinking = _kind_of_content(message), bool(thinking_of(message))
        rounds[-1].append(MessageOutline(message["role"], kind, has_thinking, call_outlines, answers))
    numbered = list(enumerate(map(tuple, rounds)))
    lasts, firsts = ({each: index for index, each in order} for order in (numbered, numbered[::-1]))
    return tuple(chain.from_iterable(numbered[index][1] for index in sorted({*firsts.values(), *lasts.values()})))


def _kind_of_content(message: Message) -> str | tuple[str, ...]:
    content = message["content"]
    if isinstance(content, str):
        return "text" if content else "empty"
    return tuple(part["type"] for part in content) if has_parts(message) else type(content).__name__


class Probe:
    def __init__(self, outline: Outline) -> None:
        self._roles: list[str] = []  # The role of each mark, by its number.
        # Pairs of marks that must keep their order: the text beside calls comes before their results.
        self._before: list[tuple[int, int]] = []
        chat: list[Message] = []
        ids, beside_calls = list[str](), range(0)
        for index, each in enumerate(outline):
            first = len(self._roles)
            message = {"role": each.role, "content": self._content(each)}
            own = range(first, len(self._roles))
            if each.calls:
                ids = [f"{index:05}{at:04}" + "_long" * (not x.has_short_id) for at, x in enumerate(each.calls)]
                message["tool_calls"], beside_calls = list(map(self._call, each.calls, ids)), own
            elif each.answers is not None and each.answers < len(ids):
                message |= {"tool_call_id": ids[each.answers], "name": "probe"}
                self._before += [(text, result) for text in beside_calls[:1] for result in own[:1]]
            if each.has_thinking:  # A template may drop old thinking, so only that of the last message has a mark.
                is_last = index == len(outline) - 1
                message = dict(with_thinking(message, THOUGHT + (self._mark(each.role) if is_last else "")))
            chat.append(message)
        self.chat: Chat = chat

    def faults(self, rendering: Any) -> Faults:
        if not isinstance(rendering, str):
            return Faults(raises=True)
        places = _places_of_marks(rendering)
        is_out_of_order = any(places.get(text, 0) > places.get(result, len(rendering)) for text, result in self._before)
        return Faults(False, len(self.roles_left_out(rendering)), is_out_of_order or bool(_GARBLED.search(rendering)))

    def roles_left_out(self, rendering: str) -> list[str]:
        places = _places_of_marks(rendering)
        return [role for number, role in enumerate(self._roles) if number not in places]

    def _mark(self, role: str) -> str:
        self._roles.append(role)
        return f"zq{len(self._roles) - 1}x"

    def _content(self, message: MessageOutline) -> Any:
        if isinstance(message.content, tuple):
            return [self._part(kind, message.role) for kind in message.content]
        if message.content == "empty":
            return ""
        mark = self._mark(message.role)
        return {"text": mark, "dict": {"zqdata": mark}, "list": [{"zqdata": mark}]}[message.content]

    def _part(self, kind: str, role: str) -> dict[str, Any]:
        if kind in MEDIA:  # Nothing is loaded when a chat is only rendered.
            return {"type": kind, kind: {"url": "", "data": "", "format": ""} if "_" in kind else ""}
        if kind == "thinking":  # It has no mark, since a template may drop old thinking.
            return {"type": kind, kind: THOUGHT}
        return {"type": kind, kind: self._mark(role), "unread": _UNREAD}

    def _call(self, call: CallOutline, call_id: str) -> dict[str, Any]:
        mark = self._mark("assistant")
        function = {"name": "probe", "arguments": {"zqkey": mark} if call.has_object else mark}
        return {"id": call_id, "type": "function", "function": function}


def _places_of_marks(rendering: str) -> dict[int, int]:
    return {int(found[1]): found.start() for found in _MARK.finditer(rendering)}
