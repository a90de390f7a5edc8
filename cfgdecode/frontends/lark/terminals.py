"""From the tree of a Lark terminal to its pattern, joined by Lark itself, and on to an expression."""

from functools import lru_cache
from typing import Any

import lark
from lark import load_grammar
from lark.lexer import Pattern, PatternStr

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.regex import lower_pattern

MAX_PATTERN_LENGTH = 2**22  # Terminals are pasted into each other, so a few lines can ask for gigabytes.

_LITERALS: Any = load_grammar.PrepareLiterals()
_JOINER: Any = load_grammar.TerminalTreeToPattern()


def pattern_of(tree: Any, known: dict[int, Pattern]) -> Pattern:
    """`known` remembers the subtrees that terminals share. Errors do not say where they are."""
    if id(tree) not in known:
        known[id(tree)] = _new_pattern(tree, known)
    return known[id(tree)]


def expression_of(pattern: Pattern, flags: int) -> ir.Regex:
    if isinstance(pattern, PatternStr) and pattern.value.isascii() and pattern.value and not (flags or pattern.flags):
        return pattern.value
    return _expression(pattern.to_regexp(), flags)


@lru_cache(maxsize=256)
def _expression(pattern: str, flags: int) -> ir.Regex:
    regex, shortest = lower_pattern(pattern, flags)
    if not shortest:
        raise GrammarError(
            "it can match the empty text, which Lark does not allow; make it match more, and add ? where it is used"
        )
    return regex


def _new_pattern(tree: Any, known: dict[int, Pattern]) -> Any:
    if tree.data == "pattern":
        return tree.children[0]
    if tree.data in ("literal", "range"):
        return _literal(tree)
    if tree.data == "alias":
        raise GrammarError("a terminal cannot have an alias")
    if tree.data == "template_usage":
        raise GrammarError("a terminal cannot use a template")
    parts = [pattern_of(child, known) if isinstance(child, lark.Tree) else child for child in tree.children]
    patterns = [part for part in parts if isinstance(part, Pattern)]
    if sum(len(pattern.value) for pattern in patterns) > MAX_PATTERN_LENGTH:
        raise LimitExceeded(f"its pattern is longer than the limit of {MAX_PATTERN_LENGTH:,} characters")
    if tree.data == "expr" and len(parts) > 2:
        repeat_counts(parts[1:])
    try:
        return getattr(_JOINER, tree.data)(parts)
    except Exception as error:  # Lark measures alternatives to sort them, with `re` or `regex`, and lets errors out.
        for pattern in patterns:
            lower_pattern(pattern.to_regexp())
        raise GrammarError(f"Lark cannot read it: {error}") from None


def repeat_counts(operator: list[Any]) -> tuple[int, int | None]:
    """The least and the most that `?`, `*`, `+`, `~n` or `~n..m` allow."""
    if operator[0] != "~":
        return int(operator[0] == "+"), 1 if operator[0] == "?" else None
    if any(len(count) > 20 or int(count) >= ir.MAX_COUNT for count in operator[1:]):
        raise LimitExceeded(f"a repeat count must be below the limit of {ir.MAX_COUNT:,}")
    least, most = int(operator[1]), int(operator[-1])
    if not 0 <= least <= most:
        raise GrammarError(f"~{'..'.join(operator[1:])} is no range of counts")
    return least, most


def _literal(tree: Any) -> Any:
    text = tree.children[0].value
    if tree.data == "literal" and text[-1] == '"' and len(text) > 2 and "\\" not in text and text.isprintable():
        return PatternStr(text[1:-1], raw=text)  # Lark would have Python evaluate it, which takes far longer.
    try:
        return getattr(_LITERALS, tree.data)(*tree.children).children[0]
    except AssertionError:
        raise GrammarError("each end of a range must be one character") from None
    except (lark.GrammarError, ValueError) as error:
        problem = error.args[-1]
        raise GrammarError(f"bad escape: {problem.msg}" if isinstance(problem, SyntaxError) else problem) from None
