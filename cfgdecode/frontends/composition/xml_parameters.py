"""An object under a JSON Schema, written as some models write a tool's arguments: a tag for each property.

A string stands in its tag as it is, and any other value as JSON.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends import languages
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.json_schema import Schema, arguments
from cfgdecode.frontends.json_schema.sets.conditions import TRUE
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_STRINGS,
    NEVER,
    STRING,
    Constants,
    Node,
    Objects,
    Shape,
    Strings,
)
from cfgdecode.frontends.json_schema.write.members import invited_keys, slot_flags
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols
from cfgdecode.frontends.ranges import SPACES


class Style(NamedTuple):
    """Each is a marker. "{}" stands where a line break may."""

    before_name: str
    before_string: str
    before_json: str
    end: str
    pads: bool = False  # Whether a value stands on lines of its own.


def _deepseek(tag: str) -> Style:
    return Style(f'<{tag} name="', '" string="true">', '" string="false">', f"</{tag}>")


STYLES = {
    "qwen_xml": Style("<parameter=", ">", ">", "</parameter>", pads=True),
    "minimax_xml": Style('<parameter name="', '">', '">', "</parameter>"),
    "glm_xml": Style("<arg_key>", "</arg_key>{}<arg_value>", "</arg_key>{}<arg_value>", "</arg_value>"),
    "deepseek_xml": _deepseek("｜DSML｜parameter"),
    "deepseek_v4_1_xml": _deepseek("｜DSML｜ parameter"),
}

_ENDS_A_NAME = frozenset('<>"\n')
_BREAK = ir.alt("", "\n")
_LETTERS = [(ord("a"), ord("z")), (ord("A"), ord("Z")), (ord("_"), ord("_"))]
_OTHER_NAME = ir.seq(ir.chars(_LETTERS), ir.repeat(ir.chars([*_LETTERS, (ord("0"), ord("9"))])))
_SPACE = ir.chars([*SPACES, (0x1C, 0x1F), (0x85, 0x85)])
_SPACED = ir.alt(ir.seq(_SPACE, ir.ANY_TEXT), ir.seq(ir.ANY_TEXT, _SPACE))


def xml_parameters(
    source: Any,
    style: Style,
    *,
    extra_properties: bool = False,
    whitespace: str = "flexible",
    ignore: Iterable[str] = (),
    key_order: str = "flexible",
) -> nodes.Node:
    options, schema = arguments.options(extra_properties, whitespace, key_order), Schema(source, ignore)
    with schema.reading() as root:
        return _Tags(schema.speller(options), style).whole(root)


class _Tags:
    """The markers wait for a vocabulary, so the program has a hole for each."""

    def __init__(self, speller: Speller, style: Style) -> None:
        self._speller, self._algebra, self._style = speller, speller.algebra, style
        self._holes: list[tuple[ir.Symbol, nodes.Node]] = []
        self._break = speller.terminal(_BREAK)
        self._before_name, self._before_string, self._before_json, self._end = map(self._marker, style[:4])
        self._any_string = self._hole(nodes.text_until(style.end))

    def whole(self, root: Node) -> nodes.Node:
        spelled = [self._object(shape) for shape in self._algebra.shapes(root) if isinstance(shape, Objects)]
        start = self._speller.builder.rule(*[(*each, self._break) for each in spelled if each is not None])
        program = self._speller.program(start)
        if all(each is None for each in spelled) or (self._speller.doubtful and _is_empty(program, self._speller)):
            raise GrammarError("schema at #: no object that satisfies it can be written as parameters")
        return nodes.program(program, self._holes)

    def _object(self, objects: Objects) -> Symbols | None:
        if objects.condition is not TRUE or objects.offers:
            raise GrammarError("schema at #: in this style, the parameters cannot be counted or depend on each other")
        names = {**objects.declared, **objects.required, **objects.properties}
        named: dict[str, ir.Symbol] = {}
        unnamed: list[ir.Symbol] = []
        for name in {**objects.declared, **objects.required}:
            is_plain = is_writable(name) and not _ENDS_A_NAME.intersection(name)
            tag = self._tag(name, self._algebra.value_of(objects, name)) if is_plain else None
            if tag is not None:
                named[name] = tag
            elif name in objects.required:
                return None
        invited = invited_keys(objects, self._speller.options.extra_properties)
        for keys, value in () if invited is NEVER else self._speller.emptiness.other_members(objects, invited):
            others = ir.both(_OTHER_NAME, _strings(self._algebra.shapes(keys)))
            if (tag := self._tag(ir.without(others, ir.alt(*filter(is_writable, names))), value)) is not None:
                unnamed.append(tag)
        return self._arranged(objects, named, unnamed)

    def _arranged(self, objects: Objects, named: dict[str, ir.Symbol], unnamed: list[ir.Symbol]) -> Symbols:
        builder, order = self._speller.builder, self._speller.options.key_order
        if order == "declared" or not named:
            tags = [tag if name in objects.required else builder.rule((), (tag,)) for name, tag in named.items()]
            return (*tags, builder.repeat(builder.rule(*[(tag,) for tag in unnamed])))
        flags = (*slot_flags(objects, named, order), *[ir.REPEATS] * len(unnamed))
        members = builder.special(ir.MemberSet(flags), [*((tag,) for tag in (*named.values(), *unnamed)), (), ()])
        return (members if objects.required else builder.rule((), (members,)),)

    def _tag(self, name: ir.Regex, value: Node) -> ir.Symbol | None:
        speller, shapes = self._speller, self._speller.intended_shapes(value) or self._algebra.shapes(value)
        pad = (self._break,) if self._style.pads else ()
        values: list[Symbols] = []
        if ALL_STRINGS in shapes:
            values.append((self._before_string, self._any_string))
        elif (strings := self._bare(_strings(shapes))) is not None:
            values.append((self._before_string, *pad, strings, *pad, self._end))
        if ALL_STRINGS not in shapes or self._style.before_json != self._style.before_string:
            others = [shape for shape in shapes if shape.kind != STRING]
            if others and (symbol := speller.root(Node(others))) is not None:
                values.append((self._before_json, *pad, symbol, *pad, self._end))
        if not values:
            return None
        return speller.builder.rule(
            (self._break, self._before_name, speller.terminal(name), speller.builder.rule(*values))
        )

    def _bare(self, strings: ir.Regex) -> ir.Symbol | None:
        """Those of the strings that are read back as they are, by a parser that strips them too."""
        regex = ir.without(strings, ir.alt(_SPACED, ir.seq(ir.ANY_TEXT, self._style.end, ir.ANY_TEXT)))
        return None if strings == ir.NOTHING or languages.is_empty(regex) else self._speller.terminal(regex)

    def _marker(self, text: str) -> ir.Symbol:
        first, *rest = map(nodes.marker, text.split("{}"))
        return self._hole(nodes.sequence(first, nodes.optional(nodes.literal("\n")), *rest) if rest else first)

    def _hole(self, node: nodes.Node) -> ir.Symbol:
        self._holes.append((self._speller.terminal("", node), node))
        return self._holes[-1][0]


def _strings(shapes: Iterable[Shape]) -> ir.Regex:
    options: list[ir.Regex | None] = []
    for shape in shapes:
        if isinstance(shape, Strings):
            options.append(string_regex(shape))
        elif isinstance(shape, Constants) and shape.kind == STRING:
            options += [each for each in shape.values if is_writable(each)]
    return ir.alt(*[each for each in options if each is not None])


def _is_empty(program: ir.Program, owner: object) -> bool:
    return languages.byte_engine().bind(owner, program).is_empty
