"""The terminals that every schema shares. As they are the same expressions, their token sets are computed once."""

from json.encoder import encode_basestring
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.ir import Regex, alt, repeat, seq

MAX_INDENT_SPACES = 160
MAX_INDENT_TABS = 40


class Punctuation(NamedTuple):
    open_object: Regex
    close_object: Regex
    open_array: Regex
    close_array: Regex
    comma: Regex
    after_colon: Regex
    colon: Regex


def quoted(value: Regex) -> Regex:
    return seq('"', ir.json_body(value), '"')


def _punctuation(gap: Regex, after_colon: Regex) -> Punctuation:
    colon = seq(":", after_colon)
    return Punctuation(seq("{", gap), seq(gap, "}"), seq("[", gap), seq(gap, "]"), seq(",", gap), after_colon, colon)


ANY_STRING = quoted(ir.ANY_TEXT)
_NEW_LINE = seq("\n", alt(repeat(" ", 0, MAX_INDENT_SPACES), repeat("\t", 1, MAX_INDENT_TABS)))
STYLES = {
    "flexible": _punctuation(alt("", " ", _NEW_LINE), repeat(" ", 0, 1)),
    "compact": _punctuation("", ""),
}


def constant(value: Any) -> str:
    """A scalar as `json.dumps` writes it. A Decimal keeps all of its digits."""
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(value)
    return "null" if value is None else str(value).lower()
