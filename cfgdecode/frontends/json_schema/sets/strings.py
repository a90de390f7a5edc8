"""The sets of strings that patterns and formats stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends import languages
from cfgdecode.frontends.composition.nodes import Node
from cfgdecode.frontends.json_schema.faults import shown, way_out


@dataclass(eq=False)
class Language:
    """A set of strings. Every validator accepts the strings of `inner`, and rejects those outside `outer`."""

    inner: ir.Regex
    outer: ir.Regex
    format: str | None = None  # The format's name. If None, `inner` is exactly what the specification says.
    prefix: str = ""  # All of the strings begin with it.
    is_inhabited: bool = True  # True if the set is known not to be empty.
    length: int = 0  # The length of its pattern, to estimate memory.
    ranges: int = 0  # How many ranges its character classes have, to estimate memory.
    # Set if no regular expression can describe the strings. They are this program's sentences.
    program: ir.Program | None = None
    source: Node | None = None  # The grammar that it stands for, if any.

    def holds(self, text: str) -> bool:
        if self.program:
            return languages.byte_engine().bind(self, self.program).matches(text.encode(errors="surrogatepass"))
        if text.startswith(self.prefix) and languages.matches(self.inner, text):
            return True
        if self.format and languages.matches(self.outer, text):
            raise GrammarError(f"it cannot be told whether {shown(text)} is a valid {self.format}. {way_out('format')}")
        return False

    def is_apart_from(self, other: Language) -> bool:
        """Whether their prefixes show that the two languages share no string."""
        return not self.prefix.startswith(other.prefix) and not other.prefix.startswith(self.prefix)

    def __deepcopy__(self, memo: object) -> Language:
        return self


def within_lengths(regex: ir.Regex, least: int, most: int | None) -> ir.Regex | None:
    """`regex` limited to these lengths. None if no text is left, or if the limit needs a second counter.

    A second counter is slow in the core. It is not needed if the expression keeps to the lengths already, or if only
    one repeated character varies in length.
    """
    ceiling = math.inf if most is None else most
    shortest, longest = _span(regex)
    if least <= shortest and longest <= ceiling:
        return regex
    parts = factors(regex)
    varying = [index for index, span in enumerate(map(_span, parts)) if span[0] != span[1]]
    part = parts[varying[0]] if len(varying) == 1 else ""
    if isinstance(part, str) or part[0] != ir.REPEAT or _span(part[1]) != (1, 1):
        return None
    fixed = shortest - part[2]
    low, high = max(least, shortest) - fixed, min(ceiling, longest) - fixed
    parts[varying[0]] = ir.repeat(part[1], int(low), None if high == math.inf else int(high))
    return ir.seq(*parts) if low <= high else None


def _span(regex: ir.Regex) -> tuple[float, float]:
    """A lower and an upper bound on the length of a match."""
    if isinstance(regex, str):
        return len(regex), len(regex)
    if regex[0] == ir.CHARS:
        return 1, 1
    if regex[0] == ir.REPEAT:
        shortest, longest = _span(regex[1])
        most = math.inf if regex[3] == ir.UNBOUNDED else regex[3]
        return shortest * regex[2], longest * most if longest and most else 0
    if regex[0] in (ir.SEQ, ir.ALT) and len(regex) > 1:
        lows, highs = zip(*map(_span, regex[1:]), strict=True)
        return (sum(lows), sum(highs)) if regex[0] == ir.SEQ else (min(lows), max(highs))
    return 0, math.inf


def factors(regex: ir.Regex) -> list[ir.Regex]:
    if isinstance(regex, str):
        return [regex] if regex else []
    return list(regex[1:]) if regex[0] == ir.SEQ else [regex]
