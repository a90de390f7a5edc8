"""Translates a tool's arguments from an `ArgumentStyle` into JSON.

A string without quotes does not show its type: `<parameter=zip>1010</parameter>` may be a number or a string. So each
argument is read in every way that its text allows, and the tool's schema chooses.
"""

from __future__ import annotations

import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from json.encoder import encode_basestring
from typing import NamedTuple

from cfgdecode import _core
from cfgdecode.formats import python_strings
from cfgdecode.formats.argument_styles import (
    NESTED_CLOSERS,
    NOT_IN_BARE_KEYS,
    PYTHON_WORDS,
    SPACES,
    ArgumentStyle,
    Enclosure,
    Nesting,
)
from cfgdecode.frontends.json_schema.sets.shapes import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT

Pieces = list[tuple[str, int]]  # JSON, each piece with the offset in the model's text that it comes from.

_MOST_DEAD_ENDS = 1000  # Text that was not written under the grammar could take exponential time without this bound.
_SCALAR = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|True|False|None")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")
_SPACE = re.compile(f"[{SPACES}]*")
_BARE_KEY = re.compile(f"[^{re.escape(NOT_IN_BARE_KEYS)}]+")
_JSON_WORDS = {python: word for word, python in PYTHON_WORDS.items()}
_KINDS = {"{": OBJECT, "[": ARRAY, "t": BOOLEAN, "f": BOOLEAN, "n": NULL}


class Translation(NamedTuple):
    json: str
    # The offset in the model's text of each character of the JSON, and then of the end of the arguments.
    offsets: list[int]


def read_arguments(text: str, start: int, style: ArgumentStyle, schema: _core.Matcher) -> Translation:
    """The arguments from `start` on. `schema` matches them as bytes of JSON, with their keys in any order.

    In a union of objects, a later argument may show that an earlier one was read wrongly, so this is a search.
    """
    reader = _Reader(text, style)
    waiting: list[tuple[dict[str, Pieces], int]] = [({}, start)]
    dead_ends = 0
    while waiting and dead_ends < _MOST_DEAD_ENDS:
        members, end = waiting.pop()
        name, readings = reader.argument(end, is_first=not members)
        pieces = [("{", start), *_listed(members.values())] + [("}", end)] * (not readings)
        data = list(_joined(pieces).encode(errors="surrogatepass"))
        if schema.count_acceptable(data) < len(data):
            dead_ends += 1
        elif readings:
            _check_new(name, members)
            key = encode_basestring(name) + ":", end
            waiting += [(members | {name: [key, *value, (",", last)]}, last) for value, last in reversed(readings)]
        else:
            end += len(style.empty) * (not members and text.startswith(style.empty, end))
            return Translation(_joined(pieces), [*[offset for piece, offset in pieces for _ in piece], end])
    raise ValueError("its arguments are cut off, or do not follow the tool's schema")


def _check_new(name: str | int, members: Container[str | int]) -> None:
    """Raises for a repeated key, which would lose a value. The grammar cannot keep an undeclared key from repeating."""
    if name in members:
        raise ValueError(f"the key {name!r:.80} comes twice")


def _listed(members: Iterable[Pieces]) -> Pieces:
    """Joins members that each end with a comma, and drops the last comma."""
    return [piece for member in members for piece in member][:-1]


def _joined(pieces: Pieces) -> str:
    return "".join([piece for piece, _ in pieces])


def _loses_digits(value: Pieces) -> bool:
    """Whether the value is a number that a float would round. A `Decimal` keeps such digits only from a string."""
    text = value[0][0]
    return bool(_FRACTION.fullmatch(text)) and Decimal(repr(float(text))) != Decimal(text)


def _string(characters: Iterable[tuple[str, int]], start: int, end: int) -> Pieces:
    return [('"', start), *[(encode_basestring(each)[1:-1], offset) for each, offset in characters], ('"', end)]


class _Reader:
    """A parser whose methods take an offset, and return what stands there and its end. They raise ValueError."""

    def __init__(self, text: str, style: ArgumentStyle) -> None:
        self._text, self._style = text, style

    def argument(self, position: int, *, is_first: bool) -> tuple[str, list[tuple[Pieces, int]]]:
        """The next argument's name, and the possible values, the likeliest first.

        There are none if no argument follows.
        """
        style = self._style
        before = re.escape(style.separator * (not is_first) + style.before_name)
        if not (found := re.compile(f"{before}([^{re.escape(style.not_in_names)}]+)").match(self._text, position)):
            return "", []
        name, end = found[1], found.end()
        readings = [*self._literal_readings(name, end), *self._string_readings(name, end)]
        return name, sorted(readings, key=lambda reading: _loses_digits(reading[0]))

    def _literal_readings(self, name: str, position: int) -> Iterator[tuple[Pieces, int]]:
        for enclosure in {
            each: None for _, each in self._style.others if self._text.startswith(each.opening, position)
        }:
            with suppress(ValueError):
                pieces, end = self._literal(position + len(enclosure.opening))
                if (_KINDS.get(pieces[0][0][0], NUMBER), enclosure) in self._style.others:
                    yield pieces, self._closed(enclosure, name, end)

    def _string_readings(self, name: str, position: int) -> Iterator[tuple[Pieces, int]]:
        text, style = self._text, self._style
        enclosure = next((each for each in reversed(style.strings) if text.startswith(each.opening, position)), None)
        if enclosure is None:
            return
        start = position + len(enclosure.opening)
        padding, marker, _ = enclosure.padding_and_end(name)
        with suppress(ValueError):
            if style.quotes:
                pieces, end = self._quoted(start, style.quotes, style.loose_quotes, style.closers)
                yield pieces, self._closed(enclosure, name, end)
                return
            end = text.index(marker, start)
            # A line break at the end is padding, unless the schema needs it in the string.
            for last in dict.fromkeys([start + len(text[start:end].removesuffix(padding)), end]):
                yield self._raw(start, last), self._closed(enclosure, name, end)

    def _closed(self, enclosure: Enclosure, name: str, position: int) -> int:
        padding, end, rest = enclosure.padding_and_end(name)
        return self._after(end + rest, position + len(padding) * self._text.startswith(padding, position))

    def _after(self, expected: str, position: int) -> int:
        if not self._text.startswith(expected, position):
            raise ValueError(f"{expected!r} is missing at character {position}")
        return position + len(expected)

    def _raw(self, start: int, end: int) -> Pieces:
        return _string(zip(self._text[start:end], range(start, end), strict=True), start, end)

    def _quoted(self, start: int, quotes: str, loose_quotes: str, closers: str) -> tuple[Pieces, int]:
        for quote in quotes:
            if found := python_strings.pattern(quote, closers if quote in loose_quotes else "").match(
                self._text, start
            ):
                last = found.end() - 1
                return _string(python_strings.characters(self._text, start + 1, last), start, last), found.end()
        raise ValueError(f"no whole string begins at character {start}")

    def _literal(self, start: int) -> tuple[Pieces, int]:
        """Reads any value except a string."""
        if self._text.startswith(("[", "{"), start):
            return self._container(start)
        found = _SCALAR.match(self._text, start)
        if not found or (found[0] in _JSON_WORDS and not self._style.has_python_words):
            raise ValueError(f"no value begins at character {start}")
        return [(_JSON_WORDS.get(found[0], found[0]), start)], found.end()

    def _container(self, start: int) -> tuple[Pieces, int]:
        text, members = self._text, dict[str | int, Pieces]()
        closing, position = "]" if text[start] == "[" else "}", self._skip(start + 1)
        while not text.startswith(closing, position):
            if members:
                position = self._skip(self._after(",", position))
            key, position = self._key(position) if closing == "}" else ([], position)
            value, end = self._nested(position)
            name = json.loads(_joined(key[:-1])) if key else len(members)
            _check_new(name, members)
            members[name] = [*key, *value, (",", end)]
            position = self._skip(end)
        return [(text[start], start), *_listed(members.values()), (closing, position)], position + 1

    def _key(self, start: int) -> tuple[Pieces, int]:
        """Reads a key and its colon."""
        if self._style.nesting is Nesting.BARE_KEYS and (bare := _BARE_KEY.match(self._text, start)):
            key, end = self._raw(*bare.span()), bare.end()
        else:
            key, end = self._quoted(start, self._nested_quotes(), "", "")
        return [*key, (":", end)], self._skip(self._after(":", end))

    def _nested(self, start: int) -> tuple[Pieces, int]:
        text, quote = self._text, self._style.nested_quote
        if quote and text.startswith(quote, start):
            end = text.index(quote, start + len(quote))
            return self._raw(start + len(quote), end), end + len(quote)
        if text.startswith(("'", '"'), start):
            return self._quoted(start, self._nested_quotes(), "'", NESTED_CLOSERS)
        return self._literal(start)

    def _nested_quotes(self) -> str:
        return "'\"" if self._style.nesting is Nesting.PYTHON else '"'

    def _skip(self, position: int) -> int:
        found = _SPACE.match(self._text, position)
        assert found
        return found.end()
