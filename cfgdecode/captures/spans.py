"""The spans that the parsers of a finished text give, and the limit on their work."""

from collections.abc import Callable
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.composition.nodes import Node
from cfgdecode.frontends.provenance.naming import Name, NamedRules

# A symbol, its start and its end. The end includes the ignored text after the symbol.
Match = tuple[ir.Symbol, int, int]

STEPS = 2_000_000  # Each takes a microsecond or two.
STEPS_PER_CHARACTER = 1_000


class Span(NamedTuple):
    name: Name | Node  # A node is a part with names of its own, which is read next.
    start: int
    end: int


def named_spans(
    rules: NamedRules, root: Match, children: Callable[[Match], list[Match]], own_end: Callable[[Match], int]
) -> list[Span]:
    """The spans of a parse, outer ones first, without ignored text at their ends.

    `own_end` gives a terminal's end before such text.
    """
    spans: list[Span] = []
    waiting: list[Match | int] = [root]  # A number stands for the end of that span.
    reached = 0
    while waiting:
        if isinstance(match := waiting.pop(), int):
            spans[match] = spans[match]._replace(end=max(reached, spans[match].start))
            continue
        symbol, start, end = match
        if name := rules.names.get(symbol) or rules.inner.get(symbol):
            waiting.append(len(spans))
            spans.append(Span(name, start, end))
        if symbol >= 0:
            waiting += reversed(children(match))
        elif (last := own_end(match)) > start:
            reached = last
    return spans


class Meter:
    def __init__(self, characters: int) -> None:
        self._left = self._limit = STEPS + STEPS_PER_CHARACTER * characters

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise LimitExceeded(
                f"finding the captures is past the limit of {self._limit:,} steps: "
                "too many parts of the text match in too many ways"
            )
