"""Reads the escapes in a string or a regex of a Lark source. The caller adds the place to any error."""

import re

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.source_text.sources import visible
from cfgdecode.ir import LAST_CODE_POINT

_HEX = "[0-9a-fA-F]"
_ESCAPE = re.compile(
    rf"\\u(?P<high>[dD][89abAB]{_HEX}{{2}})\\u(?P<low>[dD][c-fC-F]{_HEX}{{2}})"
    rf"|\\(?P<code>x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}})|\\(?P<sign>.)",
    re.DOTALL,
)
_LARK = {"n": "\n", "f": "\f", "t": "\t", "r": "\r", '"': '"'}
_JSON = {**_LARK, "b": "\b", "/": "/", "\\": "\\"}


def lark_value(text: str, *, is_string: bool) -> str:
    """Lark replaces a few escapes even in a regex, where `\\x2e` thus becomes a dot that matches anything."""
    if "\r" in text:  # Lark has Python evaluate the literal, and Python takes a carriage return for a line break.
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\\" not in text:
        return text
    value = _ESCAPE.sub(_as_lark_reads, text)
    return value.replace("\\\\", "\\") if is_string else value


def llguidance_value(text: str) -> str:
    """A string has the escapes of JSON, and `\\x`."""
    return _ESCAPE.sub(_as_llguidance_reads, text) if "\\" in text else text


def _as_lark_reads(escape: re.Match[str]) -> str:
    if escape["high"]:
        return chr(int(escape["high"], 16)) + chr(int(escape["low"], 16))
    if escape["sign"] == "\\" and escape.string.startswith('"', escape.end()):
        return "\\"  # Lark drops one backslash before any quote, even the second of a pair.
    return _character(escape) or _LARK.get(escape["sign"], escape[0])


def _as_llguidance_reads(escape: re.Match[str]) -> str:
    if escape["high"]:
        return chr(0x10000 + (int(escape["high"], 16) - 0xD800 << 10) + int(escape["low"], 16) - 0xDC00)
    if not (character := _character(escape) or _JSON.get(escape["sign"])):
        raise GrammarError(f"bad escape: in llguidance's dialect, a string has no {visible(escape[0])}")
    return character


def _character(escape: re.Match[str]) -> str | None:
    if escape["sign"] in ("x", "u", "U") or (escape["code"] and int(escape["code"][1:], 16) > LAST_CODE_POINT):
        raise GrammarError(f"bad escape: {escape[0]} needs the hexadecimal digits of a character")
    return chr(int(escape["code"][1:], 16)) if escape["code"] else None
