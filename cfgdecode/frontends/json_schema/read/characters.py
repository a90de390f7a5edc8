"""Sets of characters that patterns name."""

import itertools
import unicodedata
from bisect import bisect_left
from functools import cache

from cfgdecode._core import unicode_ranges
from cfgdecode.frontends.ranges import Ranges
from cfgdecode.ir import LAST_CODE_POINT

LINE_ENDS = [(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)]
# White space to both ECMA-262 and Rust. The first adds U+FEFF, the second U+0085.
SPACES = [(0x09, 0x0D), (0x2000, 0x200A), (0x2028, 0x2029)]
SPACES += ((code, code) for code in (0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000))
NOT_ASCII = [(0x80, LAST_CODE_POINT)]

_LONG_NAMES = """L Letter, Lu Uppercase_Letter, Ll Lowercase_Letter, Lt Titlecase_Letter, Lm Modifier_Letter,
    Lo Other_Letter, M Mark, Mn Nonspacing_Mark, Mc Spacing_Mark, Me Enclosing_Mark, N Number, Nd Decimal_Number,
    Nd digit, Nl Letter_Number, No Other_Number, P Punctuation, P punct, Pc Connector_Punctuation, Pd Dash_Punctuation,
    Ps Open_Punctuation, Pe Close_Punctuation, Pi Initial_Punctuation, Pf Final_Punctuation, Po Other_Punctuation,
    S Symbol, Sm Math_Symbol, Sc Currency_Symbol, Sk Modifier_Symbol, So Other_Symbol, Z Separator,
    Zs Space_Separator, Zl Line_Separator, Zp Paragraph_Separator, C Other, Cc Control, Cc cntrl, Cf Format,
    Cs Surrogate, Co Private_Use, Cn Unassigned"""
_CATEGORIES = {name: pair.split()[0] for pair in _LONG_NAMES.split(",") for name in pair.split()}


def unicode_property(name: str) -> Ranges | None:
    """A general category, ASCII or Any. Python has no table of scripts."""
    if name in ("ASCII", "Any"):
        return [(0, 0x7F if name == "ASCII" else LAST_CODE_POINT)]
    short = _CATEGORIES.get(name.removeprefix("General_Category=").removeprefix("gc="))
    return None if short is None else _category(short)


def with_other_cases(ranges: Ranges) -> Ranges:
    codes, groups = _case_groups()
    cased = (code for low, high in ranges for code in codes[bisect_left(codes, low) : bisect_left(codes, high + 1)])
    return ranges + [(other, other) for other in {other for code in cased for other in groups[code]}]


@cache
def _category(short: str) -> Ranges:
    return [span for category, span in _category_runs() if category.startswith(short)]


@cache
def _category_runs() -> list[tuple[str, tuple[int, int]]]:
    runs, start = [], 0
    for category, run in itertools.groupby(map(unicodedata.category, map(chr, range(LAST_CODE_POINT + 1)))):
        size = len(list(run))
        runs.append((category, (start, start + size - 1)))
        start += size
    return runs


@cache
def _case_groups() -> tuple[list[int], dict[int, list[int]]]:
    """The characters that have cases, in order, and for each all of its cases."""
    groups: dict[str, list[int]] = {}
    for low, high in unicode_ranges("cased"):
        for character in map(chr, range(low, high + 1)):
            folded = character.casefold()
            groups.setdefault(folded if len(folded) == 1 else character.lower(), []).append(ord(character))
    by_code = {code: group for group in groups.values() for code in group}
    return sorted(by_code), by_code
