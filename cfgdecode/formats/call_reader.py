"""Finds the tool calls in a turn, and gives their arguments as JSON. A string in those may hold any marker."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from cfgdecode import _core
from cfgdecode.formats.argument_styles import NAME
from cfgdecode.formats.turns import ID, INDEX, SLOT, CallFormat, without_ending

_STRING = r'"(?:[^"\\]|\\.)*"'
_SPACE = r"[ \t\n]*"
_SLOTS = {ID: r"[\w:.-]+?", INDEX: r"\d+"}
_decode = json.JSONDecoder().raw_decode


class Head(NamedTuple):
    """A call, as far as the start of its arguments."""

    text_before: str  # The text since the previous call.
    start: int
    name: str | None  # None if the format has the name after the arguments.
    end: int | None  # None if the head is unfinished or wrong.


class Call(NamedTuple):
    name: str
    arguments: str  # As JSON.
    # The offset in the turn of each character of the JSON, and then of the end of the arguments.
    offsets: list[int] | range
    end: int


class CallReader:
    """`schema_of` gives the matcher that `read_arguments` needs for a tool. Only a format with a style calls it."""

    def __init__(self, calls: CallFormat, names: Collection[str], schema_of: Callable[[str], _core.Matcher]) -> None:
        self.format, self._names, self._schema_of = calls, names, schema_of
        separator = calls.separator or ""
        between = re.escape(separator) if separator.strip() else _SPACE
        if calls.arguments_key is None:
            heads = [self._pattern(each) for each in calls.heads]
            self._tail = re.compile(self._pattern(calls.tail))
        else:
            up_to_arguments = _SPACE.join([r"\{", _STRING, ":", f"(?P<name>{_STRING})", ",", _STRING, ":", r"(?=\{)"])
            heads = [re.escape(calls.heads[0]) + _SPACE + up_to_arguments]
            self._tail = re.compile(f"{_SPACE}}}" + (f"{_SPACE}?{re.escape(calls.tail)}" if calls.tail else ""))
        opening = re.escape(calls.opening.lstrip())
        self._first = [re.compile(f"{_SPACE}?{opening}{head}") for head in heads]
        self._later = [re.compile(between + head) for head in heads]
        begin, end = calls.preamble or ("", "")
        self._preamble = re.compile(rf"(?s){_SPACE}{re.escape(begin.lstrip())}(.*?){re.escape(end)}") if end else None

    def next_head(self, text: str, position: int) -> Head | None:
        """The head of the next call, if there is one. `position` is 0, or the end of a call."""
        calls = self.format
        if position and (later := self._head(self._later, text, position)):
            return later
        if calls.trigger:
            position = self._after_closing(text, position)
            if (found := text.find(calls.trigger, position)) < 0:
                return None
            head = self._head(self._first, text, found) or Head("", found, None, None)
            return head._replace(text_before=text[position:found])
        if position:
            return None
        preamble = self.preamble_in(text)
        first = self._head(self._first, text, preamble.end() if preamble else 0)
        return first._replace(text_before=preamble[1]) if first and preamble else first

    def preamble_in(self, text: str) -> re.Match[str] | None:
        return self._preamble.match(text) if self._preamble else None

    def may_end_after(self, text: str, position: int) -> bool:
        """False only if no call can end at `position` or later. It is much quicker than reading the call."""
        end = SLOT.split(self.format.tail)[-1]
        return end in text[max(position - len(end), 0) :]

    def call(self, text: str, head: Head) -> Call:
        """Reads the call that begins with `head`. Raises a ValueError that says what is wrong."""
        if head.end is None or (head.name is not None and head.name not in self._names):
            raise ValueError("it is not the name of a tool and an object of arguments")
        offsets: list[int] | range
        if self.format.style is None:
            value, end = _decode(text, head.end)
            if not isinstance(value, dict):
                raise ValueError("its arguments are not an object")
            arguments, offsets = text[head.end : end], range(head.end, end + 1)
        else:
            from cfgdecode.formats.argument_reader import read_arguments

            arguments, offsets = read_arguments(text, head.end, self.format.style, self._schema_of(head.name or ""))
        if tail := self._tail.match(text, offsets[-1]):
            return Call(head.name or tail["name"], arguments, offsets, tail.end())
        if head.name is None or not self._is_cut_by_stop_token(text[offsets[-1] :]):
            raise ValueError(f"{SLOT.sub('...', self.format.tail) or '}'!r} is missing at character {offsets[-1]}")
        return Call(head.name, arguments, offsets, len(text))

    def text_after(self, text: str, position: int) -> str:
        """What follows the last call, or with `position` 0 the whole turn, without the format's markers."""
        calls = self.format
        if position:
            text = without_ending(text[self._after_closing(text, position) :], calls.ending)
        elif calls.text.header:
            text = text.lstrip().removeprefix(calls.text.header.lstrip())
        return without_ending(text, calls.text.ending)

    def _head(self, patterns: list[re.Pattern[str]], text: str, position: int) -> Head | None:
        found = next(filter(None, [each.match(text, position) for each in patterns]), None)
        if found is None:
            return None
        name = found.groupdict().get("name")
        return Head("", position, name if self.format.arguments_key is None else json.loads(name or ""), found.end())

    def _pattern(self, marker: str) -> str:
        """The regex for a marker with placeholders. Of names that begin alike, the longest is tried first."""
        names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        pattern = "".join([_SLOTS.get(piece) or re.escape(piece) for piece in SLOT.split(marker)])
        return "(?P=name)".join(pattern.split(NAME)).replace("(?P=name)", f"(?P<name>{names})", 1)

    def _after_closing(self, text: str, position: int) -> int:
        """The offset after the closing marker. A stop token leaves no text, so the turn may end inside that marker."""
        closing = self.format.closing
        is_closed = position and closing.startswith(text[position : position + len(closing)])
        return min(position + len(closing), len(text)) if is_closed else position

    def _is_cut_by_stop_token(self, rest: str) -> bool:
        tail = self.format.tail
        if self.format.arguments_key is None:
            return tail.startswith(rest)
        before, brace, rest = rest.partition("}")
        return (
            bool(brace)
            and not before.strip()
            and (tail.startswith(rest) or tail.startswith(rest[rest[:1].isspace() :]))
        )
