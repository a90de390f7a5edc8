"""Strings as models write them in a Python-like call: the expressions for a grammar, and how to parse them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from json.encoder import encode_basestring

from cfgdecode import ir
from cfgdecode.formats.argument_styles import SPACES
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, sole_program, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import ENDLESS, Constants, Shape, Strings
from cfgdecode.frontends.json_schema.write.punctuation import ANY_STRING


def _one_of(characters: str, *, negated: bool = False) -> ir.Regex:
    return ir.chars([(ord(each), ord(each)) for each in characters], negated=negated)


_HEX = _one_of("0123456789abcdefABCDEF")
_SURROGATE = ir.seq(_one_of("dD"), _one_of("89abcdefABCDEF"), _HEX, _HEX)
_FOUR_DIGITS = ir.repeat(_HEX, 4, 4)
_LATER_PLANE = ir.alt(ir.seq("0", ir.without(_HEX, "0")), "10")
_CODE_POINT = ir.alt(
    ir.seq("x", _HEX, _HEX),
    ir.seq(ir.alt("u", "U0000"), ir.without(_FOUR_DIGITS, _SURROGATE)),
    ir.seq("U00", _LATER_PLANE, _FOUR_DIGITS),
)
_ESCAPE = ir.seq("\\", ir.alt(_one_of("\\'\"bfnrt"), _CODE_POINT))
_NEEDS_NO_ESCAPE = ir.repeat(ir.chars([(0, 0x1F), (ord("'"), ord("'")), (ord("\\"), ord("\\"))], negated=True))
_CHARACTER = re.compile(r"(?s)\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\U\w{8}|\\x\w\w|\\.|.")


@cache
def any_string(quote: str, closers: str) -> ir.Regex:
    """Any string in quotes. With `closers`, a quote is text unless a closer follows it, so 'it's' is not cut short."""
    plain = ir.alt(_one_of(quote + "\\", negated=True), _ESCAPE)
    if not closers:
        return ANY_STRING if quote == '"' else ir.seq(quote, ir.repeat(plain), quote)
    loose = ir.seq(quote, ir.repeat(_one_of(quote + SPACES)))
    going_on = ir.alt(_one_of(quote + SPACES + closers + "\\", negated=True), _ESCAPE)
    return ir.seq(quote, ir.repeat(ir.alt(plain, ir.seq(loose, going_on))), ir.alt("", loose), quote)


def single_quoted(shape: Shape) -> ir.Regex | None:
    """The strings in single quotes. None unless all can be written so, since a model could otherwise get stuck."""
    if isinstance(shape, Constants):
        return ir.alt(*[constant(each) for each in shape.values if is_writable(each)])
    if not isinstance(shape, Strings) or sole_program(shape):
        return None
    if not (shape.matched or shape.unmatched or shape.excluded) and shape.least < ir.MAX_COUNT:
        most = None if shape.most == ENDLESS else min(shape.most, ir.MAX_COUNT - 1)
        return ir.seq("'", ir.repeat(ir.alt(_one_of("'\\", negated=True), _ESCAPE), shape.least, most), "'")
    strings = string_regex(shape)
    is_plain = strings is not None and languages.is_empty(ir.without(strings, _NEEDS_NO_ESCAPE))
    return without_escapes(strings) if strings is not None and is_plain else None


def without_escapes(strings: ir.Regex) -> ir.Regex:
    """Those of the strings that need no escape, in single quotes."""
    return ir.seq("'", ir.both(strings, _NEEDS_NO_ESCAPE), "'")


def constant(text: str) -> str:
    inside = "".join(["\\'" if x == "'" else x if x == '"' else encode_basestring(x)[1:-1] for x in text])
    return f"'{inside}'"


@cache
def pattern(quote: str, closers: str) -> re.Pattern[str]:
    """The Python regex for the texts of `any_string`."""
    loose = f"|{quote}(?![{SPACES}]*[{re.escape(closers)}])" if closers else ""
    return re.compile(rf"(?s){quote}(?:[^{quote}\\]|\\.{loose})*{quote}")


def characters(text: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    """Each character of the string whose contents are `text[start:end]`, unescaped, and its offset."""
    for found in _CHARACTER.finditer(text, start, end):
        written = found[0]
        if written.startswith(("\\x", "\\U")):
            yield chr(int(written[2:], 16)), found.start()
        else:
            yield written[-1] if len(written) == 1 or written == "\\'" else json.loads(f'"{written}"'), found.start()
