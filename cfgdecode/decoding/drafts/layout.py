"""Tracks the nesting and whitespace of JSON inside any text, to predict what the model will put between values."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple

WHITESPACE = b" \t\n\r"
QUOTE, BACKSLASH, COMMA, COLON = b'"\\,:'
_STRING_BYTES_KEPT = 32
_CLOSERS = {ord("{"): ord("}"), ord("["): ord("]")}


class Place(Enum):
    OUTSIDE = auto()
    BEFORE_MEMBER = auto()  # After an opening bracket or a comma.
    IN_KEY = auto()
    AFTER_KEY = auto()
    AFTER_COLON = auto()
    IN_STRING = auto()
    IN_SCALAR = auto()  # A number or a word.
    AFTER_VALUE = auto()


class Container(NamedTuple):
    closer: int
    parent_key: bytes  # The current key of the nearest object around this container.
    key: bytes = b""  # The latest key, in an object.
    members: int = 0  # How many members have begun.
    line_start: bytes | None = None  # The gap before each member, if they stand on lines of their own.
    first_gap: bytes = b""  # The whitespace after the opening bracket.
    first_byte: int = 0  # The first byte of the latest value.

    @property
    def is_object(self) -> bool:
        return self.closer == ord("}")


class Style(NamedTuple):
    """The habits of whitespace, each as it was last seen."""

    after_colon: bytes = b" "
    after_comma: bytes = b" "  # For members that share a line.
    indent: bytes = b"  "
    breaks_objects: bool = False  # Whether members get lines of their own.
    breaks_arrays: bool | None = None  # None until an array was seen.


class Layout:
    def __init__(self, style: Style) -> None:
        self.style, self.place = style, Place.OUTSIDE
        self.open: tuple[Container, ...] = ()
        self.text = b""  # The whitespace, key or value that is being read.
        self._is_escaped = False

    def after(self, data: bytes) -> Layout:
        """The layout after `data`. This one is left unchanged."""
        other = self.copy() if data else self
        for byte in data:
            other.read(byte)
        return other

    def copy(self) -> Layout:
        other = Layout(self.style)
        other.place, other.open, other.text, other._is_escaped = self.place, self.open, self.text, self._is_escaped
        return other

    @property
    def is_in_text(self) -> bool:
        return self.place is Place.IN_STRING or self.place is Place.IN_KEY

    @property
    def is_past_text(self) -> bool:
        """Whether the layout is inside a string so long that `text` holds only its start."""
        return self.place is Place.IN_STRING and len(self.text) >= _STRING_BYTES_KEPT

    def gap_before_member(self, *, has_gap: bool) -> bytes:
        """The whitespace to expect before the next member. `has_gap` says that some is known to follow the bracket."""
        inner, style = self.open[-1], self.style
        if inner.members:
            return inner.line_start or style.after_comma
        breaks = style.breaks_objects if inner.is_object or style.breaks_arrays is None else style.breaks_arrays
        breaks = breaks or has_gap or b"\n" in self.text
        return self._outer_line_start() + style.indent if breaks else b""

    def rest_of_closing(self) -> bytes:
        """What closes the inner container from here. The gap before its bracket mirrors that after the opening one."""
        inner, begun = self.open[-1], self.text if self.place is Place.AFTER_VALUE else b""
        gap = self._outer_line_start() if b"\n" in inner.first_gap else inner.first_gap
        return (gap[len(begun) :] if gap.startswith(begun) else b"") + bytes([inner.closer])

    def _outer_line_start(self) -> bytes:
        return next((each.line_start for each in reversed(self.open[:-1]) if each.line_start), b"\n")

    def read(self, byte: int) -> None:
        place = self.place
        if place is Place.IN_STRING or place is Place.IN_KEY:
            self._read_in_string(byte)
        elif place is Place.OUTSIDE:
            if byte in _CLOSERS:
                self._begin_value(byte)
        elif byte in WHITESPACE:
            if place is Place.IN_SCALAR:
                self._enter(Place.AFTER_VALUE)
            self.text += bytes([byte])
        elif byte == self.open[-1].closer:
            self.open = self.open[:-1]
            self._enter(Place.AFTER_VALUE if self.open else Place.OUTSIDE)
        elif byte in (COMMA, COLON):
            self._enter(Place.BEFORE_MEMBER if byte == COMMA else Place.AFTER_COLON)
        elif place is Place.BEFORE_MEMBER:
            self._begin_member(byte)
        elif place is Place.AFTER_COLON:
            self.style = self.style._replace(after_colon=self.text)
            self._begin_value(byte)
        elif place is Place.IN_SCALAR:
            self.text += bytes([byte])
        else:
            self._give_up()

    def _read_in_string(self, byte: int) -> None:
        if byte == QUOTE and not self._is_escaped:
            if self.place is Place.IN_KEY:
                self._change_inner(key=self.text)
            self._enter(Place.AFTER_KEY if self.place is Place.IN_KEY else Place.AFTER_VALUE)
        elif byte == ord("\n"):
            self._give_up()
        else:
            self._is_escaped = byte == BACKSLASH and not self._is_escaped
            if not self.is_past_text:
                self.text += bytes([byte])

    def _begin_member(self, byte: int) -> None:
        inner, gap = self.open[-1], self.text
        breaks = b"\n" in gap
        if inner.members and not breaks:
            self.style = self.style._replace(after_comma=gap)
        elif not inner.members:
            indent = gap.removeprefix(self._outer_line_start()) if breaks else self.style.indent
            change: dict[str, Any] = {"breaks_objects" if inner.is_object else "breaks_arrays": breaks}
            self.style = self.style._replace(indent=indent, **change)
            self._change_inner(first_gap=gap)
        self._change_inner(members=inner.members + 1, line_start=gap if breaks else None)
        if not inner.is_object:
            self._begin_value(byte)
        elif byte == QUOTE:
            self._enter(Place.IN_KEY)
        else:
            self._give_up()

    def _begin_value(self, byte: int) -> None:
        if self.open:
            self._change_inner(first_byte=byte)
        if byte in _CLOSERS:
            parent_key = self.open[-1].key or self.open[-1].parent_key if self.open else b""
            self.open += (Container(_CLOSERS[byte], parent_key),)
            self._enter(Place.BEFORE_MEMBER)
        elif byte == QUOTE:
            self._enter(Place.IN_STRING)
        else:
            self.place, self.text = Place.IN_SCALAR, bytes([byte])

    def _change_inner(self, **changes: Any) -> None:
        self.open = (*self.open[:-1], self.open[-1]._replace(**changes))

    def _enter(self, place: Place) -> None:
        self.place, self.text, self._is_escaped = place, b"", False

    def _give_up(self) -> None:
        """Starts again outside JSON, since the text has turned out not to be JSON."""
        self.open = ()
        self._enter(Place.OUTSIDE)
