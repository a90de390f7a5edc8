"""Which bytes have come next at each place of JSON, in a grammar's earlier outputs and in a prompt's examples.

A place is identified by its key and by the text of the value so far. So this learns the usual first key, the usual
member of an enum, how many digits a number has, and that a name is never the same twice.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from cfgdecode.decoding.drafts.layout import WHITESPACE, Layout, Place

MAX_PLACES = 4096
_BYTES_KEPT = 8  # The history kept for each place.
_DIGITS = b"0123456789"


class Prediction(NamedTuple):
    byte: int
    times: int
    total: int  # How often any byte that the grammar now allows came at this place.


class History:
    def __init__(self) -> None:
        self._next: dict[Hashable, bytes] = {}  # The bytes that came next at each place, the latest first.

    def learn(self, layout: Layout, data: bytes) -> Layout:
        """Records the bytes of `data`, and returns the layout after them."""
        layout = layout.copy()
        for byte in data:
            if layout.place is Place.IN_SCALAR:
                self._add(_number_so_far(layout), b"0" if byte in _DIGITS else b",")
            if (place := _place(layout)) and (byte not in WHITESPACE or layout.is_in_text):
                self._add(place, bytes([byte]))
            layout.read(byte)
        return layout

    def predict(self, layout: Layout, options: bytes | None) -> Prediction | None:
        """The commonest next byte, other than whitespace between values."""
        seen = self._next.get(_place(layout), b"")
        seen = seen if options is None else bytes([byte for byte in seen if byte in options])
        return Prediction(best := max(seen, key=seen.count), seen.count(best), len(seen)) if seen else None

    def ends_of_numbers(self, layout: Layout) -> tuple[int, int]:
        """How many earlier numbers at this place ended after this many digits, and how many reached this length."""
        seen = self._next.get(_number_so_far(layout), b"")
        return seen.count(b","), len(seen)

    def _add(self, place: Hashable, byte: bytes) -> None:
        if len(self._next) >= MAX_PLACES:
            self._next = {}
        self._next[place] = (byte + self._next.get(place, b""))[:_BYTES_KEPT]


def _place(layout: Layout) -> Hashable:
    if layout.place in (Place.OUTSIDE, Place.AFTER_KEY) or layout.is_past_text:
        return None
    inner = layout.open[-1]
    # The count of items is in the key, to learn how long such an array is.
    if layout.place in (Place.AFTER_VALUE, Place.IN_SCALAR) and not inner.is_object:
        return layout.place, inner.parent_key, inner.members, layout.text.strip()
    return layout.place, inner.parent_key, inner.key, layout.text if layout.is_in_text else layout.text.strip()


def _number_so_far(layout: Layout) -> Hashable:
    return layout.open[-1].parent_key, layout.open[-1].key, len(layout.text)
