"""From a pattern in the syntax of `re` to an expression tree."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.ranges import RangeCount
from cfgdecode.frontends.regex.classes import ASCII, IGNORECASE, character_class, cost_in_ranges, is_surrogate, word
from cfgdecode.frontends.regex.stdlib import codes, parser
from cfgdecode.frontends.sources import Source, huge_count, visible
from cfgdecode.limits import call_limits, check_source_size, past_limit

_DOTALL, _MULTILINE, _VERBOSE = int(re.DOTALL), int(re.MULTILINE), int(re.VERBOSE)
_CHARACTER_SETS = int(re.ASCII | re.UNICODE | re.LOCALE)
_LONGEST_REMEMBERED = 100  # Members of a class.
_ZERO_WIDTH = codes.AT, codes.ASSERT, codes.ASSERT_NOT
_NOT_NEWLINE = ir.chars([(10, 10)], negated=True)
_LINE_START = ir.behind(_NOT_NEWLINE, positive=False)
_LINE_END = ir.ahead(_NOT_NEWLINE, positive=False)
_LAST_LINE_END = ir.ahead(ir.alt(_NOT_NEWLINE, ir.seq("\n", ir.ANY_CHAR)), positive=False)
# Before Python 3.14, \B does not match the empty text.
_SOME_TEXT = "" if re.match(r"\B", "") else ir.alt(ir.behind(ir.ANY_CHAR), ir.ahead(ir.ANY_CHAR))

_REFUSED = {
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive quantifier",
}
# The parser keeps no positions, so a refused construct is found again in the text. Unnamed options are stepped over.
_CONSTRUCTS = r"""
    \\[0-7]{3} | (?P<GROUPREF> \\[1-9] | \(\?P= ) | \\N\{[^}]*\} | \\. | \[\^?\]?(?:\\.|[^\]\\])*\] | \(\?\#[^)]*\)
    | (?P<GROUPREF_EXISTS> \(\?\( ) | (?P<ATOMIC_GROUP> \(\?> ) | (?P<lookbehind> \(\?<[=!](?!\)) )
    | (?: [*+?] | \{\d*,?\d*\} ) (?P<POSSESSIVE_REPEAT> \+ ) | (?P<count> \{[\d,]*\d{10} )
"""


class Lowered(NamedTuple):
    regex: ir.Regex
    shortest: int  # In characters, as `re` reckons it: lookarounds count for nothing.
    ranges: int  # What its classes count for in a RangeCount.


def lower_pattern(pattern: str, flags: int = 0, *, whole_text: bool = False) -> Lowered:
    """With `whole_text` the match is known to span the text, so anchors at its two ends are dropped."""
    check_source_size(len(pattern), "the pattern")
    try:
        tree, range_count = parser.parse(pattern, flags), RangeCount()
        regex = _Lowering(pattern, range_count).sequence(tree, tree.state.flags, whole_text, whole_text, 0)
        return Lowered(regex, tree.getwidth()[0], range_count.total)
    except re.error as error:
        raise _error(pattern, f"bad regular expression: {error.msg}", error.pos or 0) from None
    except (GrammarError, LimitExceeded):
        raise
    except (ValueError, OverflowError) as error:
        raise _error(pattern, f"bad regular expression: {error}", _find(pattern, flags, "count")) from None
    except RecursionError:
        problem = f"the pattern is past the limit nesting ({call_limits().nesting:,}), or past Python's recursion limit"
        raise LimitExceeded(problem) from None


class _Lowering:
    """`first` and `last` say that a node is known to begin where the text begins, or to end where it ends."""

    def __init__(self, pattern: str, range_count: RangeCount) -> None:
        self._pattern, self._range_count = pattern, range_count
        self._lookbehinds = 0
        self._deepest = call_limits().nesting
        self._classes: dict[tuple[Any, int], ir.Regex] = {}

    def sequence(self, nodes: Any, flags: int, first: bool, last: bool, depth: int) -> ir.Regex:
        if depth > self._deepest:
            raise past_limit("nesting", "the depth of the pattern's groups, choices and repeats")
        nodes = nodes.data
        parts: list[ir.Regex] = []
        consuming = [index for index, node in enumerate(nodes) if node[0] not in _ZERO_WIDTH] or [len(nodes), -1]
        for index, (operator, operand) in enumerate(nodes):
            if operator is codes.LITERAL and not flags & IGNORECASE and not is_surrogate(operand):
                parts.append(chr(operand))
            elif operator is codes.AT and operand is codes.AT_BOUNDARY:
                parts.append(_boundary(flags, nodes[max(index - 1, 0) : index], nodes[index + 1 : index + 2]))
            else:
                at_start, at_end = first and index <= consuming[0], last and index >= consuming[-1]
                parts.append(self._node(operator, operand, flags, at_start, at_end, depth + 1))
        return _joined(parts)

    def _node(self, operator: Any, operand: Any, flags: int, first: bool, last: bool, depth: int) -> ir.Regex:
        match operator.name:
            case "IN":
                return self._class(tuple(operand), flags & (ASCII | IGNORECASE))
            case "LITERAL" | "NOT_LITERAL":
                return character_class(operator, operand, flags & (ASCII | IGNORECASE))
            case "ANY":
                return ir.ANY_CHAR if flags & _DOTALL else _NOT_NEWLINE
            case "BRANCH":
                return ir.alt(*[self.sequence(option, flags, first, last, depth) for option in operand[1]])
            case "SUBPATTERN":
                _, added, removed, body = operand
                if added & _CHARACTER_SETS:
                    flags &= ~_CHARACTER_SETS
                return self.sequence(body, (flags | added) & ~removed, first, last, depth)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = operand
                most = None if most is codes.MAXREPEAT else most
                if max(least, most or 0) >= ir.MAX_COUNT:
                    raise huge_count(_place(self._pattern, _find(self._pattern, flags, "count")))
                repeated = self.sequence(body, flags, first and most == 1, last and most == 1, depth)
                return ir.repeat(repeated, least, most, greedy=operator is codes.MAX_REPEAT)
            case "ASSERT" | "ASSERT_NOT":
                direction, body = operand
                if direction < 0 and body:
                    self._check_lookbehind(body, flags)
                look = ir.ahead if direction > 0 else ir.behind
                return look(self.sequence(body, flags, False, False, depth), positive=operator is codes.ASSERT)
            case "AT":
                return _anchor(operand, flags, first, last)
            case "FAILURE":
                return ir.NOTHING
        construct = _REFUSED.get(operator.name, f"the construct {operator.name}")
        raise _error(self._pattern, f"{construct} is not supported", _find(self._pattern, flags, operator.name))

    def _class(self, members: tuple[Any, ...], flags: int) -> ir.Regex:
        regex = self._classes.get((members, flags))
        if regex is None:
            self._range_count.add(cost_in_ranges(members, flags))
            make = character_class if len(members) <= _LONGEST_REMEMBERED else character_class.__wrapped__
            regex = self._classes[members, flags] = make(codes.IN, members, flags)
        return regex

    def _check_lookbehind(self, body: Any, flags: int) -> None:
        shortest, longest = body.getwidth()
        if shortest != longest:
            offset = _find(self._pattern, flags, "lookbehind", self._lookbehinds)
            raise _error(self._pattern, "bad regular expression: a lookbehind must have one width", offset)
        self._lookbehinds += 1


def _joined(parts: list[ir.Regex]) -> ir.Regex:
    """A sequence, with each run of literal characters as one str."""
    runs: list[ir.Regex] = []
    for literal, run in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        listed: list[Any] = list(run)
        runs += ["".join(listed)] if literal else listed
    return ir.seq(*runs) if runs else ""


def _anchor(kind: Any, flags: int, first: bool, last: bool) -> ir.Regex:
    if kind is codes.AT_NON_BOUNDARY:
        letter = word(flags)
        outside = ir.seq(ir.behind(letter, positive=False), ir.ahead(letter, positive=False), _SOME_TEXT)
        return ir.alt(ir.seq(ir.behind(letter), ir.ahead(letter)), outside)
    if kind is codes.AT_BEGINNING or kind is codes.AT_BEGINNING_STRING:
        return "" if first else _LINE_START if kind is codes.AT_BEGINNING and flags & _MULTILINE else ir.TEXT_START
    if last:
        return ""
    return ir.TEXT_END if kind is codes.AT_END_STRING else _LINE_END if flags & _MULTILINE else _LAST_LINE_END


def _boundary(flags: int, before: list[Any], after: list[Any]) -> ir.Regex:
    """`\\b`. Beside a keyword, where it usually stands, one side is known and only the other needs a look."""
    letter = word(flags)
    none_ahead, none_behind = ir.ahead(letter, positive=False), ir.behind(letter, positive=False)
    for nodes, other_side in (before, none_ahead), (after, none_behind):
        if any(operator is codes.LITERAL and code < 128 and chr(code).isalnum() for operator, code in nodes):
            return other_side
    return ir.alt(ir.seq(ir.behind(letter), none_ahead), ir.seq(none_behind, ir.ahead(letter)))


def _find(pattern: str, flags: int, construct: str, skipped: int = 0) -> int:
    scanner = re.compile(_CONSTRUCTS + (r"| \#[^\n]*" if flags & _VERBOSE else ""), re.VERBOSE | re.DOTALL)
    offsets = [found.start(construct) for found in scanner.finditer(pattern) if found.lastgroup == construct]
    return offsets[skipped] if skipped < len(offsets) else 0


def _place(pattern: str, offset: int) -> str:
    return f"position {offset} of the pattern:\n{Source(pattern).quote(offset)}"


def _error(pattern: str, problem: str, offset: int) -> GrammarError:
    return GrammarError(f"{visible(problem)}, at {_place(pattern, offset)}")
