"""The grammar of a tool's arguments in an `ArgumentStyle`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from json.encoder import encode_basestring
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.formats import python_strings
from cfgdecode.formats.argument_styles import (
    NAME,
    NESTED_CLOSERS,
    NOT_IN_BARE_KEYS,
    PYTHON_WORDS,
    ArgumentStyle,
    Enclosure,
    Nesting,
)
from cfgdecode.frontends import languages
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.members import Holes, arranged, is_plain_container, items, strings_of, without_any
from cfgdecode.frontends.json_schema import Schema
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, sole_program
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_STRINGS,
    BOOLEAN,
    NEVER,
    NULL,
    STRING,
    Arrays,
    Constants,
    Node,
    Objects,
    Shape,
    Strings,
)
from cfgdecode.frontends.json_schema.write.members import allowed_extra_keys
from cfgdecode.frontends.json_schema.write.punctuation import constant
from cfgdecode.frontends.json_schema.write.spelling import Options, Speller, Symbols

# Gives the texts of a member. Its name is a str if the schema declares it, and otherwise the set of other names.
_Member = Callable[[ir.Regex, Node], list[Symbols]]


def styled_arguments(
    source: Any,
    style: ArgumentStyle,
    options: Options,
    ignore: Iterable[str],
    documents: Mapping[str, Any] | None = None,
) -> nodes.Node:
    """The grammar of arguments in `style`. `source` must be a schema of objects that is known to compile as JSON."""
    schema = Schema(source, ignore, documents)
    with schema.reading(None) as root:
        return _Writer(schema.speller(options), style).arguments(root)


class _Writer:
    def __init__(self, speller: Speller, style: ArgumentStyle) -> None:
        self._speller, self._algebra, self._builder, self._style = speller, speller.algebra, speller.builder, style
        self._holes, self._enclosures = Holes(speller), dict(style.others)
        self._marker, self._text_until = cache(self._new_marker), cache(self._new_text_until)
        self._containers: dict[Shape, ir.Symbol] = {}

    def arguments(self, root: Node) -> nodes.Node:
        style, texts = self._style, list[Symbols]()
        for shape in self._algebra.sure_shapes(root):
            if not isinstance(shape, Objects):
                continue
            if not is_plain_container(shape):
                raise GrammarError("its arguments are counted or depend on each other")
            texts.append((self._object(shape, self._argument, self._marker(style.separator)),))
            if style.empty and not shape.required:
                texts.append(self._marker(style.empty))
        program = self._speller.program(self._builder.rule(*texts))
        if languages.byte_engine().bind(self._speller, program).is_empty:
            raise GrammarError("no arguments that it takes can be written")
        return self._holes.node(program)

    def _object(self, objects: Objects, member: _Member, separator: Symbols) -> ir.Symbol:
        speller, rule = self._speller, self._builder.rule
        named: dict[str, ir.Symbol] = {}
        for name in {**objects.declared, **objects.required}:
            if is_writable(name) and (texts := member(name, self._algebra.value_of(objects, name))):
                named[name] = rule(*texts)
            elif name in objects.required:
                return rule()
        known = ir.alt(*filter(is_writable, {**objects.declared, **objects.required, **objects.properties}))
        extra_keys, others = allowed_extra_keys(objects, speller.options.extra_properties), list[Symbols]()
        for keys, value in () if extra_keys is NEVER else speller.emptiness.other_members(objects, extra_keys):
            if not languages.is_empty(names := ir.without(strings_of(self._algebra.shapes(keys)), known)):
                others += member(names, value)
        return arranged(speller, objects, named, [(ir.REPEATS, rule(*others))] if others else [], separator)

    def _shapes(self, value: Node) -> list[Shape]:
        return self._speller.intended_shapes(value) or self._algebra.sure_shapes(value)

    # The arguments themselves

    def _argument(self, name: ir.Regex, value: Node) -> list[Symbols]:
        style, shapes = self._style, self._shapes(value)
        if not shapes or (not isinstance(name, str) and NAME in style.strings[0].closing):
            return []  # The closing marker repeats the name, and no grammar can repeat a name that it does not know.
        declared, texts = name if isinstance(name, str) else "", list[Symbols]()
        for enclosure in style.strings:
            opening = self._marker(enclosure.opening)
            texts += [(*opening, *each) for each in self._closed_strings(shapes, enclosure, declared)]
        for shape in [each for each in shapes if each.kind != STRING]:
            if (other := self._enclosures.get(shape.kind)) is None:
                raise GrammarError(f"the argument {declared!r:.80} may have a kind of value that the format lacks")
            # If any text is a valid string and is enclosed alike, this kind needs no rule. The reader tells the kinds
            # apart.
            if style.quotes or other != style.strings[0] or ALL_STRINGS not in shapes:
                opening, closing = self._marker(other.opening), self._closing(other, declared)
                texts += [(*opening, each, *closing) for each in self._literals(shape)]
        if not texts:
            return []
        return [(*self._marker(style.before_name), self._bare(name, style.not_in_names), self._builder.rule(*texts))]

    def _closed_strings(self, shapes: list[Shape], enclosure: Enclosure, name: str) -> list[Symbols]:
        style, closing = self._style, self._closing(enclosure, name)
        if style.quotes:
            return [(each, *closing) for each in self._quoted(shapes, style.quotes, style.loose_quotes, style.closers)]
        _, end, rest = enclosure.padding_and_end(name)
        # A plain string must not look like a wrapped one.
        wrappers = [x.opening.removeprefix(enclosure.opening) for x in style.strings if x.opening != enclosure.opening]
        excluded = tuple(wrappers) if enclosure == style.strings[0] else ()
        if ALL_STRINGS in shapes:
            return [(self._text_until(end, excluded), *self._marker(rest))]
        return [(each, *closing) for each in self._raw(shapes, (end, *excluded))]

    def _closing(self, enclosure: Enclosure, name: str) -> Symbols:
        padding, end, rest = enclosure.padding_and_end(name)
        return *[self._speller.terminal(ir.alt("", padding), (padding,))] * bool(padding), *self._marker(end + rest)

    def _bare(self, name: ir.Regex, forbidden: str) -> ir.Symbol:
        """A name with no quotes, which the reader takes to end at the first of the `forbidden` characters."""
        if not isinstance(name, str):
            first, later = (
                ir.chars([(ord(x), ord(x)) for x in forbidden + more], negated=True) for more in (" \t", "")
            )
            return self._speller.terminal(ir.both(name, ir.seq(first, ir.repeat(later))))
        if not name or name[0] in " \t" or not set(forbidden).isdisjoint(name):
            raise GrammarError(f"the name {name!r:.80} cannot be written")
        return self._speller.terminal(name, (name,))

    # Values

    def _literals(self, shape: Shape) -> list[ir.Symbol]:
        """The symbols for a value that is not a string."""
        style = self._style
        if isinstance(shape, Arrays | Objects) and style.nesting is not Nesting.JSON and is_plain_container(shape):
            return [self._container(shape)]
        symbols = [] if (as_json := self._speller.root(Node([shape]))) is None else [as_json]
        if style.has_python_words and isinstance(shape, Constants) and shape.kind in (BOOLEAN, NULL):
            words = ir.alt(*[PYTHON_WORDS[constant(each)] for each in shape.values])
            symbols.append(self._speller.terminal(words, (words,)))
        return symbols

    def _quoted(self, shapes: list[Shape], quotes: str, loose_quotes: str, closers: str) -> list[ir.Symbol]:
        """The symbols for strings between quotes. Double quotes make a JSON string, which can hold any value."""
        strings, terminal = [shape for shape in shapes if shape.kind == STRING], self._speller.terminal
        if ALL_STRINGS in strings:
            regexes = [python_strings.any_string(x, closers if x in loose_quotes else "") for x in quotes]
            return list(map(terminal, regexes))
        single = [python_strings.single_quoted(shape) for shape in strings] if "'" in quotes else []
        double = [self._speller.root(Node([shape])) for shape in strings]
        return [*[terminal(each) for each in single if each is not None], *[x for x in double if x is not None]]

    def _raw(self, shapes: list[Shape], excluded: tuple[str, ...]) -> list[ir.Symbol]:
        """Strings with no quotes or escapes.

        A string that follows a grammar with rules is assumed to hold no marker.
        """
        programs = {x: program for x in shapes if isinstance(x, Strings) and (program := sole_program(x))}
        symbols = [self._holes.add(nodes.program(program)) for program in programs.values()]
        regex = strings_of([each for each in shapes if each not in programs], lambda x: without_any(x, excluded))
        if regex != ir.NOTHING and not languages.is_empty(regex):
            symbols.append(self._speller.terminal(regex))
        return symbols

    # Lists and objects inside an argument

    def _container(self, shape: Arrays | Objects) -> ir.Symbol:
        if shape not in self._containers:
            symbol = self._containers[shape] = self._builder.declare()
            comma = (self._punctuation(","),)
            if isinstance(shape, Objects):
                brackets, inside = "{}", self._object(shape, self._nested_member, comma)
            else:
                item = lambda index: (*comma * bool(index), self._builder.rule(*self._nested(shape.item(index))))  # noqa: E731
                brackets, inside = "[]", items(self._builder, shape, item)
            opening, closing = (self._speller.terminal(each, (each,)) for each in brackets)
            self._builder.define(symbol, [(opening, inside, closing)])
        return self._containers[shape]

    def _nested_member(self, name: ir.Regex, value: Node) -> list[Symbols]:
        if not (values := self._nested(value)):
            return []
        if self._style.nesting is Nesting.BARE_KEYS:
            key = self._bare(name, NOT_IN_BARE_KEYS)
        elif isinstance(name, str):
            key = self._speller.terminal(ir.alt(encode_basestring(name), python_strings.constant(name)))
        else:
            key = self._speller.terminal(ir.alt(self._speller.quoted(name), python_strings.without_escapes(name)))
        return [(key, self._punctuation(":"), self._builder.rule(*values))]

    def _nested(self, value: Node) -> list[Symbols]:
        shapes, quote = self._shapes(value), self._style.nested_quote
        texts: list[Symbols] = [(each,) for shape in shapes if shape.kind != STRING for each in self._literals(shape)]
        if not quote:
            return texts + [(each,) for each in self._quoted(shapes, "'\"", "'", NESTED_CLOSERS)]
        if ALL_STRINGS in shapes:
            return [*texts, (*self._marker(quote), self._text_until(quote, ()))]
        return texts + [(*self._marker(quote), each, *self._marker(quote)) for each in self._raw(shapes, (quote,))]

    def _punctuation(self, sign: str) -> ir.Symbol:
        regex = ir.seq(sign, ir.alt("", " ")) if self._style.nesting is Nesting.PYTHON else sign
        return self._speller.terminal(regex, (regex,))

    def _new_marker(self, text: str) -> Symbols:
        return (self._holes.add(nodes.marker(text)),) if text else ()

    def _new_text_until(self, end: str, excluded: tuple[str, ...]) -> ir.Symbol:
        return self._holes.add(nodes.text_until(end, excluded=excluded))
