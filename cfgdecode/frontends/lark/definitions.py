"""A loaded Lark grammar, and the checks on the names in it.

Lark has these checks too. But its errors have no place, and it takes exponential time over terminals that share parts.
"""

# mypy: allow-untyped-calls

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import lark
from lark import load_grammar
from lark.grammar import Symbol
from lark.load_grammar import Definition
from lark.tree import SlottedTree, Tree

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.lark.syntax import find_name
from cfgdecode.frontends.sources import Source, visible

UNNAMED = "__IGNORE"  # How Lark names what an %ignore spells out.


class Origin(NamedTuple):
    source: Source
    offset: int

    def of_use(self, name: str) -> int:
        """The offset of the first use of `name` from here on. An import has put a prefix before it, perhaps."""
        for spelling in name, name.rpartition("__")[2]:
            if (offset := find_name(self.source, spelling, self.offset)) is not None:
                return offset
        return self.offset


class Definitions(NamedTuple):
    """Lark's own trees. Once resolved, a terminal's tree holds the trees of the terminals that it names."""

    by_name: dict[str, Definition]
    ignored: list[str]
    origins: dict[str, Origin]  # Empty for a `lark.Lark` object.

    def resolve_terminals(self) -> None:
        seen: set[int] = set()
        needs: dict[str, set[str]] = {}
        uses = []
        for name, definition in self.by_name.items():
            for use in uses_in(definition.tree, seen) if definition.is_term else ():
                used = use.children[0]
                if not used.is_term:
                    raise self._error(f"a terminal cannot use the rule '{used.name}'", name, used.name)
                if used.name not in self.by_name or self.by_name[used.name].tree is None:
                    raise self._error(f"terminal '{used.name}' used but not defined", name, used.name)
                needs.setdefault(name, set()).add(used.name)
                uses.append(use)
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            name = min(error.args[1])
            raise self._error(f"terminal '{name}' is recursive, which only a rule may be", name, name) from None
        for use in uses:
            use.children[0] = self.by_name[use.children[0].name].tree

    def check_rules(self) -> None:
        for name, definition in self.by_name.items():
            parameters = definition.params
            for index, parameter in enumerate(parameters):
                if parameter in self.by_name or parameter in parameters[:index]:
                    raise self._error(f"the name of the template parameter '{parameter}' is taken", name, parameter)
            passed: set[int] = set()  # A template's bare name can be the argument of another.
            for use in () if definition.is_term else uses_in(definition.tree, set()):
                used, *arguments = use.children
                passed.update(id(argument) for argument in arguments if isinstance(argument.children[0], Symbol))
                if used.name in parameters:
                    continue
                if used.name not in self.by_name:
                    kind = "terminal" if used.is_term else "template" if arguments else "rule"
                    raise self._error(f"{kind} '{used.name}' used but not defined", name, used.name)
                wanted = len(self.by_name[used.name].params)
                if len(arguments) != wanted and id(use) not in passed:
                    problem = f"{used.name} takes {wanted} template arguments, not {len(arguments)}"
                    raise self._error(problem, name, used.name)

    def check_starts(self, names: Iterable[str], path: Any) -> None:
        rules = [name for name, each in self.by_name.items() if not (each.is_term or each.params)]
        for name in names:
            if name not in rules:
                hint = f"; choose one with start=, such as {rules[0]!r}" if rules else ""
                raise GrammarError(f"{visible(str(path or 'the grammar'))} has no rule {name!r} to start from{hint}")

    def place(self, name: str, offset: int | None = None, shown: str | None = None) -> str:
        """The definition of `name`, or `offset` in the same file."""
        shown = shown or ("%ignore" if name.startswith(UNNAMED) else name)
        if name not in self.origins:
            return shown
        source, start = self.origins[name]
        return f"{shown}, at {source.place(start if offset is None else offset)}"

    def place_of(self, token: lark.Token, rule: str, shown: str | None = None) -> str:
        """Where a token of `rule` is. If %extend added it from another file, the rule has to do."""
        origin = self.origins.get(rule)
        is_there = origin and origin.source.text.startswith(token, token.start_pos)
        return self.place(rule, token.start_pos if is_there else None, shown)

    def place_of_literal(self, tree: Any, rule: str) -> str:
        spelling = "..".join(tree.children)
        return self.place_of(
            tree.children[0], rule, spelling if len(spelling) < 40 and spelling.isprintable() else "a literal"
        )

    def lark_grammar(self) -> load_grammar.Grammar:
        """What `lark.Lark` takes in place of a source."""
        items = self.by_name.items()
        rules: Any = [(name, each.params, each.tree, each.options) for name, each in items if not each.is_term]
        terminals = [(name, (each.tree, each.options)) for name, each in items if each.is_term]
        return load_grammar.Grammar(rules, terminals, self.ignored)

    def _error(self, problem: str, user: str, used: str) -> GrammarError:
        origin = self.origins[user]
        return origin.source.error(problem, origin.of_use(used))


def uses_in(tree: Any, seen: set[int]) -> Iterator[Any]:
    """Each node whose first child is a symbol: a name alone, or a template's with its arguments."""
    waiting = [] if tree is None else [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Tree) and node.children and id(node) not in seen:
            seen.add(id(node))
            if isinstance(node.children[0], Symbol):
                yield node
            waiting += node.children[::-1]


def definitions_of(parser: lark.Lark) -> Definitions:
    """What `parser` really runs, after `edit_terminals` and whatever has become of its files."""
    by_name = {each.name: Definition(True, SlottedTree("pattern", [each.pattern])) for each in parser.terminals}
    for rule in parser.rules:
        definition = by_name.setdefault(str(rule.origin.name), Definition(False, SlottedTree("expansions", [])))
        definition.tree.children.append(SlottedTree("expansion", list(rule.expansion)))
        for symbol in rule.expansion:
            if symbol.is_term and symbol.name not in by_name:
                by_name[symbol.name] = Definition(True, None)
    return Definitions(by_name, list(parser.lexer_conf.ignore), {})
