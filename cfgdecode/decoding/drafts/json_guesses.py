"""Guesses at what stands between two values of JSON: the layout so far, and the next key."""

from __future__ import annotations

from cfgdecode import _core
from cfgdecode.decoding.drafts.history import History
from cfgdecode.decoding.drafts.layout import COMMA, QUOTE, WHITESPACE, Container, Layout, Place
from cfgdecode.decoding.drafts.memory import Guess
from cfgdecode.matcher import Matcher

_KEY_END = b'":'


class JsonGuesser:
    """Guesses for one output. In each method, `text` is what has been guessed so far beyond the matcher's position."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._offered: dict[bytes, dict[bytes, int]] = {}  # By parent key: each key's place in the grammar's order.

    def guess(
        self, matcher: Matcher, text: bytes, layout: Layout, options: bytes | None, *, has_gap: bool
    ) -> Guess | None:
        """A guess at the text between values, or None. `has_gap` is passed to `Layout.gap_before_member`."""
        place, usual = layout.place, self.as_before(layout, options)
        if place is Place.IN_KEY:
            key = None if usual else self._next_key(matcher, text, layout.open[-1], layout.text)
            return Guess(key[len(layout.text) :] + _KEY_END, "key", 0.85) if key else usual
        if options is None or place in (Place.OUTSIDE, Place.IN_STRING, Place.AFTER_KEY):
            return None
        inner = layout.open[-1]
        if place is Place.AFTER_COLON:
            gap = _gap(layout, layout.style.after_colon, "after a colon", 0.95)
            return gap or (None if usual else _value_start(inner, options))
        if place is Place.BEFORE_MEMBER:
            is_known = bool(inner.members or len(layout.open) > 1 or layout.text or has_gap or usual)
            wanted = layout.gap_before_member(has_gap=has_gap)
            gap = _gap(layout, wanted, ("before a member", is_known), 0.9 if is_known else 0.6)
            return gap or (Guess(b'"', "a member", 0.95) if inner.is_object else usual or _value_start(inner, options))
        guess = self._after_value(matcher, text, layout, options)
        if usual and usual.text[0] in (COMMA, inner.closer) and COMMA in options and inner.closer in options:
            guess = usual._replace(text=b"," if usual.text[0] == COMMA else layout.rest_of_closing())
        if guess and place is Place.IN_SCALAR and any(byte in options for byte in b"0123456789"):
            ends, total = self._history.ends_of_numbers(layout)
            kind = "end of a number", (ends, total) if total else min(len(layout.text), 4), guess.kind
            return guess._replace(kind=kind, prior=guess.prior * (ends + 0.4) / (total + 1))
        return guess

    def as_before(self, layout: Layout, options: bytes | None) -> Guess | None:
        """What came at the same place before. The more of a value has been the same, the likelier is the rest."""
        if (found := self._history.predict(layout, options)) is None:
            return None
        begun = min(len(layout.text), 2) if layout.is_in_text else 0
        novelty = (2.0 if options is None else 0.2) / 8**begun  # The weight of all the bytes that have never come here.
        prior = (found.times - 0.25 * (not begun)) / (found.total + novelty)
        share = round(4 * found.times / found.total)
        return Guess(bytes([found.byte]), (layout.place, begun, options is None, share, min(found.total, 3)), prior)

    def _after_value(self, matcher: Matcher, text: bytes, layout: Layout, options: bytes) -> Guess | None:
        inner, close = layout.open[-1], layout.rest_of_closing()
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
        """The key that follows the last one in the grammar's order."""
        keys = [begun + way[:-2] for way in _core.literal_ways(matcher, text) if way.endswith(_KEY_END)]
        places = self._offered.setdefault(inner.parent_key, {})
        for key in keys:
            places.setdefault(key, len(places))
        later = [key for key in keys if places[key] > places.get(inner.key, -1)]
        return next(iter(later or (keys if begun else ())), None)


def _gap(layout: Layout, wanted: bytes, kind: object, prior: float) -> Guess | None:
    is_ahead = len(layout.text) < len(wanted) and wanted.startswith(layout.text)
    return Guess(wanted[len(layout.text) :], kind, prior) if is_ahead else None


def _value_start(inner: Container, options: bytes) -> Guess | None:
    """A guess at a value's first byte. Values are seldom null or empty, and the items of an array are alike."""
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
