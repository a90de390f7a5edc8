"""From the tree of a Lark terminal to its pattern, joined by Lark itself, and on to an expression."""

from typing import Any

import lark
from lark import load_grammar
from lark.lexer import Pattern, PatternStr

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.memos import Memo
from cfgdecode.frontends.ranges import RangeCount
from cfgdecode.frontends.regex import Lowered, lower_pattern
from cfgdecode.frontends.sources import huge_count, visible
from cfgdecode.limits import call_limits

_LITERALS: Any = load_grammar.PrepareLiterals()
_JOINER: Any = load_grammar.TerminalTreeToPattern()
_expressions: Memo[Lowered] = Memo()


class Patterns:
    """Those of one grammar's terminals, which share subtrees. Errors do not say where they are."""

    def __init__(self) -> None:
        self._known: dict[int, Pattern] = {}
        self._handed_out: set[int] = set()
        self._room = call_limits().source_size // 4  # For copies, of which a few lines can ask for gigabytes.

    def of(self, tree: Any) -> Pattern:
        waiting = [tree]
        while waiting:
            node = waiting.pop()
            unknown = [each for each in node.children if isinstance(each, lark.Tree) and id(each) not in self._known]
            if unknown:
                waiting += node, *unknown
            elif id(node) not in self._known:
                self._known[id(node)] = self._new(node)
        pattern = self._known[id(tree)]
        if id(pattern) in self._handed_out:  # Under another name, it is lowered again.
            self._count_copies([pattern])
        self._handed_out.add(id(pattern))
        return pattern

    def _count_copies(self, patterns: list[Pattern]) -> None:
        self._room -= sum(len(pattern.value) for pattern in patterns)
        if self._room < 0:
            limit = f"a quarter of the limit source_size ({call_limits().source_size:,})"
            raise LimitExceeded(f"what is pasted into the grammar's terminals is past {limit}")

    def _new(self, tree: Any) -> Any:
        if tree.data == "pattern":
            return tree.children[0]
        if tree.data in ("literal", "range"):
            return literal_pattern(tree)
        if tree.data == "alias":
            raise GrammarError("a terminal cannot have an alias")
        parts = [self._known[id(child)] if isinstance(child, lark.Tree) else child for child in tree.children]
        patterns = [part for part in parts if isinstance(part, Pattern)]
        if len(parts) > 1 or tree.data == "maybe":
            self._count_copies(patterns)
        if tree.data == "expr" and len(parts) > 2:
            repeat_counts(parts[1:])
        try:
            return getattr(_JOINER, tree.data)(parts)
        except Exception as error:  # Lark measures alternatives with `re` or `regex`, and lets their errors out.
            for pattern in patterns:
                lower_pattern(pattern.to_regexp())
            raise GrammarError(f"Lark cannot read it: {visible(str(error))}") from None


def expression_of(pattern: Pattern, flags: int, range_count: RangeCount) -> ir.Regex:
    if isinstance(pattern, PatternStr) and pattern.value.isascii() and pattern.value and not (flags or pattern.flags):
        return pattern.value
    text = pattern.to_regexp()
    key = text, flags, call_limits()
    lowered = _expressions.known.get(key)
    if lowered is None:
        lowered = _lowered(text, flags)
        _expressions.keep(key, lowered, len(text) + lowered.ranges)
    range_count.add(lowered.ranges)
    return lowered.regex


def _lowered(pattern: str, flags: int) -> Lowered:
    lowered = lower_pattern(pattern, flags)
    if not lowered.shortest:
        raise GrammarError(
            "it can match the empty text, which Lark does not allow; make it match more, and add ? where it is used"
        )
    return lowered


def repeat_counts(operator: list[Any]) -> tuple[int, int | None]:
    """The least and the most that `?`, `*`, `+`, `~n` or `~n..m` allow."""
    if operator[0] != "~":
        return int(operator[0] == "+"), 1 if operator[0] == "?" else None
    if any(len(count) > 20 or int(count) >= ir.MAX_COUNT for count in operator[1:]):
        raise huge_count()
    least, most = int(operator[1]), int(operator[-1])
    if not 0 <= least <= most:
        raise GrammarError(f"~{'..'.join(operator[1:])} is no range of counts")
    return least, most


def literal_pattern(tree: Any) -> Any:
    text = tree.children[0].value
    if tree.data == "literal" and text[-1] == '"' and len(text) > 2 and "\\" not in text and text.isprintable():
        return PatternStr(text[1:-1], raw=text)  # Lark would have Python evaluate it, which takes far longer.
    try:
        return getattr(_LITERALS, tree.data)(*tree.children).children[0]
    except AssertionError:
        raise GrammarError("each end of a range must be one character") from None
    except (lark.GrammarError, ValueError) as error:
        problem = error.args[-1]
        message = f"bad escape: {problem.msg}" if isinstance(problem, SyntaxError) else str(problem)
        raise GrammarError(visible(message)) from None
