"""The terminals that every schema shares. Being the same expressions, their token sets are worked out once."""

import json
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


def _punctuation(gap: Regex, after_colon: Regex) -> Punctuation:
    return Punctuation(seq("{", gap), seq(gap, "}"), seq("[", gap), seq(gap, "]"), seq(",", gap), after_colon)


_NEW_LINE = seq("\n", alt(repeat(" ", 0, MAX_INDENT_SPACES), repeat("\t", 1, MAX_INDENT_TABS)))
STYLES = {
    "flexible": _punctuation(alt("", " ", _NEW_LINE), repeat(" ", 0, 1)),
    "compact": Punctuation("{", "}", "[", "]", ",", ""),
}


def quoted(value: Regex) -> Regex:
    return seq('"', ir.json_body(value), '"')


def constant(value: Any) -> str:
    """A scalar as `json.dumps` writes it. A Decimal keeps all of its digits."""
    if isinstance(value, str):
        return encode_basestring(value)
    return json.dumps(value) if value is None or isinstance(value, int | float) else str(value).lower()
