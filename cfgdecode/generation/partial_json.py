"""The value of a JSON text that is still being written."""

from __future__ import annotations

import json
import re
from typing import Any

_NOTHING: Any = object()
_LITERALS = {"t": True, "f": False, "n": None}
# Stops at the closing quote, or before an escape or a surrogate pair that is not whole yet.
_STRING_RUN = re.compile(r'(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB])....|\\u....\\u....)*', re.DOTALL)
_NUMBER_RUN = re.compile(r"[-+.eE0-9]*")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# The first letter tells a literal, so the rest of it is skipped like the punctuation.
_NEXT_MARK = re.compile(r'["\[\]{}tfn0-9-]')


class PartialJson:
    """Reads a prefix of valid JSON, piece by piece, and each character once."""

    def __init__(self) -> None:
        self._unread = ""
        self._string: str | None = None  # What has been read of the string that is open.
        self._root: list[Any] = []
        self._open: list[Any] = [self._root]
        self._keys: list[Any] = [_NOTHING]  # For each open object, the key that awaits its value.

    def feed(self, text: str) -> None:
        text, place = self._unread + text, 0
        while True:
            if self._string is not None:
                end = _end_of(_STRING_RUN, text, place)
                self._string += json.loads(f'"{text[place:end]}"', strict=False)
                place = end
                if not text.startswith('"', end):
                    break
                self._add(self._string)
                self._string, place = None, end + 1
            found = _NEXT_MARK.search(text, place)
            if found is None:
                place = len(text)
                break
            mark, place = found[0], found.end()
            if mark == '"':
                self._string = ""
            elif mark in "[{":
                self._open.append([] if mark == "[" else {})
                self._keys.append(_NOTHING)
            elif mark in "]}":
                self._keys.pop()
                self._add(self._open.pop())
            elif mark in _LITERALS:
                self._add(_LITERALS[mark])
            else:
                place = _end_of(_NUMBER_RUN, text, place)
                if place == len(text):
                    place = found.start()
                    break
                self._add(_number(text[found.start() : place]))
        self._unread = text[place:]

    def _add(self, value: Any) -> None:
        container = self._open[-1]
        if isinstance(container, list):
            container.append(value)
        elif self._keys[-1] is _NOTHING:
            self._keys[-1] = value
        else:
            container[self._keys[-1]] = value
            self._keys[-1] = _NOTHING

    def value(self) -> Any:
        """A snapshot, or None before any value. Only the containers that are still open are copied."""
        inner = _number(self._unread) if self._string is None else self._string
        for container, key in zip(reversed(self._open), reversed(self._keys), strict=True):
            container = container.copy()
            if inner is not _NOTHING:
                if isinstance(container, list):
                    container.append(inner)
                elif key is not _NOTHING:
                    container[key] = inner
            inner = container
        return inner[0] if inner else None


def _end_of(run: re.Pattern[str], text: str, start: int) -> int:
    found = run.match(text, start)
    return found.end() if found else start


def _number(text: str) -> Any:
    found = _NUMBER.match(text)
    if found is None:
        return _NOTHING
    return float(found[0]) if found.lastindex else int(found[0])
