"""Sets of strings, and the one that a pattern is found in."""

from __future__ import annotations

import math
from dataclasses import dataclass

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.faults import shown, way_out
from cfgdecode.frontends.json_schema.pattern_syntax import Parser
from cfgdecode.frontends.memos import Memo
from cfgdecode.limits import call_limits

_ASCII_TEXT = ir.repeat(ir.chars([(0, 0x7F)]))


@dataclass(eq=False, slots=True)
class Language:
    """Every validator accepts the strings of `inner`, and rejects those outside `outer`."""

    inner: ir.Regex
    outer: ir.Regex
    format: str | None = None  # Without one, `inner` is exactly what the specification says.
    prefix: str = ""  # All of the strings begin with it.
    is_inhabited: bool = True  # False if that is not known.
    length: int = 0  # Of its pattern.
    ranges: int = 0  # That its character classes stand for.

    def holds(self, text: str) -> bool:
        if text.startswith(self.prefix) and languages.matches(self.inner, text):
            return True
        if self.format and languages.matches(self.outer, text):
            raise GrammarError(f"it cannot be told whether {shown(text)} is a valid {self.format}. {way_out('format')}")
        return False

    def is_apart_from(self, other: Language) -> bool:
        """True only if they share no string."""
        return not self.prefix.startswith(other.prefix) and not other.prefix.startswith(self.prefix)

    def __deepcopy__(self, memo: object) -> Language:
        return self


_languages: Memo[Language] = Memo()


def search_language(pattern: str, rust: bool = False) -> Language:
    """The strings in which `pattern` is found. Raises PatternError."""
    key = pattern, rust, call_limits()
    language = _languages.known.get(key)
    if language is None:
        language = _search_language(pattern, rust)
        _languages.keep(key, language, language.length + language.ranges)
    return language


def _search_language(pattern: str, rust: bool) -> Language:
    parser = Parser(pattern, rust=rust)
    inner, anchors = _searched(parser.parse())
    plain = anchors == parser.assertions
    outer = inner
    if rust and parser.has_boundary:
        outer = inner = ir.both(inner, _ASCII_TEXT)
    elif parser.has_dot and not rust:
        wide, _ = _searched(Parser(pattern, wide_dot=True).parse())
        outer = wide if plain else ir.alt(inner, wide)
    first = inner[1] if isinstance(inner, tuple) and inner[0] == ir.SEQ else inner
    prefix = first if isinstance(first, str) else ""
    return Language(inner, outer, None, prefix, plain, len(pattern), parser.range_count.total)


def within_lengths(regex: ir.Regex, least: int, most: int | None) -> ir.Regex | None:
    """The texts of those lengths, if there are some and that takes no second counter, which is slow in the core.

    It takes none where the expression keeps to the lengths already, or only one repeated character varies.
    """
    ceiling = math.inf if most is None else most
    shortest, longest = _span(regex)
    if least <= shortest and longest <= ceiling:
        return regex
    parts = _factors(regex)
    varying = [index for index, span in enumerate(map(_span, parts)) if span[0] != span[1]]
    part = parts[varying[0]] if len(varying) == 1 else ""
    if isinstance(part, str) or part[0] != ir.REPEAT or _span(part[1]) != (1, 1):
        return None
    fixed = shortest - part[2]
    low, high = max(least, shortest) - fixed, min(ceiling, longest) - fixed
    parts[varying[0]] = ir.repeat(part[1], int(low), None if high == math.inf else int(high))
    return ir.seq(*parts) if low <= high else None


def _span(regex: ir.Regex) -> tuple[float, float]:
    """No text is shorter than the first, or longer than the second."""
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


def _searched(regex: ir.Regex) -> tuple[ir.Regex, int]:
    """Any text around `regex`, and the number of anchors that this made needless. Anchors are slow in the core."""
    regex, leading = _opened(regex, ir.TEXT_START, 1)
    regex, trailing = _opened(regex, ir.TEXT_END, -1)
    return regex, leading + trailing


def _opened(regex: ir.Regex, anchor: ir.Regex, direction: int) -> tuple[ir.Regex, int]:
    """Any text before `regex`, or after it if `direction` is -1."""
    parts = _factors(regex)[::direction]
    anchors = 0
    while parts and parts[0] is anchor:
        anchors += 1
        del parts[0]
    if not anchors and parts and isinstance(parts[0], tuple) and parts[0][0] == ir.ALT:
        options = [_opened(option, anchor, direction) for option in parts[0][1:]]
        anchors = sum(count for _, count in options)
        if anchors:
            parts[0] = ir.alt(*(option for option, _ in options))
    if not anchors:
        # Beside any text, only the fewest repeats matter.
        while parts and isinstance(parts[0], tuple) and parts[0][0] == ir.REPEAT:
            body, least = parts[0][1:3]
            del parts[0]
            if least:
                parts.insert(0, body if least == 1 else ir.repeat(body, least, least))
                break
        parts.insert(0, ir.ANY_TEXT)
    return ir.seq(*parts[::direction]) if parts else "", anchors


def _factors(regex: ir.Regex) -> list[ir.Regex]:
    if isinstance(regex, str):
        return [regex] if regex else []
    return list(regex[1:]) if regex[0] == ir.SEQ else [regex]
