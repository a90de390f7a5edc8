"""Turns a schema's `pattern`, which may match anywhere in a string, into an expression for the whole string."""

from __future__ import annotations

from typing import Literal

from cfgdecode import ir
from cfgdecode.frontends.characters.unicode import unassigned_in_python
from cfgdecode.frontends.json_schema.memos import Memo
from cfgdecode.frontends.json_schema.sets.strings import Language, factors
from cfgdecode.frontends.regex import Flavour, lower_pattern
from cfgdecode.frontends.regex.flavours import WIDE_DOT
from cfgdecode.limits import call_limits

Engine = Literal["ecma", "rust", "python"]  # JSON Schema's regex engine, or one of Pydantic's two.

_FLAVOURS = {"ecma": Flavour.ECMASCRIPT, "rust": Flavour.PYDANTIC_RUST, "python": Flavour.PYDANTIC_PYTHON}
_languages: Memo[Language] = Memo()


def search_language(pattern: str, engine: Engine = "ecma") -> Language:
    """The strings in which `pattern` is found. Raises GrammarError or LimitExceeded."""
    key = pattern, engine, call_limits()
    language = _languages.known.get(key)
    if language is None:
        language = _search_language(pattern, engine)
        _languages.keep(key, language, language.length + language.ranges)
    return language


def _search_language(pattern: str, engine: Engine) -> Language:
    lowered = lower_pattern(pattern, flavour=_FLAVOURS[engine])
    inner, anchors = _searched(lowered.regex)
    plain = anchors == lowered.assertions  # With no assertion left, the pattern surely matches some string.
    outer = inner
    if engine == "rust" and lowered.has_boundary:  # Rust may know newer letters, and see no boundary beside them.
        outer = inner = ir.both(inner, ir.repeat(ir.chars(unassigned_in_python(), negated=True)))
    elif lowered.has_dot and engine == "ecma":  # The dot of most validators matches more than ECMAScript's does.
        wide, _ = _searched(lower_pattern(pattern, WIDE_DOT, flavour=Flavour.ECMASCRIPT).regex)
        outer = wide if plain else ir.alt(inner, wide)
    first = inner[1] if isinstance(inner, tuple) and inner[0] == ir.SEQ else inner
    prefix = first if isinstance(first, str) else ""
    return Language(inner, outer, None, prefix, plain, len(pattern), lowered.ranges)


def _searched(regex: ir.Regex) -> tuple[ir.Regex, int]:
    """Allows any text around `regex`. Also returns how many anchors it could drop, as they are slow in the core."""
    regex, leading = _opened(regex, ir.TEXT_START, 1)
    regex, trailing = _opened(regex, ir.TEXT_END, -1)
    return regex, leading + trailing


def _opened(regex: ir.Regex, anchor: ir.Regex, direction: int) -> tuple[ir.Regex, int]:
    """Does the work of `_searched` at the start of `regex`, or at its end if `direction` is -1."""
    parts = factors(regex)[::direction]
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
        # Next to arbitrary text, only a repeat's minimum matters: a search for `a{2,5}b` is one for `a{2}b`.
        while parts and isinstance(parts[0], tuple) and parts[0][0] == ir.REPEAT:
            body, least = parts[0][1:3]
            del parts[0]
            if least:
                parts.insert(0, body if least == 1 else ir.repeat(body, least, least))
                break
        parts.insert(0, ir.ANY_TEXT)
    return ir.seq(*parts[::direction]) if parts else "", anchors
