"""How a set of values is written: from nodes to rules and terminals."""

from collections.abc import Callable, Hashable, Iterable
from json.encoder import encode_basestring
from typing import Any, Protocol

from cfgdecode import ir
from cfgdecode.frontends.json_schema import punctuation
from cfgdecode.frontends.json_schema.emptiness import Emptiness
from cfgdecode.frontends.json_schema.numerals import number_regex
from cfgdecode.frontends.json_schema.scalars import is_writable, string_regex
from cfgdecode.frontends.json_schema.shapes import (
    ALL_NUMBERS,
    ANYTHING,
    STRING,
    Arrays,
    Constants,
    Node,
    Numbers,
    Objects,
    Shape,
    Source,
    Strings,
)
from cfgdecode.ir import Symbol

Symbols = tuple[Symbol, ...]
# A state's moves: what is written, if anything, and the state that follows.
Moves = list[tuple[Symbols, Hashable]]

_MAX_DEPTH = 24  # Deeper containers wait their turn, so that no schema is too deep for Python's stack.
_ANY_STRING = punctuation.quoted(ir.ANY_TEXT)
_ANY_NUMBER = number_regex(ALL_NUMBERS) or ir.NOTHING
_WORDS = ir.alt("true", "false", "null", "[]", "{}")


class ContainerSpelling(Protocol):
    def __call__(self, speller: "Speller", shape: Arrays | Objects, /) -> list[Symbols]: ...


class Speller:
    """A symbol of None stands for no text. `spell_container` gives the alternatives for an array or an object."""

    def __init__(
        self, emptiness: Emptiness, spell_container: ContainerSpelling, whitespace: str, extra_properties: bool
    ) -> None:
        self.emptiness, self.algebra = emptiness, emptiness.algebra
        self.style, self.extra_properties = punctuation.STYLES[whitespace], extra_properties
        self.builder = ir.Builder()
        self.doubtful: set[Symbol] = set()  # Symbols that may turn out to have no text.
        self.symbols: dict[Node | Shape, Symbol | None] = {}
        self._spell_container = spell_container
        self._terminals: list[tuple[ir.Regex, int]] = []
        self._terminal_symbols: dict[Hashable, Symbol] = {}
        self.comma = self.terminal(self.style.comma)
        self._open: set[Shape] = set()
        self._waiting: list[Arrays | Objects] = []

    def root(self, node: Node) -> Symbol | None:
        symbol = self.value(node)
        while self._waiting:
            self._container(self._waiting.pop())
        return symbol

    def value(self, node: Node) -> Symbol | None:
        if node in self.symbols:
            return self.symbols[node]
        if node is ANYTHING:
            return self._anything()
        shapes = node.shapes or self.algebra.shapes(node)
        if not node.shallow and isinstance(node, Source):
            self.algebra.focus = node.raw
        if len(shapes) == 1:
            symbol = self._shape(shapes[0])
        else:
            constants = [shape for shape in shapes if isinstance(shape, Constants)]
            options = [self._shape(shape) for shape in shapes if not isinstance(shape, Constants)]
            symbol = self.either([*options, self._constants(constants)])
        self.symbols[node] = symbol
        return symbol

    def either(self, symbols: Iterable[Symbol | None]) -> Symbol | None:
        options: list[Symbols] = [(symbol,) for symbol in dict.fromkeys(symbols) if symbol is not None]
        return self.rule(options) if options else None

    def rule(self, alternatives: list[Symbols]) -> Symbol:
        symbol = self.builder.rule(*alternatives)
        if self.doubtful and not any(map(self.doubtful.isdisjoint, alternatives)):
            self.doubtful.add(symbol)
        return symbol

    def terminal(self, regex: ir.Regex, key: Hashable = None) -> Symbol:
        """Terminals with the same `key` are one; by default it is the object's identity. Hashing a tree is slow."""
        count = len(self._terminals)
        symbol = self._terminal_symbols.setdefault(id(regex) if key is None else key, ~count)
        if symbol == ~count:
            self._terminals.append((regex, ir.ANY_END))
        return symbol

    def program(self, start: Symbol) -> ir.Program:
        return self.builder.build(start)._replace(terminals=tuple(self._terminals))

    def automaton(
        self, start: Hashable, moves: Callable[[Any], Moves], can_end: Callable[[Any], bool], closer: Symbol
    ) -> tuple[Symbol | None, bool]:
        """A rule for one or more elements with commas and then `closer`, and whether none at all will do.

        A move that writes nothing must lead to a state that is found later, breadth first.
        """
        builder, comma = self.builder, self.comma
        states, table = [start], {start: moves(start)}
        for state in states:
            for _, target in table[state]:
                if target not in table:
                    self.algebra.spend(4)
                    table[target] = moves(target)
                    states.append(target)
            self.algebra.spend(len(table[state]))
        ending: set[Hashable] = set()
        for state in reversed(states):
            if can_end(state) or any(target in ending for written, target in table[state] if not written):
                ending.add(state)
        if not ending:
            return None, False
        more = {state: builder.declare() for state in states}

        def after(state: Hashable) -> Symbols:
            if state not in ending:
                return comma, more[state]
            return (builder.rule((closer,), (comma, more[state])) if table[state] else closer,)

        for state, rule in more.items():
            builder.define(rule, [(*text, *after(to)) if text else (more[to],) for text, to in table[state]])
        if any(not self.doubtful.isdisjoint(text) for state in states for text, _ in table[state]):
            self.doubtful.add(more[start])
        return more[start], start in ending

    def _anything(self) -> Symbol:
        """Spelled out, since every open object needs it."""
        builder, terminal, style = self.builder, self.terminal, self.style
        value, items, members = builder.declare(), builder.declare(), builder.declare()
        key = terminal(style.any_key)
        builder.define(items, [(value,), (items, self.comma, value)])
        builder.define(members, [(key, value), (members, self.comma, key, value)])
        alternatives = [
            (terminal(style.open_object), members, terminal(style.close_object)),
            (terminal(style.open_array), items, terminal(style.close_array)),
            (terminal(_ANY_STRING, (STRING, id(ir.ANY_TEXT))),),
            (terminal(_ANY_NUMBER),),
            (terminal(_WORDS),),
        ]
        self.symbols[ANYTHING] = value
        return builder.define(value, alternatives)

    def _shape(self, shape: Shape) -> Symbol | None:
        if shape in self.symbols:
            return self.symbols[shape]
        if isinstance(shape, Strings):
            regex = string_regex(shape)
            symbol = None if regex is None else self.terminal(punctuation.quoted(regex), (STRING, id(regex)))
        elif isinstance(shape, Numbers):
            regex = number_regex(shape)
            symbol = None if regex is None else self.terminal(regex)
        elif isinstance(shape, Constants):
            symbol = self._constants([shape])
        elif shape in self._open or len(self._open) == _MAX_DEPTH:
            symbol = self.builder.declare()
            self.doubtful.add(symbol)
            if shape not in self._open:
                self._waiting.append(shape)
        else:
            symbol = self._container(shape)
        self.symbols[shape] = symbol
        return symbol

    def _constants(self, shapes: list[Constants]) -> Symbol | None:
        texts: list[str] = []
        for shape in shapes:
            if shape.kind != STRING:
                texts += map(punctuation.constant, shape.values.values())
            else:
                plain = "".join(shape.values).isascii()
                texts += map(encode_basestring, shape.values if plain else filter(is_writable, shape.values))
        return self.terminal(regex := ir.alt(*texts), (regex,)) if texts else None

    def _container(self, shape: Arrays | Objects) -> Symbol | None:
        self._open.add(shape)
        alternatives = self._spell_container(self, shape)
        self._open.remove(shape)
        declared = self.symbols.get(shape)
        if declared is None:
            return self.rule(alternatives) if alternatives else None
        if any(map(self.doubtful.isdisjoint, alternatives)):
            self.doubtful.remove(declared)
        return self.builder.define(declared, alternatives)
