"""Guesses at what stands between two values of JSON: the layout so far, and the next key."""

from __future__ import annotations

from cfgdecode import _core
from cfgdecode.generation.drafts.layout import COMMA, QUOTE, WHITESPACE, Container, Layout, Place
from cfgdecode.generation.drafts.memory import Guess
from cfgdecode.matcher import Matcher

_KEY_END = b'":'


class JsonGuesser:
    """For one output. `text` is always what has been guessed so far beyond the matcher."""

    def __init__(self) -> None:
        self._offered: dict[bytes, dict[bytes, int]] = {}  # By parent key: each key's place in the grammar's order.
        self._successors: dict[tuple[bytes, bytes], bytes] = {}  # By parent key and key: what came next last time.

    def note(self, before: Layout, after: Layout) -> None:
        """For each stretch of the real output."""
        if before.open and len(before.open) == len(after.open) and before.open[-1].key != after.open[-1].key:
            self._successors[before.open[-1].parent_key, before.open[-1].key] = after.open[-1].key

    def guess(self, matcher: Matcher, text: bytes, layout: Layout, options: bytes | None) -> Guess | None:
        if layout.place is Place.IN_KEY:
            key = self._next_key(matcher, text, layout.open[-1], layout.text)
            return Guess(key[len(layout.text) :] + _KEY_END, "key", 0.85) if key else None
        if options is None or layout.place in (Place.OUTSIDE, Place.IN_STRING, Place.AFTER_KEY):
            return None
        inner = layout.open[-1]
        if layout.place is Place.AFTER_COLON:
            return _gap(layout, layout.style.after_colon, "after a colon", 0.95) or _value_start(inner, options)
        if layout.place is Place.BEFORE_MEMBER:
            is_known = inner.members or len(layout.open) > 1 or layout.text
            return _gap(
                layout, layout.gap_before_member(), ("before a member", bool(is_known)), 0.9 if is_known else 0.6
            ) or (Guess(b'"', "a member", 0.95) if inner.is_object else _value_start(inner, options))
        guess = self._after_value(matcher, text, layout, options)
        if guess and layout.place is Place.IN_SCALAR and any(byte in options for byte in b"0123456789"):
            digits = min(len(layout.text), 4)
            return guess._replace(kind=("end of a number", digits, guess.kind), prior=0.5 * guess.prior)
        return guess

    def _after_value(self, matcher: Matcher, text: bytes, layout: Layout, options: bytes) -> Guess | None:
        inner, gap = layout.open[-1], layout.text if layout.place is Place.AFTER_VALUE else b""
        closing = layout.closing()
        close = closing[len(gap) :] if closing.startswith(gap) else bytes([inner.closer])
        if COMMA not in options:
            return Guess(close, "only closing", 0.97) if inner.closer in options else None
        if inner.closer not in options:
            return Guess(b",", "only a comma", 1)
        if not inner.is_object:
            return Guess(b",", "a second item", 0.65) if inner.members == 1 else Guess(close, "the last item", 0.6)
        if self._next_key(matcher, text + b',"', inner, b""):
            return Guess(b",", "another key", 0.85)
        return Guess(close, "the last key", 0.7)

    def _next_key(self, matcher: Matcher, text: bytes, inner: Container, begun: bytes) -> bytes | None:
        """The one that followed the last key before, or else the next in the grammar's order."""
        keys = [begun + way[:-2] for way in _core.literal_ways(matcher, text) if way.endswith(_KEY_END)]
        places = self._offered.setdefault(inner.parent_key, {})
        for key in keys:
            places.setdefault(key, len(places))
        if (successor := self._successors.get((inner.parent_key, inner.key))) in keys:
            return successor
        later = [key for key in keys if places[key] > places.get(inner.key, -1)]
        return next(iter(later or (keys if begun else ())), None)


def _gap(layout: Layout, wanted: bytes, kind: object, prior: float) -> Guess | None:
    is_ahead = len(layout.text) < len(wanted) and wanted.startswith(layout.text)
    return Guess(wanted[len(layout.text) :], kind, prior) if is_ahead else None


def _value_start(inner: Container, options: bytes) -> Guess | None:
    """Values are seldom null or empty, and the items of an array are alike."""
    starts = options.translate(None, WHITESPACE + b"]")
    if len(starts) > 1:
        starts = starts.replace(b"n", b"")
    if len(starts) == 1:
        return Guess(starts, "the one kind of value", 0.9)
    if starts == b"ft":
        return Guess(b"t", "true", 0.6)
    if not inner.is_object and inner.first_byte in starts and inner.first_byte in b'"[{':
        return Guess(bytes([inner.first_byte]), "an item like the last", 0.8)
    return Guess(b'"', "a string", 0.5) if QUOTE in starts else None
