"""Has Lark expand a grammar into plain rules. Its LALR table, and so its language, depends on that form."""

# mypy: allow-untyped-calls

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import lark
from lark import load_grammar
from lark.grammar import Rule, Symbol
from lark.lexer import TerminalDef

from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.definitions import Definitions, errors_at
from cfgdecode.frontends.lark.larks_trees import LarksTrees
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.source_text.sources import visible

MAX_ALTERNATIVES = 20_000
MAX_SYMBOLS = 10_000  # In one alternative.
_LARK_FACTORS_REPEATS_FROM = 50
_LEAVES = "value", "template_usage"

Place = Callable[[str], object]  # From a name to what shows it in an error.


class Compiled(NamedTuple):
    """What `lark.Lark` builds its parser from."""

    terminals: Sequence[TerminalDef]
    rules: Sequence[Rule]
    ignored: Sequence[str]
    place: Place


@contextmanager
def errors_of_regex() -> Iterator[None]:
    """Lark hands a pattern to the regex package, which refuses a few that `re` takes."""
    import regex

    try:
        yield
    except regex.error as error:
        raise GrammarError(f"Lark's lexer cannot compile the pattern: {visible(str(error))}") from None


def expand(definitions: Definitions, options: Options) -> Compiled:
    place = definitions.place
    definitions.check_starts(options.all_starts, options.source_path)
    trees = LarksTrees(definitions, options)
    _check_size(trees, place)
    kept = set(options.postlex.always_accept) if options.postlex else set()
    try:
        rule_list: Any = [(name, *each) for name, each in trees.rules.items()]
        grammar = load_grammar.Grammar(rule_list, list(trees.terminals.items()), definitions.ignored)
        with errors_of_regex():
            terminals, rules, ignored = grammar.compile(list(options.all_starts), kept)
    except lark.GrammarError as error:
        raise GrammarError(lark_refusal(error, definitions.by_name, place)) from None
    used = {symbol.name for rule in rules for symbol in rule.expansion if not symbol.is_term}
    if undefined := used - {rule.origin.name for rule in rules}:
        raise GrammarError(f"a template that was passed as an argument is used as a rule: {place(min(undefined))}")
    sign = {"invert": -1, None: 0}.get(options.priority, 1)
    for terminal in terminals:
        terminal.priority *= sign
    for rule in rules:  # A shared options object is negated once for each of its alternatives, as in Lark itself.
        if rule.options.priority is not None:
            rule.options.priority *= sign
    unnamed = {each.name: trees.places.get(each.pattern) for each in terminals if each.name not in definitions.by_name}
    return Compiled(terminals, rules, ignored, lambda name: unnamed.get(name) or place(name))


def _check_size(trees: LarksTrees, place: Place) -> None:
    total = 0
    for name in _expanded(trees, place):
        tree = trees.rules[name].tree
        total += _alternatives_in(tree)
        if _symbols_in(tree) > MAX_SYMBOLS:
            with errors_at(place(name)):
                raise LimitExceeded(f"written out, as Lark needs it, it passes the limit of {MAX_SYMBOLS:,} symbols")
        if total > MAX_ALTERNATIVES:
            raise LimitExceeded(
                f"with its optionals and templates multiplied out, as Lark's lexers need, the grammar passes the "
                f'limit of {MAX_ALTERNATIVES:,} alternatives in {place(name)}\nSplit the rule, or use parser="earley" '
                "with its default lexer."
            )


def _expanded(trees: LarksTrees, place: Place) -> Iterator[str]:
    """The name of each rule, and that of a template once for each new use. Recursive templates can make it endless."""
    by_name = trees.rules
    waiting: list[tuple[Any, ...]] = [(name,) for name, each in by_name.items() if not each.params]
    numbers: dict[tuple[Any, ...], int] = {}

    def identity(tree: Any, scope: dict[str, Any]) -> Any:
        first = tree.children[0]
        if isinstance(first, lark.Tree):
            return identity(first, scope)
        if not isinstance(first, Symbol):
            return tuple(tree.children)
        name = scope.get(first.name, first.name)
        if tree.data != "template_usage":
            return name
        use = name, *[identity(argument, scope) for argument in tree.children[1:]]
        if name not in by_name or len(by_name[name].params) != len(use) - 1:
            raise GrammarError(f"{first.name} is no template of {len(use) - 1} arguments, in {place(user)}")
        if use not in numbers:
            numbers[use] = len(numbers)
            waiting.append(use)
        return numbers[use]

    for user, *arguments in waiting:
        yield user
        definition = by_name[user]
        for use in _uses_in(definition.tree):
            identity(use, dict(zip(definition.params, arguments, strict=True)))


def _uses_in(tree: Any) -> list[Any]:
    """Each node whose first child is a symbol: a name alone, or a template's with its arguments."""
    return [node for node in tree.iter_subtrees_topdown() if node.children and isinstance(node.children[0], Symbol)]


def _counts(repeat: Any) -> tuple[int, int | None]:
    _, sign, *counts = repeat.children
    return (int(counts[0]), int(counts[-1])) if counts else (int(sign == "+"), 1 if sign == "?" else None)


def _alternatives_in(tree: Any) -> int:
    if not isinstance(tree, lark.Tree) or tree.data in _LEAVES:
        return 1
    if tree.data in ("expansion", "expansions"):
        return (math.prod if tree.data == "expansion" else sum)(map(_alternatives_in, tree.children))
    inner = _alternatives_in(tree.children[0])
    if tree.data != "expr":
        return inner + (tree.data == "maybe")
    least, most = _counts(tree)
    if most is None or most >= _LARK_FACTORS_REPEATS_FROM:
        return 2 - least % 2 if inner <= MAX_ALTERNATIVES else inner
    return sum(min(inner, MAX_ALTERNATIVES + 1) ** count for count in range(least, most + 1))


def _symbols_in(tree: Any) -> int:
    """The number of symbols in the longest alternative."""
    if not isinstance(tree, lark.Tree) or tree.data in _LEAVES:
        return 1
    if tree.data in ("expansion", "expansions"):
        counts = map(_symbols_in, tree.children)
        return max(counts) if tree.data == "expansions" else sum(counts)
    most = _counts(tree)[1] if tree.data == "expr" else 1
    return _symbols_in(tree.children[0]) * (most if most and most < _LARK_FACTORS_REPEATS_FROM else 1)


def lark_refusal(error: Exception, names: Iterable[str], place: Place) -> str:
    known = {name.partition("{")[0] for name in names}
    # The rule that Lark makes for a repeat in `x` is called like `__x_star_0`, and a use of a template `x{y}`.
    words = re.findall(r"(?:<|Rule )(?:__(\w+?)(?:_star_|_plus_|_repeat_|\{)|(\w+))", str(error))
    named = next((word for word in map("".join, words) if word in known), None)
    message = visible(str(error).partition("\n    collision occurred")[0].strip())
    return f"Lark cannot build an LALR parser: {message}" + (f"\nSee {place(named)}" if named else "")
