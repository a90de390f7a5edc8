"""Where each value stands in valid JSON, which may be unfinished and may lie inside a longer text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

Key = str | int

_TOKEN = re.compile(r'\s*("[^"\\]*(?:\\.[^"\\]*)*"|[-+.\w]+|[][{}:,])')
_OPEN_TOKEN = re.compile(r'\s*["\w-]')
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_CHARACTER = re.compile(r'\\u[dD][89abAB]\w\w\\u\w{4}|\\u(?![dD][89abAB])\w{4}|\\[^u]|[^"\\]')


class Value:
    """The span of one JSON value.

    `key` is its key or its index in `parent`. `end` is None while it is being written.
    """

    __slots__ = ("end", "key", "key_end", "members", "parent", "start")

    def __init__(self, parent: Value | None, key: Key, start: int) -> None:
        self.parent, self.key, self.start = parent, key, start
        self.end: int | None = None
        self.key_end = start
        self.members: dict[Key, Value] = {}

    def find(self, path: Iterable[Any]) -> Value:
        """The value at `path`.

        Steps that name no member, such as Pydantic's labels for a union's branches, are skipped.
        """
        value = self
        for step in path:
            value = value.members.get(step, value)
        return value


class JsonScanner:
    """Reads one value from `start` on, as its text grows."""

    def __init__(self, start: int = 0) -> None:
        self.root: Value | None = None
        self.open: Value | None = None  # The innermost value that has begun and not ended.
        self._position, self._key, self._is_in_scalar = start, list[str](), False
        self._key_end = 0

    def read(self, text: str, *, is_whole: bool = False) -> Iterator[Value]:
        """Yields each value that has ended since the last call, inner ones first."""
        while self.root is None or self.open is not None:
            found = _TOKEN.match(text, self._position)
            # A number or a word may go on, so it has ended only when something else follows.
            if not found or (found.end() == len(text) and found[1][-1] not in '"[]{}:,' and not is_whole):
                if (begun := _OPEN_TOKEN.match(text, self._position)) and not self._awaits_key(text):
                    self._begin(begun.end() - 1, is_scalar=True)
                return
            token, self._position = found[1], found.end()
            if token in ",:":
                continue
            if token not in "]}" and self._awaits_key(text):
                self._key, self._key_end = [json.loads(token)], found.end()
                continue
            if token not in "]}":
                self._begin(found.start(1), is_scalar=token not in "[{")
            if token not in "[{" and (value := self.open) is not None:
                value.end, self.open, self._is_in_scalar = found.end(), value.parent, False
                yield value

    def _awaits_key(self, text: str) -> bool:
        return self.open is not None and text[self.open.start] == "{" and not self._key

    def _begin(self, start: int, *, is_scalar: bool) -> None:
        if self._is_in_scalar:  # An earlier call has seen its start.
            return
        parent = self.open
        key: Key = self._key.pop() if self._key else len(parent.members) if parent else 0
        self.open, self._is_in_scalar = Value(parent, key, start), is_scalar
        if parent is None:
            self.root = self.open
        else:
            parent.members[key], self.open.key_end = self.open, self._key_end


def whole_value(text: str, start: int = 0) -> Value:
    return list(JsonScanner(start).read(text, is_whole=True))[-1]


def outside_strings(text: str, start: int, end: int) -> tuple[tuple[int, int], ...]:
    """The spans of JSON in which whitespace means nothing."""
    bounds = [start, *[each for found in _STRING.finditer(text, start, end) for each in found.span()], end]
    return tuple([span for span in zip(bounds[::2], bounds[1::2], strict=True) if span[0] < span[1]])


def unescaped(text: str, start: int) -> tuple[str, list[int]]:
    """The string whose contents begin at `start`, as far as it goes, and the offsets of its characters and its end."""
    offsets = [start]
    while found := _CHARACTER.match(text, offsets[-1]):
        offsets.append(found.end())
    return json.loads(f'"{text[start : offsets[-1]]}"', strict=False), offsets
