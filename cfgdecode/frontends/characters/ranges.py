"""Sets of characters as lists of inclusive ranges, and the limit on writing them out."""

from cfgdecode.ir import LAST_CODE_POINT
from cfgdecode.limits import call_limits, past_limit

Ranges = list[tuple[int, int]]

DIGITS = [(0x30, 0x39)]
WORD = [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)]
# The whitespace that ECMA-262 and Rust share. ECMA-262 adds U+FEFF, and Rust adds U+0085.
SPACES = [(0x09, 0x0D), (0x2000, 0x200A), (0x2028, 0x2029)]
SPACES += ((code, code) for code in (0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000))

# POSIX's classes, over ASCII as in Go, Rust and PCRE. Each pair of characters is a range.
_POSIX_BOUNDS = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}

_WORK_PER_RANGE = 64


def posix_ranges(name: str) -> Ranges | None:
    """What `[:name:]` stands for, or None if there is no such class."""
    codes = list(map(ord, _POSIX_BOUNDS.get(name, "")))
    return list(zip(codes[::2], codes[1::2], strict=True)) or None


def complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted(ranges):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return [*gaps, (start, LAST_CODE_POINT)] if start <= LAST_CODE_POINT else gaps


def intersection(ranges: Ranges, others: Ranges) -> Ranges:
    return complement(complement(ranges) + complement(others))


def ranges_of(bounds: tuple[int, ...]) -> Ranges:
    """The inclusive ranges for the operand of `ir.CHARS`."""
    return [(start, stop - 1) for start, stop in zip(bounds[::2], bounds[1::2], strict=True) if start < stop]


class RangeCount:
    r"""Limits the ranges in a source's classes. Its size does not: `[\w!]` is 5 characters but hundreds of ranges."""

    total = 0

    def add(self, ranges: int) -> None:
        self.total += ranges
        if ranges and self.total * _WORK_PER_RANGE > call_limits().work_per_step:
            raise past_limit("work_per_step", "writing out so many large character classes")
