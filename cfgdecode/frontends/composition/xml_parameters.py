"""An object under a JSON Schema, written as some models write a tool's arguments: a tag for each property.

A string stands in its tag as it is, and any other value as JSON, unless the style nests.
"""

from collections.abc import Iterable
from functools import cache, lru_cache, partial
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends import languages
from cfgdecode.frontends.characters.ranges import SPACES
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.members import Holes, arranged, is_plain_container, items, strings_of, without_any
from cfgdecode.frontends.composition.xml_styles import BREAK, NAME, Style
from cfgdecode.frontends.json_schema import Schema
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.scalars import is_writable
from cfgdecode.frontends.json_schema.sets.shapes import ALL_STRINGS, NEVER, STRING, Arrays, Node, Objects, Shape
from cfgdecode.frontends.json_schema.write.members import allowed_extra_keys
from cfgdecode.frontends.json_schema.write.spelling import Options, Speller, Symbols

_ENDS_A_NAME = frozenset('<>"\n')
_BREAK = ir.alt("", "\n")
_LETTERS = [(ord("a"), ord("z")), (ord("A"), ord("Z")), (ord("_"), ord("_"))]
_OTHER_NAME = ir.seq(ir.chars(_LETTERS), ir.repeat(ir.chars([*_LETTERS, (ord("0"), ord("9"))])))
# Fewer undeclared names than this get a slot each. If there are more, this many are examples for a token budget.
_FEW_NAMES = 128
_SPACE = ir.chars([*SPACES, (0x1C, 0x1F), (0x85, 0x85)])
_SPACED = ir.alt(ir.seq(_SPACE, ir.ANY_TEXT), ir.seq(ir.ANY_TEXT, _SPACE))


def xml_parameters(
    source: Any, style: Style, options: Options, ignore: Iterable[str], ends: tuple[str, ...]
) -> nodes.Node:
    """The grammar of the parameters.

    A schema with no object gives one value without a tag, followed by one of `ends`.
    """
    schema = Schema(source, ignore)
    with schema.reading() as root:
        # A tool parser cuts at the end of a tag, even inside a JSON string.
        in_json = (style.stop or style.end,) if style.before_item is None else ()
        speller = schema.speller(options._replace(excluded=(*options.excluded, *in_json)))
        return _Tags(speller, style, options.excluded).whole(root, ends)


class _Tags:
    def __init__(self, speller: Speller, style: Style, excluded: tuple[str, ...]) -> None:
        self._speller, self._algebra, self._builder, self._style = speller, speller.algebra, speller.builder, style
        self._holes = Holes(speller)
        self._marker, self._any_string = cache(self._new_marker), cache(self._new_any_string)
        self._containers: dict[tuple[Shape, int], ir.Symbol] = {}
        self._depth = 0  # The objects around the one that is being written, counted up to `ir.NAME_DEPTHS`.
        self._break = () if style.separator else (speller.terminal(_BREAK),)
        self._excluded, self._stop = excluded, style.stop or style.end

    def whole(self, root: Node, ends: tuple[str, ...]) -> nodes.Node:
        shapes = self._algebra.sure_shapes(root)
        if objects := [shape for shape in shapes if isinstance(shape, Objects)]:
            texts: list[Symbols] = [(self._container(shape),) for shape in objects]
        else:
            self._excluded += ends
            texts = [value for _, value in self._values(shapes, (), "")]
        program = self._speller.program(self._builder.rule(*texts))
        if languages.byte_engine().bind(self._speller, program).is_empty:
            raise GrammarError("schema at #: no object that satisfies it can be written as parameters")
        return self._holes.node(program)

    def _container(self, shape: Arrays | Objects) -> ir.Symbol:
        depth = self._depth
        if (shape, depth) not in self._containers:
            symbol = self._containers[shape, depth] = self._builder.declare()
            if isinstance(shape, Objects):
                self._depth = min(depth + 1, ir.NAME_DEPTHS)
                inside, self._depth = self._object(shape, depth), depth
            else:
                inside = self._array(shape)
            opening, closing = map(self._marker, self._style.brackets.get(shape.kind, ("", "")))
            self._builder.define(symbol, [] if inside is None else [(*opening, *inside, *self._break, *closing)])
        return self._containers[shape, depth]

    def _object(self, objects: Objects, depth: int) -> Symbols | None:
        if not is_plain_container(objects):
            why = "in this style, the parameters cannot be counted or depend on each other"
            if (holder := objects.origin) is None:
                raise GrammarError(f"schema at #: {why}")
            raise unenforceable(holder, "minProperties" if "minProperties" in holder else "maxProperties", why)
        names = {**objects.declared, **objects.required, **objects.properties}
        named: dict[str, ir.Symbol] = {}
        breakers = *self._excluded, *self._style.separator, self._style.after_name
        for name in {**objects.declared, **objects.required}:
            is_plain = is_writable(name) and not _ENDS_A_NAME.intersection(name)
            is_plain = is_plain and not any(each in name for each in breakers)
            tag = self._named_tag(name, self._algebra.value_of(objects, name)) if is_plain else None
            if tag is not None:
                named[name] = tag
            elif name in objects.required:
                return None
        others = self._undeclared(objects, tuple(filter(is_writable, names)), depth)
        return (arranged(self._speller, objects, named, others, self._marker(self._style.separator)),)

    def _undeclared(self, objects: Objects, names: tuple[str, ...], depth: int) -> list[tuple[int, ir.Symbol]]:
        """The slots for names other than `names`, each with its flags. The core keeps such names from repeating."""
        # The end tag repeats the name, and no grammar can repeat a name that it does not know.
        if NAME in self._style.end:
            return []
        speller, builder = self._speller, self._builder
        extra_keys = allowed_extra_keys(objects, speller.options.extra_properties)
        role = partial(ir.undeclared_name, depth, ends_at_colon=self._style.after_name == ":")
        slots: list[tuple[int, ir.Symbol]] = []
        first: list[Symbols] = []
        later: list[Symbols] = []
        for keys, value in () if extra_keys is NEVER else speller.emptiness.other_members(objects, extra_keys):
            others = without_any(ir.both(_OTHER_NAME, strings_of(self._algebra.shapes(keys))), self._excluded)
            others = ir.without(others, ir.alt(*names))
            if not (values := self._member(self._style.after_name, value, "")):
                continue
            examples = _some_names(others)
            if len(examples) < _FEW_NAMES:
                slots += [(0, self._tag(speller.terminal(each), values)) for each in examples]
            # The core does not track names this deep, so the object gets only one undeclared name.
            elif depth == ir.NAME_DEPTHS:
                first.append((self._tag(speller.terminal(others), values),))
            else:
                first.append((self._tag(speller.with_role(others, role(is_first=True)), values),))
                name = speller.with_role(others, role(is_first=False))
                later.append((self._tag(builder.special(ir.Examples(examples, are_names=True), [(name,)]), values),))
        return slots + [
            (flags, builder.rule(*tags)) for flags, tags in [(ir.BARRIER, first), (ir.REPEATS, later)] if tags
        ]

    def _array(self, arrays: Arrays) -> Symbols | None:
        if not is_plain_container(arrays):
            why = "in this style, a list can have neither uniqueItems nor contains"
            if (holder := arrays.unique or arrays.repeating) is None:
                raise GrammarError(f"schema at #: {why}")
            raise unenforceable(holder, "uniqueItems", why)
        builder, style, separator = self._builder, self._style, self._marker(self._style.separator)

        def item(index: int) -> Symbols:
            values = self._member(style.before_item or "", arrays.item(index), style.item_name)
            return *separator * bool(index), *self._break, builder.rule(*values)

        return (items(builder, arrays, item),)

    def _named_tag(self, name: str, value: Node) -> ir.Symbol | None:
        values = self._member(self._style.after_name, value, name)
        return self._tag(self._speller.terminal(name), values) if values else None

    def _tag(self, name: ir.Symbol, values: list[Symbols]) -> ir.Symbol:
        before = *self._break, *self._marker(self._style.before_name)
        return self._builder.rule((*before, name, self._builder.rule(*values)))

    def _member(self, opening: str, value: Node, name: str) -> list[Symbols]:
        """The alternatives for a member, from the marker before its value's type to the end of its tag."""
        style, shapes = self._style, self._speller.intended_shapes(value) or self._algebra.sure_shapes(value)
        values = self._values(shapes, self._break if style.pads else (), style.end.replace(NAME, name))
        return [(*self._marker(opening + style.types[kind]), *text) for kind, text in values]

    def _values(self, shapes: list[Shape], pad: Symbols, end: str) -> list[tuple[int, Symbols]]:
        """The alternatives for a value up to and including `end`, each with a kind that selects its type's name."""
        style, quote = self._style, self._marker(self._style.quote)
        values: list[tuple[int, Symbols]] = []
        if ALL_STRINGS in shapes:
            values.append((STRING, (*quote, *self._any_string(end or style.quote))))
        elif (strings := self._bare(shapes)) is not None:
            values.append((STRING, (*pad, *quote, strings, *quote, *pad, *self._marker(end))))
        by_type: dict[str, list[Shape]] = {}
        for shape in shapes:
            is_covered = ALL_STRINGS in shapes and style.types[shape.kind] == style.types[STRING] and not style.quote
            if style.before_item is not None and isinstance(shape, Arrays | Objects):
                values.append((shape.kind, (self._container(shape), *self._marker(end))))
            elif shape.kind != STRING and not is_covered:
                by_type.setdefault(style.types[shape.kind], []).append(shape)
        for alike in by_type.values():
            if (symbol := self._speller.root(Node(alike))) is not None:
                values.append((alike[0].kind, (*pad, symbol, *pad, *self._marker(end))))
        return values

    def _new_any_string(self, end: str) -> Symbols:
        if end == self._stop:
            return (self._holes.add(nodes.text_until(end, excluded=self._excluded)),)
        return self._holes.add(nodes.text_without((self._stop, *self._excluded))), *self._marker(end)

    def _bare(self, shapes: list[Shape]) -> ir.Symbol | None:
        """The strings that a tool parser reads back unchanged. It strips whitespace from those that have no quotes."""
        quote, markers = self._style.quote, (self._stop, *self._excluded)
        regex = strings_of(shapes, lambda texts: without_any(texts if quote else ir.without(texts, _SPACED), markers))
        return None if regex == ir.NOTHING or languages.is_empty(regex) else self._speller.terminal(regex)

    def _new_marker(self, text: str) -> Symbols:
        if not text:
            return ()
        first, *rest = map(nodes.marker, text.split(BREAK))
        return (self._holes.add(nodes.sequence(first, nodes.optional(nodes.literal("\n")), *rest) if rest else first),)


@lru_cache(maxsize=256)
def _some_names(names: ir.Regex) -> tuple[str, ...]:
    """Short examples of `names`, or all of them if they are few. The core finds them as the items of a unique array."""
    builder = ir.Builder()
    item, comma = builder.terminal(ir.seq('"', names, '"')), builder.terminal(",", ir.AFTER_NEW)
    items = item, builder.repeat(builder.rule((comma, item)))
    array = builder.rule((builder.terminal("[", ir.OPENS_RESTRICTED), *items, builder.terminal("]", ir.AFTER_NEW)))
    found = languages.byte_engine().bind(builder, builder.build(array)).distinct_items(_FEW_NAMES)
    return tuple([each.strip('"') for each in found])
