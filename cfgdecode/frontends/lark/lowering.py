"""From Lark's definitions to a program, for Lark's Earley parser with a dynamic lexer.

Optionals and repeats become rules of their own. Lark would multiply them out.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import lark
from lark.grammar import Symbol
from lark.lexer import PatternStr

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.definitions import UNNAMED, Definitions
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.terminals import Patterns, expression_of, repeat_counts
from cfgdecode.frontends.ranges import RangeCount

MAX_TEMPLATE_SYMBOLS = 100_000  # That templates expand to. One that wraps its own argument never ends.
_COUNTED = "value", "expansion"  # An alternative counts too, since it may be empty.

Argument = ir.Symbol | str  # A str names a template.


class _Scope(NamedTuple):
    rule: str
    arguments: dict[str, Argument]


class _Terminal(NamedTuple):
    regex: ir.Regex
    is_string: bool  # Then it has one length, and so only one place to end.
    place: str


class Lowering:
    """Only what the start rules reach is lowered, so that, as in Lark, an unused terminal can be anything.

    Each declared name in `bound` becomes the terminal (name, ir.PART), for the caller to put a part in.
    """

    def __init__(self, definitions: Definitions, options: Options, bound: Collection[str] = ()) -> None:
        self._definitions, self._ignored, self._origins = definitions
        self.regex_terminals: dict[str, str] = {}  # The pattern of each terminal in use that is no plain string.
        self._options, self._loaded, self._place = options, definitions, definitions.place
        definitions.check_starts(options.start, options.source_path)
        self._bound = bound
        self._check_bound()
        self._ending = ir.EARLY_END if options.lexer == "dynamic_complete" else ir.MATCH_END
        self._builder = ir.Builder()
        self._patterns, self._range_count = Patterns(), RangeCount()
        self._template_symbols = 0
        self._terminals: dict[str, _Terminal] = {}  # By name, or by a literal's spelling.
        self._terminal_symbols: dict[int, ir.Symbol] = {}
        self._rules: dict[tuple[str, tuple[Argument, ...]], ir.Symbol] = {}
        self._waiting: list[tuple[str, tuple[Argument, ...]]] = []

    def program(self) -> ir.Program:
        start = self._builder.rule(*[(self._start(name),) for name in self._options.start])
        while self._waiting:
            name, arguments = key = self._waiting.pop()
            definition = self._definitions[name]
            scope = _Scope(name, dict(zip(definition.params, arguments, strict=True)))
            self._builder.define(self._rules[key], self._alternatives(definition.tree, scope))
        ignored = [self._terminal_symbol(self._named_terminal(name), ir.MATCH_END) for name in self._ignored]
        return self._builder.build(start, dict.fromkeys(ignored))

    def _check_bound(self) -> None:
        for name in self._bound:
            if name not in self._definitions:
                raise GrammarError(f"declared binds {name!r:.80}, but the grammar does not %declare that name")
            if self._definitions[name].tree is not None:
                raise GrammarError(f"declared binds a name that the grammar defines: {self._place(name)}")
            if name in self._ignored:
                raise GrammarError(f"a bound name cannot be ignored: {self._place(name)}")

    def _start(self, name: str) -> ir.Symbol:
        symbol = self._rule(name, (), name)
        self._builder.places[symbol] = f"the rule {self._place(name)}"
        return symbol

    def _rule(self, name: str, arguments: tuple[Argument, ...], user: str) -> ir.Symbol:
        if name in self._bound and not arguments:
            return self._builder.terminal(name, ir.PART)
        key = name, arguments
        if key not in self._rules:
            definition = self._definitions[name]
            if definition.tree is None:
                raise GrammarError(f"nothing defines the declared rule {self._place(name)}")
            if len(arguments) != len(definition.params):
                problem = f"{name} takes {len(definition.params)} template arguments, not {len(arguments)}"
                raise GrammarError(f"{problem}, in {self._place(user, self._offset_of(name, user))}")
            if arguments:
                self._template_symbols += sum(node.data in _COUNTED for node in definition.tree.iter_subtrees())
            if self._template_symbols > MAX_TEMPLATE_SYMBOLS:
                problem = f"templates expand past the limit of {MAX_TEMPLATE_SYMBOLS:,} symbols"
                raise LimitExceeded(f"{problem}, in {self._place(user)}")
            self._rules[key] = self._builder.declare()
            self._waiting.append(key)
        return self._rules[key]

    def _alternatives(self, tree: Any, scope: _Scope) -> list[tuple[ir.Symbol, ...]]:
        """Those that are one string become one terminal together: the parser then has one item to track, not many."""
        alternatives, strings = [], []
        for option in tree.children:
            if option.data == "expansions":  # What %extend added.
                alternatives += self._alternatives(option, scope)
                continue
            items = (option.children[0] if option.data == "alias" else option).children
            terminal = self._as_terminal(items[0], scope) if len(items) == 1 else None
            if terminal and terminal.is_string:
                strings.append(terminal)
            else:
                alternatives.append(tuple([symbol for item in items for symbol in self._symbols(item, scope)]))
        if strings:
            merged = _Terminal(ir.alt(*[string.regex for string in strings]), True, strings[0].place)
            alternatives.append((self._terminal_symbol(merged, ir.ANY_END),))
        return list(dict.fromkeys(alternatives))

    def _symbols(self, item: Any, scope: _Scope) -> tuple[ir.Symbol, ...]:
        if terminal := self._as_terminal(item, scope):
            if id(terminal) not in self._terminal_symbols:  # Finding a large expression again means hashing all of it.
                self._terminal_symbols[id(terminal)] = self._terminal_symbol(terminal, self._ending)
            return (self._terminal_symbols[id(terminal)],)
        item = _unwrapped(item)
        if isinstance(item, Symbol):
            argument = scope.arguments.get(item.name, item.name)
            return (self._rule(argument, (), scope.rule) if isinstance(argument, str) else argument,)
        first, *rest = item.children
        if item.data == "template_usage":
            template = scope.arguments.get(first.name, first.name)
            if not isinstance(template, str):
                raise GrammarError(f"{first.name} is no template, in {self._place(scope.rule)}")
            return (self._rule(template, tuple([self._argument(each, scope) for each in rest]), scope.rule),)
        if item.data == "expansions":
            alternatives = self._alternatives(item, scope)
            return alternatives[0] if len(alternatives) == 1 else (self._builder.rule(*alternatives),)
        try:
            least, most = (0, 1) if item.data == "maybe" else repeat_counts(rest)
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"{error}, in {self._loaded.place_of(rest[0], scope.rule)}") from None
        is_group = isinstance(first, lark.Tree) and first.data == "expansions"
        body = self._alternatives(first, scope) if is_group else [self._symbols(first, scope)]
        if (least, most) == (0, 1):
            return (self._builder.rule(*dict.fromkeys([(), *body])),)
        return (self._builder.repeat(self._builder.rule(*body), least, most),)

    def _argument(self, item: Any, scope: _Scope) -> Argument:
        symbol = _unwrapped(item)
        if isinstance(symbol, Symbol):
            if symbol.name in scope.arguments:
                return scope.arguments[symbol.name]
            if self._definitions[symbol.name].params:
                return str(symbol.name)
        return self._symbols(item, scope)[0]

    def _as_terminal(self, item: Any, scope: _Scope) -> _Terminal | None:
        item = _unwrapped(item)
        if isinstance(item, Symbol):
            return self._named_terminal(item.name) if item.is_term and item.name not in self._bound else None
        if item.data not in ("literal", "range"):
            return None
        spelling = "..".join(item.children)
        if spelling not in self._terminals:
            place = self._loaded.place_of_literal(item, scope.rule)
            self._terminals[spelling] = self._terminal(item, spelling, place)
        return self._terminals[spelling]

    def _named_terminal(self, name: str) -> _Terminal:
        if name not in self._terminals:
            tree = self._definitions[name].tree
            if tree is None:
                raise GrammarError(f"nothing supplies the declared terminal {self._place(name)}")
            self._terminals[name] = self._terminal(tree, name, self._place(name))
        return self._terminals[name]

    def _terminal(self, tree: Any, name: str, place: str) -> _Terminal:
        try:
            pattern = self._patterns.of(tree)
            regex = expression_of(pattern, self._options.g_regex_flags, self._range_count)
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"cannot use {place}\n{error}") from None
        is_string = isinstance(pattern, PatternStr) or isinstance(regex, str)
        if not is_string:
            self.regex_terminals[f"%ignore {pattern!r}" if name.startswith(UNNAMED) else name] = pattern.to_regexp()
        return _Terminal(regex, is_string, place)

    def _terminal_symbol(self, terminal: _Terminal, end_rule: int) -> ir.Symbol:
        symbol = self._builder.terminal(terminal.regex, ir.ANY_END if terminal.is_string else end_rule)
        self._builder.places.setdefault(symbol, terminal.place)
        return symbol

    def _offset_of(self, name: str, rule: str) -> int | None:
        return self._origins[rule].of_use(name) if rule in self._origins else None


def _unwrapped(item: Any) -> Any:
    return item.children[0] if isinstance(item, lark.Tree) and item.data == "value" else item
