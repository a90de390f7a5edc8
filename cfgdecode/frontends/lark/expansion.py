"""Having Lark multiply a grammar out into plain rules. Its LALR table, and so its language, depends on that form."""

# mypy: allow-untyped-calls

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import lark
from lark.grammar import Rule, Symbol
from lark.lexer import Pattern, TerminalDef

from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.definitions import Definitions, uses_in
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.terminals import Patterns, literal_pattern, repeat_counts
from cfgdecode.frontends.sources import visible

MAX_ALTERNATIVES = 20_000
MAX_SYMBOLS = 10_000  # In one alternative.
_LARK_FACTORS_REPEATS_FROM = 50
_LEAVES = "value", "literal", "range", "template_usage"

Place = Callable[[str], str]  # From a name to the words that show it in an error.


class Compiled(NamedTuple):
    """What `lark.Lark` builds its parser from."""

    terminals: Sequence[TerminalDef]
    rules: Sequence[Rule]
    ignored: Sequence[str]
    place: Place


def expand(definitions: Definitions, options: Options) -> Compiled:
    place = definitions.place
    definitions.check_starts(options.all_starts, options.source_path)
    literals = _checked_literals(definitions)
    _check_size(definitions, place)
    kept = set(options.postlex.always_accept) if options.postlex else set()
    try:
        terminals, rules, ignored = definitions.lark_grammar().compile(list(options.all_starts), kept)
    except lark.GrammarError as error:
        raise GrammarError(lark_refusal(error, definitions.by_name, place)) from None
    used = {symbol.name for rule in rules for symbol in rule.expansion if not symbol.is_term}
    if undefined := used - {rule.origin.name for rule in rules}:
        raise GrammarError(f"a template that was passed as an argument is used as a rule: {place(min(undefined))}")
    sign = {"invert": -1, None: 0}.get(options.priority, 1)
    for terminal in terminals:
        terminal.priority *= sign
    for rule in rules:  # Lark too turns a shared options object once for each of its alternatives.
        if rule.options.priority is not None:
            rule.options.priority *= sign
    unnamed = {each.name: literals.get(each.pattern) for each in terminals if each.name not in definitions.by_name}
    return Compiled(terminals, rules, ignored, lambda name: unnamed.get(name) or place(name))


def _checked_literals(definitions: Definitions) -> dict[Pattern, str]:
    """The place of each pattern that a rule spells out."""
    places: dict[Pattern, str] = {}
    for name, definition in definitions.by_name.items():
        if definition.is_term:
            continue
        if definition.tree is None:
            raise GrammarError(f"nothing defines the declared rule {definitions.place(name)}")
        for literal in definition.tree.find_pred(lambda tree: tree.data in ("literal", "range")):
            place = definitions.place_of_literal(literal, name)
            try:
                places.setdefault(literal_pattern(literal), place)
            except GrammarError as error:
                raise GrammarError(f"cannot use {place}\n{error}") from None
    return places


def _check_size(definitions: Definitions, place: Place) -> None:
    total, patterns = 0, Patterns()
    for name in _expanded(definitions):
        definition = definitions.by_name[name]
        try:
            if definition.is_term:
                patterns.of(definition.tree)
                continue
            total += _alternatives_in(definition.tree)
            if _symbols_in(definition.tree) > MAX_SYMBOLS:
                raise LimitExceeded(f"written out, as LALR needs, it passes the limit of {MAX_SYMBOLS:,} symbols")
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"cannot use {place(name)}\n{error}") from None
        if total > MAX_ALTERNATIVES:
            raise LimitExceeded(
                f"with its optionals and templates multiplied out, as LALR needs, the grammar passes the limit of "
                f'{MAX_ALTERNATIVES:,} alternatives in {place(name)}\nSplit the rule, or use parser="earley".'
            )


def _expanded(definitions: Definitions) -> Iterator[str]:
    """The name of each terminal and rule, and that of a template once for each new use. There may be no end to it."""
    by_name = definitions.by_name
    waiting: list[tuple[Any, ...]] = [(name,) for name, each in by_name.items() if each.tree and not each.params]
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
            raise GrammarError(f"{first.name} is no template of {len(use) - 1} arguments, in {definitions.place(user)}")
        if use not in numbers:
            numbers[use] = len(numbers)
            waiting.append(use)
        return numbers[use]

    for user, *arguments in waiting:
        yield user
        definition = by_name[user]
        for use in () if definition.is_term else uses_in(definition.tree, set()):
            identity(use, dict(zip(definition.params, arguments, strict=True)))


def _alternatives_in(tree: Any) -> int:
    if not isinstance(tree, lark.Tree) or tree.data in _LEAVES:
        return 1
    if tree.data in ("expansion", "expansions"):
        return (math.prod if tree.data == "expansion" else sum)(map(_alternatives_in, tree.children))
    inner = _alternatives_in(tree.children[0])
    if tree.data != "expr":
        return inner + (tree.data == "maybe")
    least, most = repeat_counts(tree.children[1:])
    if most is None or most >= _LARK_FACTORS_REPEATS_FROM:
        return 2 - least % 2 if inner <= MAX_ALTERNATIVES else inner
    return sum(min(inner, MAX_ALTERNATIVES + 1) ** count for count in range(least, most + 1))


def _symbols_in(tree: Any) -> int:
    """Those of the longest alternative."""
    if not isinstance(tree, lark.Tree) or tree.data in _LEAVES:
        return 1
    if tree.data in ("expansion", "expansions"):
        counts = map(_symbols_in, tree.children)
        return max(counts) if tree.data == "expansions" else sum(counts)
    most = repeat_counts(tree.children[1:])[1] if tree.data == "expr" else 1
    return _symbols_in(tree.children[0]) * (most if most and most < _LARK_FACTORS_REPEATS_FROM else 1)


def lark_refusal(error: Exception, names: Iterable[str], place: Place) -> str:
    known = {name.partition("{")[0] for name in names}
    # The rule that Lark makes for a repeat in `x` is called like `__x_star_0`, and a use of a template `x{y}`.
    words = re.findall(r"(?:<|Rule )(?:__(\w+?)(?:_star_|_plus_|_repeat_|\{)|(\w+))", str(error))
    named = next((word for word in map("".join, words) if word in known), None)
    message = visible(str(error).partition("\n    collision occurred")[0].strip())
    return f"Lark cannot build an LALR parser: {message}" + (f"\nSee {place(named)}" if named else "")
