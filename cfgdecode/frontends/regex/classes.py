"""The set of characters that a literal, a class or a dot stands for under given flags."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from cfgdecode import _core, ir
from cfgdecode.frontends.ranges import DIGITS, WORD, Ranges, complement
from cfgdecode.frontends.regex.stdlib import codes, compiler, parser

# Plain ints: arithmetic on the enum is many times slower.
ASCII, IGNORECASE = int(re.ASCII), int(re.IGNORECASE)

_CATEGORIES = {
    codes.CATEGORY_DIGIT: ("digit", False),
    codes.CATEGORY_NOT_DIGIT: ("digit", True),
    codes.CATEGORY_SPACE: ("space", False),
    codes.CATEGORY_NOT_SPACE: ("space", True),
    codes.CATEGORY_WORD: ("word", False),
    codes.CATEGORY_NOT_WORD: ("word", True),
}
_ASCII_RANGES = {"digit": DIGITS, "space": [(0x09, 0x0D), (0x20, 0x20)], "word": WORD}
_RANGES_PER_FOLDING, _FOLDED_PER_RANGE = 256, 4  # `re` folds a class by visiting each of its characters up to U+FFFF.


def word(flags: int) -> ir.Regex:
    return character_class(codes.IN, ((codes.CATEGORY, codes.CATEGORY_WORD),), flags & ASCII)


@lru_cache(maxsize=1024)
def character_class(operator: Any, operand: Any, flags: int) -> ir.Regex:
    """A LITERAL, NOT_LITERAL or IN node of `re`'s parser. `flags` holds only ASCII and IGNORECASE."""
    members = operand if operator is codes.IN else ((codes.LITERAL, operand),)
    ranges: Ranges = []
    for kind, value in members:
        if kind is codes.LITERAL:
            ranges.append((value, value))
        elif kind is codes.RANGE:
            ranges.append(value)
        elif kind is codes.CATEGORY:
            name, opposite = _CATEGORIES[value]
            named = _ASCII_RANGES[name] if flags & ASCII else _unicode_ranges(name)
            ranges += complement(named) if opposite else named
    if operator is codes.NOT_LITERAL or members[0][0] is codes.NEGATE:
        ranges = complement(ranges)
    if flags & IGNORECASE:
        exact = _cased_matches(operator, operand, flags & ~IGNORECASE)
        folded = _cased_matches(operator, operand, flags)
        ranges += _singles(folded - exact)
        if lost := exact - folded:
            ranges = complement(complement(ranges) + _singles(lost))
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1] and not is_surrogate(ranges[0][0]):
        return chr(ranges[0][0])
    return ir.chars(ranges)


def cost_in_ranges(members: tuple[Any, ...], flags: int) -> int:
    """What `character_class` would spend on an IN node, beyond a share for each member."""
    cost = _RANGES_PER_FOLDING if flags & IGNORECASE else 0
    for kind, value in members:
        if kind is codes.CATEGORY and not flags & ASCII and len(members) > 1:  # On its own, it is shared.
            cost += len(_unicode_ranges(_CATEGORIES[value][0]))
        elif kind is codes.RANGE and flags & IGNORECASE:
            cost += min(value[1] - value[0], 0xFFFF) // _FOLDED_PER_RANGE
    return cost


def is_surrogate(code: int) -> bool:
    return 0xD800 <= code <= 0xDFFF


def _cased_matches(operator: Any, operand: Any, flags: int) -> set[str]:
    """Case folding has many exceptions, which change between versions, so `re` itself is asked."""
    node = parser.SubPattern(parser.State(), [(operator, operand)])
    return set(compiler.compile(node, flags if flags & ASCII else flags | re.UNICODE.value).findall(_cased()))


@cache
def _cased() -> str:
    return "".join(chr(code) for low, high in _unicode_ranges("cased") for code in range(low, high + 1))


@cache
def _unicode_ranges(name: str) -> Ranges:
    return _core.unicode_ranges(name)


def _singles(characters: Iterable[str]) -> Ranges:
    return [(code, code) for code in map(ord, characters)]
