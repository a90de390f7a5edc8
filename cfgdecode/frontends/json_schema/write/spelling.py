"""Turns a set of JSON values into rules and terminals. Arrays and objects have modules of their own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from json.encoder import encode_basestring
from typing import Any, NamedTuple, Protocol

from cfgdecode import ir
from cfgdecode.errors import CfgdecodeError, GrammarError
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.sets.emptiness import Emptiness
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, sole_program, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_INTEGERS,
    ALL_NUMBERS,
    ALL_STRINGS,
    ANYTHING,
    ENDLESS,
    STRING,
    Arrays,
    Constants,
    Disputed,
    Node,
    Numbers,
    Objects,
    Shape,
    Source,
    Strings,
)
from cfgdecode.frontends.json_schema.write import punctuation
from cfgdecode.frontends.json_schema.write.numerals import number_regex
from cfgdecode.ir import Symbol

Symbols = tuple[Symbol, ...]
# A state's moves: what is written, and the state that follows.
Moves = list[tuple[Symbols, Hashable]]

_MAX_DEPTH = 24  # Deeper containers are queued, so that no schema is too deep for Python's stack.
# The cost of a range of non-integers. Its expression is large, and a negated enum has one for each value.
_STEPS_PER_RANGE = 80
_ANY_NUMBER = number_regex(ALL_NUMBERS) or ir.NOTHING
_ANY_INTEGER = number_regex(ALL_INTEGERS) or ir.NOTHING
_WORDS = ir.alt("true", "false", "null", "[]", "{}")


class ContainerSpelling(Protocol):
    def __call__(self, speller: "Speller", shape: Arrays | Objects, /) -> list[Symbols]: ...


class Options(NamedTuple):
    """The options of `Grammar.from_json_schema` that choose among the valid texts."""

    extra_properties: bool = False
    whitespace: str = "flexible"
    key_order: str = "flexible"
    excluded: tuple[str, ...] = ()  # Texts that may not appear in the written form of any string or key.


@dataclass
class Searches:
    """The state of the searches in examples.py, for one schema."""

    found: dict[Node, list[str]] = field(default_factory=dict)
    exhausted: set[Node] = field(default_factory=set)  # Nodes that have no more values than were found.
    under_way: set[Node] = field(default_factory=set)
    cut_short: int = 0  # How often a search has reached a node that it was already searching.


class Speller:
    """Builds the program for one schema. Where a method returns None for a symbol, no text can be written.

    `spell_container` gives the alternatives for an array or an object. `intended_kinds` comes from read/intent.py.
    """

    def __init__(
        self,
        emptiness: Emptiness,
        spell_container: ContainerSpelling,
        intended_kinds: Callable[[Node], frozenset[int]],
        options: Options,
    ) -> None:
        self.emptiness, self.algebra = emptiness, emptiness.algebra
        self.options, self.style = options, punctuation.STYLES[options.whitespace]
        self.searches = Searches()
        self.example_symbols: dict[tuple[Symbol, ir.Examples], Symbol] = {}
        self.builder = ir.Builder()
        # Symbols that may derive no text, since they use a rule that is not defined yet.
        self.unresolved: set[Symbol] = set()
        self.symbols: dict[Node | Shape, Symbol | None] = {}
        self._spell_container, self._intended_kinds = spell_container, intended_kinds
        self._terminals: list[tuple[ir.Regex, int]] = []
        self._terminal_symbols: dict[Hashable, Symbol] = {}
        self.comma = self.terminal(self.style.comma)
        self._open: set[Shape] = set()
        self._waiting: list[Arrays | Objects] = []
        self.any_string = self.quoted(ir.ANY_TEXT) if options.excluded else punctuation.ANY_STRING

    def quoted(self, value: ir.Regex) -> ir.Regex:
        if not self.options.excluded:
            return punctuation.quoted(value)
        holding = ir.seq(ir.ANY_TEXT, ir.alt(*self.options.excluded), ir.ANY_TEXT)
        return ir.seq('"', ir.without(ir.json_body(value), holding), '"')

    def can_write(self, text: str) -> bool:
        """Whether a constant or a declared key can be written. Each of those has only one spelling."""
        excluded = self.options.excluded
        return is_writable(text) and not (excluded and any(x in encode_basestring(text)[1:-1] for x in excluded))

    def compact_copy(self) -> "Speller":
        """A speller of the same values without whitespace, which builds a separate program."""
        options = self.options._replace(whitespace="compact")
        copy = Speller(self.emptiness, self._spell_container, self._intended_kinds, options)
        copy.searches = self.searches
        return copy

    def intended_shapes(self, node: Node) -> list[Shape]:
        shapes = self.algebra.sure_shapes(node)
        if self.options.extra_properties or node.shallow or not (kinds := self._intended_kinds(node)):
            return shapes
        return [shape for shape in shapes if shape.kind in kinds]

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
        try:
            shapes = node.shapes or self.algebra.shapes(node)
            if not node.shallow and isinstance(node, Source):
                self.algebra.budget.focus = node.raw
            symbol = self._shape(shapes[0]) if len(shapes) == 1 else self._union(self.intended_shapes(node))
            if symbol is None and len(shapes) > 1:
                symbol = self._union(shapes)
            if symbol is None and isinstance(node, Source):
                self._refuse_if_disputed(node)
        # It comes from code that knows no schema, such as the core, so the place is added here.
        except CfgdecodeError as error:
            if isinstance(node, Source):
                raise Fault(node.raw, why=str(error), error=type(error)) from None
            raise
        self.symbols[node] = symbol
        return symbol

    def rule(self, alternatives: list[Symbols]) -> Symbol:
        symbol = self.builder.rule(*alternatives)
        if self.unresolved and not any(map(self.unresolved.isdisjoint, alternatives)):
            self.unresolved.add(symbol)
        return symbol

    def terminal(self, regex: ir.Regex, key: Hashable = None) -> Symbol:
        """Terminals with the same `key` share a symbol.

        The default key is `id(regex)`, since hashing a tree is slow.
        """
        if key is None:
            key = id(regex)
        if key in self._terminal_symbols:
            return self._terminal_symbols[key]
        symbol = self._terminal_symbols[key] = ~len(self._terminals)
        self._terminals.append((regex, ir.ANY_END))
        return symbol

    def with_role(self, regex: ir.Regex, end_rule: int) -> Symbol:
        if end_rule == ir.ANY_END:
            return self.terminal(regex)
        if end_rule == ir.OPENS_FREE_TEXT and self.options.excluded:  # More letters may be just what is excluded.
            end_rule = ir.OPENS_RESTRICTED
        symbol = self.terminal(regex, (id(regex), end_rule, None))
        self._terminals[~symbol] = regex, end_rule
        return symbol

    def colon_after_new(self) -> Symbol:
        return self.with_role(self.style.colon, ir.AFTER_NEW)

    def program(self, start: Symbol) -> ir.Program:
        return ir.Program(tuple(self._terminals), *self.builder.build(start)[1:])

    def automaton(
        self,
        start: Hashable,
        moves: Callable[[Any], Moves],
        can_end: Callable[[Any], bool],
        comma: Symbol,
        closer: Symbol,
    ) -> tuple[Symbol | None, bool]:
        """A rule for one or more elements, with commas and then `closer`; and whether zero elements are allowed too."""
        builder = self.builder
        states, table = [start], {start: moves(start)}
        for state in states:
            for _, target in table[state]:
                if target not in table:
                    self.algebra.spend(4)
                    table[target] = moves(target)
                    states.append(target)
            self.algebra.spend(len(table[state]))
        ending = set(filter(can_end, states))
        if not ending:
            return None, False
        more = {state: builder.declare() for state in states}

        def after(state: Hashable) -> Symbols:
            if state not in ending:
                return comma, more[state]
            return (builder.rule((closer,), (comma, more[state])) if table[state] else closer,)

        for state, rule in more.items():
            builder.define(rule, [(*text, *after(to)) for text, to in table[state]])
        if any(not self.unresolved.isdisjoint(text) for state in states for text, _ in table[state]):
            self.unresolved.add(more[start])
        return more[start], start in ending

    def _refuse_if_disputed(self, node: Source) -> None:
        """Raises for a subschema with only disputed values.

        Otherwise an optional property would be dropped silently.
        """
        disputed = [shape for shape in self.algebra.shapes(node) if isinstance(shape, Disputed)]
        if disputed and not self.algebra.sure_shapes(node) and not self.emptiness.is_empty(node):
            why = (
                f"nothing satisfies it both for a validator that knows this {disputed[0].keyword} and for one that "
                "does not. Use anyOf in place of oneOf, or state the limit in standard keywords, such as maximum"
            )
            raise Fault(node.raw, why=why)

    def _anything(self) -> Symbol:
        """The rule for any JSON value. It is written by hand for speed, since every open object needs it."""
        builder, terminal, style = self.builder, self.terminal, self.style
        value, items, members = builder.declare(), builder.declare(), builder.declare()
        member = terminal(self.any_string), self.colon_after_new(), value
        builder.define(items, [(value,), (items, self.comma, value)])
        builder.define(members, [member, (members, self.comma, *member)])
        alternatives = [
            (self.with_role(style.open_object, ir.OPENS_FREE_TEXT), members, terminal(style.close_object)),
            (terminal(style.open_array), items, terminal(style.close_array)),
            (terminal(self.any_string),),
            (terminal(_ANY_NUMBER),),
            (terminal(_WORDS),),
        ]
        self.symbols[ANYTHING] = value
        return builder.define(value, alternatives)

    def _union(self, shapes: list[Shape]) -> Symbol | None:
        symbols = [self._shape(shape) for shape in shapes if not isinstance(shape, Constants)]
        symbols.append(self._constants([shape for shape in shapes if isinstance(shape, Constants)]))
        options: list[Symbols] = [(symbol,) for symbol in dict.fromkeys(symbols) if symbol is not None]
        return self.rule(options) if options else None

    def _shape(self, shape: Shape) -> Symbol | None:
        if shape in self.symbols:
            return self.symbols[shape]
        if shape is ALL_STRINGS:
            symbol: Symbol | None = self.terminal(self.any_string)
        elif shape is ALL_NUMBERS or shape is ALL_INTEGERS:
            symbol = self.terminal(_ANY_NUMBER if shape is ALL_NUMBERS else _ANY_INTEGER)
        elif isinstance(shape, Strings) and (program := sole_program(shape)):
            if self.options.excluded:
                raise GrammarError("a string that follows a grammar with rules cannot be kept from holding a marker")
            quote = self.terminal('"')
            symbol = self.rule([(quote, self.with_role(program, ir.JSON_PART), quote)])
        elif isinstance(shape, Strings):
            regex = string_regex(shape)
            symbol = None if regex is None else self.terminal(self.quoted(regex), (STRING, id(regex)))
        elif isinstance(shape, Numbers):
            regex = number_regex(shape)
            if not shape.integer and id(regex) not in self._terminal_symbols:
                self.algebra.spend(_STEPS_PER_RANGE)
            symbol = None if regex is None else self.terminal(regex)
        elif isinstance(shape, Constants):
            symbol = self._constants([shape])
        elif isinstance(shape, Disputed):
            symbol = None
        elif shape in self._open or len(self._open) == _MAX_DEPTH:
            symbol = self.builder.declare()
            self.unresolved.add(symbol)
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
                plain = "".join(shape.values).isascii() and not self.options.excluded
                texts += map(encode_basestring, shape.values if plain else filter(self.can_write, shape.values))
        return self.terminal(regex := ir.alt(*texts), (regex,)) if texts else None

    def _container(self, shape: Arrays | Objects) -> Symbol | None:
        self._open.add(shape)
        alternatives = self._spell_container(self, shape)
        self._open.remove(shape)
        declared = self.symbols.get(shape)
        if declared is None:
            return self.rule(alternatives) if alternatives else None
        if any(map(self.unresolved.isdisjoint, alternatives)):
            self.unresolved.remove(declared)
        return self.builder.define(declared, alternatives)


def listed(speller: Speller, element: Symbol, comma: Symbol, least: int, most: int) -> Symbols:
    """From `least` to `most` elements with commas between them. `least` must be at least 1."""
    builder = speller.builder
    if most == 1:
        return (element,)
    if least > 1 or most < ENDLESS:
        further = builder.rule((comma, element))
        return element, builder.repeat(further, least - 1, None if most >= ENDLESS - 1 else most - 1)
    rule = builder.declare()
    if element in speller.unresolved:
        speller.unresolved.add(rule)
    return (builder.define(rule, [(element,), (rule, comma, element)]),)
