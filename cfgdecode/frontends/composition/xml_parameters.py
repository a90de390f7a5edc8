"""An object under a JSON Schema, written as some models write a tool's arguments: a tag for each property.

A string stands in its tag as it is, and any other value as JSON.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends import languages
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.json_schema import arguments
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.read.characters import SPACES
from cfgdecode.frontends.json_schema.read.logic import Logic
from cfgdecode.frontends.json_schema.read.references import Resolver
from cfgdecode.frontends.json_schema.sets.conditions import TRUE
from cfgdecode.frontends.json_schema.sets.emptiness import Emptiness
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_STRINGS,
    NEVER,
    STRING,
    Arrays,
    Constants,
    Node,
    Objects,
    Shape,
    Strings,
)
from cfgdecode.frontends.json_schema.write.arrays import spell_array
from cfgdecode.frontends.json_schema.write.members import invited_keys
from cfgdecode.frontends.json_schema.write.objects import spell_object
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols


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
    schema: Any,
    style: Style,
    *,
    extra_properties: bool = False,
    whitespace: str = "flexible",
    ignore: Iterable[str] = (),
) -> nodes.Node:
    arguments.check_whitespace(whitespace)
    root = arguments.document(schema, "the schema")
    try:
        resolver = Resolver(root, {}, arguments.ignored_keywords(ignore))
        logic = Logic(resolver)
        speller = Speller(Emptiness(logic.algebra), _spell_container, whitespace, extra_properties)
        return _Tags(speller, style).whole(logic.reader.node(root, resolver.root, None, ""))
    except Fault as fault:
        raise fault.located({"": root}) from None


def _spell_container(speller: Speller, shape: Arrays | Objects) -> list[Symbols]:
    return spell_object(speller, shape) if isinstance(shape, Objects) else spell_array(speller, shape)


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
        builder, names = self._speller.builder, {**objects.declared, **objects.required, **objects.properties}
        symbols: list[ir.Symbol] = []
        for name in {**objects.declared, **objects.required}:
            is_plain = is_writable(name) and not _ENDS_A_NAME.intersection(name)
            tag = self._tag(name, self._algebra.value_of(objects, name)) if is_plain else None
            if tag is not None:
                symbols.append(tag if name in objects.required else builder.rule((), (tag,)))
            elif name in objects.required:
                return None
        invited = invited_keys(objects, self._speller.extra_properties)
        for keys, value in () if invited is NEVER else self._speller.emptiness.other_members(objects, invited):
            others = ir.both(_OTHER_NAME, _strings(self._algebra.shapes(keys)))
            if (tag := self._tag(ir.without(others, ir.alt(*filter(is_writable, names))), value)) is not None:
                symbols.append(builder.repeat(tag))
        return tuple(symbols)

    def _tag(self, name: ir.Regex, value: Node) -> ir.Symbol | None:
        speller, shapes = self._speller, self._algebra.shapes(value)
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
