"""Expresses anchors and word boundaries as lookarounds."""

import re
from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.regex.escapes import named_class
from cfgdecode.frontends.regex.flavours import ECMA_FLAVOURS, MULTILINE, NEGATED, Flavour
from cfgdecode.frontends.regex.trees import joined

NOT_NEWLINE = ir.chars([(10, 10)], negated=True)
_LINE_START = ir.behind(NOT_NEWLINE, positive=False)
_LINE_END = ir.ahead(NOT_NEWLINE, positive=False)
_LAST_LINE_END = ir.ahead(ir.alt(NOT_NEWLINE, ir.seq("\n", ir.ANY_CHAR)), positive=False)
_STARTS, _ENDS = (ir.TEXT_START, _LINE_START), (ir.TEXT_END, _LINE_END, _LAST_LINE_END)
# Before Python 3.14, \B does not match the empty text.
_SOME_TEXT = "" if re.match(r"\B", "") else ir.alt(ir.behind(ir.ANY_CHAR), ir.ahead(ir.ANY_CHAR))


def anchor(sign: str, flags: int, flavour: Flavour) -> ir.Regex:
    """The lookaround for an anchor. `sign` is `^` or `$`, or the letter of `\\A`, `\\Z` or `\\z`."""
    if sign in "^A":
        return _LINE_START if sign == "^" and flags & MULTILINE else ir.TEXT_START
    if sign == "$" and flags & MULTILINE:
        return _LINE_END
    if flavour in ECMA_FLAVOURS:  # Pydantic's engine may let `$` match before a last line feed.
        return _LAST_LINE_END if sign == "$" and flags & NEGATED else ir.TEXT_END
    return _LAST_LINE_END if sign == "$" and flavour is not Flavour.RUST else ir.TEXT_END


@cache
def boundary(is_wanted: bool, follows_letter: bool, precedes_letter: bool, flags: int, flavour: Flavour) -> ir.Regex:
    """`\\b` if `is_wanted`, or else `\\B`. Beside a literal letter, `\\b` needs to check only its other side."""
    letter = ir.chars(named_class("w", flags, flavour))
    none_ahead, none_behind = ir.ahead(letter, positive=False), ir.behind(letter, positive=False)
    if not is_wanted:
        outside = ir.seq(none_behind, none_ahead, _SOME_TEXT if flavour is Flavour.PYTHON else "")
        return ir.alt(ir.seq(ir.behind(letter), ir.ahead(letter)), outside)
    if follows_letter or precedes_letter:
        return none_ahead if follows_letter else none_behind
    return ir.alt(ir.seq(ir.behind(letter), none_ahead), ir.seq(none_behind, ir.ahead(letter)))


def without_outer_anchors(regex: ir.Regex) -> ir.Regex:
    """Drops the anchors at both ends of an expression that must match the whole text. Anchors are slow in the core."""
    return _unanchored(_unanchored(regex, _STARTS, 1), _ENDS, -1)


def _unanchored(regex: ir.Regex, anchors: tuple[ir.Regex, ...], direction: int) -> ir.Regex:
    if isinstance(regex, str) or regex in anchors:
        return regex if isinstance(regex, str) else ""
    if regex[0] == ir.ALT:
        return ir.alt(*[_unanchored(option, anchors, direction) for option in regex[1:]])
    if regex[0] == ir.REPEAT and regex[3] == 1:
        return ir.REPEAT, _unanchored(regex[1], anchors, direction), *regex[2:]
    if regex[0] != ir.SEQ:
        return regex
    parts = list(regex[1:])
    for index in range(len(parts))[::direction]:
        part = parts[index] = _unanchored(parts[index], anchors, direction)
        if part and part[0] not in (ir.AHEAD, ir.BEHIND):
            break
    return joined(parts)
