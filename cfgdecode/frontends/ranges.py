"""Sets of characters as lists of inclusive ranges, and the limit on writing them out."""

from cfgdecode.ir import LAST_CODE_POINT
from cfgdecode.limits import call_limits, past_limit

Ranges = list[tuple[int, int]]

DIGITS = [(0x30, 0x39)]
WORD = [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)]

_WORK_PER_RANGE = 64


def complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted(ranges):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return [*gaps, (start, LAST_CODE_POINT)] if start <= LAST_CODE_POINT else gaps


class RangeCount:
    """`[\\w!]` is five characters but hundreds of ranges, so the limit on a source's size does not bound them."""

    total = 0

    def add(self, ranges: int) -> None:
        self.total += ranges
        if ranges and self.total * _WORK_PER_RANGE > call_limits().work_per_step:
            raise past_limit("work_per_step", "writing out so many large character classes")
