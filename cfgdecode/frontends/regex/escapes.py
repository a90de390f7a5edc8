"""Reads the escapes that stand for one character or for a named class, inside brackets or out."""

import re
import unicodedata
from typing import NamedTuple

from cfgdecode.frontends.characters.ranges import DIGITS, WORD, Ranges, complement
from cfgdecode.frontends.characters.unicode import member_ranges, property_ranges, python_ranges, with_other_cases
from cfgdecode.frontends.regex import ecmascript
from cfgdecode.frontends.regex.flavours import (
    ASCII,
    ECMA_FLAVOURS,
    IGNORECASE,
    NEGATED,
    PYDANTIC_FLAVOURS,
    BadPattern,
    Flavour,
)
from cfgdecode.ir import LAST_CODE_POINT

_CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_HEX = "[0-9a-fA-F]"
_CODE = re.compile(rf"x({_HEX}{{2}})|u({_HEX}{{4}})|U({_HEX}{{8}})|[xuU]\{{({_HEX}{{1,8}})\}}")
_BRACED_CODE = 4  # The group of `_CODE` that only Rust has.
_OCTAL = re.compile("[0-7]{1,3}")
_NAME = re.compile(r"\{([^}]*)\}|([A-Z])")
_PYTHON_TABLES = {"d": "digit", "s": "space", "w": "word"}
_ASCII_RANGES = {"d": DIGITS, "s": [(0x09, 0x0D), (0x20, 0x20)], "w": WORD}


class Named(NamedTuple):
    """A class that has a name, such as `\\d`, `\\p{L}` or `[:alpha:]`."""

    spelling: str
    ranges: Ranges


def named_class(letter: str, flags: int, flavour: Flavour) -> Ranges:
    """The characters of a shorthand class. `letter` is that of `\\d`, `\\s` or `\\w`."""
    if flavour in ECMA_FLAVOURS:
        return ecmascript.named_class(letter, flags, flavour)
    if flags & ASCII:
        return _ASCII_RANGES[letter]
    return python_ranges(_PYTHON_TABLES[letter]) if flavour is Flavour.PYTHON else member_ranges(f"\\{letter}") or []


def named_member(spelling: str, ranges: Ranges, flags: int, flavour: Flavour, *, negated: bool) -> Named:
    """ECMAScript adds the other cases before it negates. Otherwise the Kelvin sign would bring "k" into `(?i)\\W`."""
    if flags & IGNORECASE and flavour in ECMA_FLAVOURS:
        ranges = with_other_cases(ranges)
    return Named(spelling, complement(ranges) if negated else ranges)


def read_escape(text: str, start: int, flags: int, flavour: Flavour) -> tuple[int | Named, int]:
    """Returns what the escape at `start` stands for, and where it stops. Here `\\b` is a backspace."""
    letter, stop = text[start + 1 : start + 2], start + 2
    if not letter:
        raise BadPattern("bad escape (end of pattern)", start)
    if letter in _CONTROLS and not (letter == "a" and flavour in ECMA_FLAVOURS):
        return _CONTROLS[letter], stop
    if not (letter.isascii() and letter.isalnum()) and not (letter in "<>" and flavour in PYDANTIC_FLAVOURS):
        return ord(letter), stop
    negated = letter.isupper()
    flags ^= NEGATED * negated
    if letter in "dDsSwW":
        ranges = named_class(letter.lower(), flags, flavour)
        return named_member(text[start:stop], ranges, flags, flavour, negated=negated), stop
    if letter in "pP" and (found := _NAME.match(text, stop)):
        if (members := property_ranges(name := found[1] or found[2] or "")) is None:
            raise BadPattern(f"there is no Unicode property {name!r:.80}", start)
        if flags & ASCII:
            members = [(low, min(high, 127)) for low, high in members if low < 128]
        if flavour in PYDANTIC_FLAVOURS and name != "Any":
            members = ecmascript.property_in_pydantic(members, flags)
        return named_member(text[start : found.end()], members, flags, flavour, negated=negated), found.end()
    if flavour in ECMA_FLAVOURS:
        return ecmascript.read_character_code(text, start)
    if (found := _CODE.match(text, start + 1)) and (found.lastindex != _BRACED_CODE or flavour is Flavour.RUST):
        if (code := int(found[found.lastindex or 0], 16)) <= LAST_CODE_POINT:
            return code, found.end()
    elif found := _OCTAL.match(text, start + 1):
        if (code := int(found[0], 8)) <= 0o377:
            return code, found.end()
    elif letter == "N" and (found := _NAME.match(text, stop)) and found[1]:
        try:
            return ord(unicodedata.lookup(found[1])), found.end()
        except (KeyError, TypeError, ValueError):  # Some names stand for several characters.
            raise BadPattern(f"undefined character name {found[1]!r:.80}", start) from None
    raise BadPattern(f"bad escape \\{letter}", start)
