"""What the non-JSON ways of writing an object or a list have in common: markers, and the order of members."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.json_schema.sets.conditions import TRUE
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import ENDLESS, STRING, Arrays, Constants, Objects, Shape, Strings
from cfgdecode.frontends.json_schema.write.members import slot_flags
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols


class Holes:
    """Placeholder terminals for markers and the like, which are filled in once the vocabulary is known."""

    def __init__(self, speller: Speller) -> None:
        self._speller, self._filled = speller, list[tuple[ir.Symbol, nodes.Node]]()

    def add(self, node: nodes.Node) -> ir.Symbol:
        self._filled.append((self._speller.terminal("", node), node))
        return self._filled[-1][0]

    def node(self, program: ir.Program) -> nodes.Node:
        return nodes.program(program, self._filled)


def is_plain_container(shape: Arrays | Objects) -> bool:
    """Whether each member can be written without regard to the others.

    Only the JSON writer handles other containers.
    """
    if isinstance(shape, Objects):
        return shape.condition is TRUE and not shape.branch_names
    return not (shape.contains or shape.repeating or (shape.unique is not None and shape.most > 1))


def arranged(
    speller: Speller,
    objects: Objects,
    named: dict[str, ir.Symbol],
    others: list[tuple[int, ir.Symbol]],
    separator: Symbols,
) -> ir.Symbol:
    """A rule for the `named` members and the slots for other names, each with its flags, in the speller's key order."""
    builder, order, slots = speller.builder, speller.options.key_order, others
    if order != "declared":
        slots = [*zip(slot_flags(objects, named, order), named.values(), strict=True), *others]
    members = builder.rule()
    if slots:
        flags, tags = zip(*slots, strict=True)
        members = builder.special(ir.MemberSet(flags), [*[(tag,) for tag in tags], separator, ()])
    may_end = True
    for name, tag in reversed(named.items()) if order == "declared" else ():
        is_optional = name not in objects.required
        members = builder.rule((tag, *separator, members), *[(tag,)] * may_end, *[(members,)] * is_optional)
        may_end &= is_optional
    return members if objects.required else builder.rule((), (members,))


def items(builder: ir.Builder, arrays: Arrays, item: Callable[[int], Symbols]) -> ir.Symbol:
    """A rule for an array's items. `item` gives the symbols for the item at an index, with the separator before it."""
    fixed = min(max(len(arrays.prefix), 1), arrays.most)
    most = None if arrays.most >= ENDLESS - 1 else arrays.most - fixed
    tail = builder.repeat(builder.rule(item(fixed)), max(arrays.least - fixed, 0), most)
    for index in reversed(range(fixed)):
        tail = builder.rule((*item(index), tail), *[()] * (index >= arrays.least))
    return tail


def strings_of(shapes: Iterable[Shape], narrowed: Callable[[ir.Regex], ir.Regex] = lambda texts: texts) -> ir.Regex:
    """The strings among the shapes, with no quotes or escapes. `narrowed` may restrict each set of them."""
    options, constants = list[ir.Regex](), list[str]()
    for shape in shapes:
        if isinstance(shape, Constants) and shape.kind == STRING:
            constants += filter(is_writable, shape.values)
        if not isinstance(shape, Strings):
            continue
        if any(language.program for language in shape.matched):
            raise GrammarError("in this style, a string can follow a regex, but not a grammar that has rules")
        # A length goes outermost. Inside a complement, each count would be a state that shares no work with the others.
        if string_regex(shape) is None or (texts := string_regex(replace(shape, least=0, most=ENDLESS))) is None:
            continue
        most = None if shape.most == ENDLESS else min(shape.most, ir.MAX_COUNT - 1)
        is_bounded = shape.least or most is not None
        options.append(ir.length(narrowed(texts), shape.least, most) if is_bounded else narrowed(texts))
    return ir.alt(*options, *[narrowed(ir.alt(*constants))] * bool(constants))


def without_any(regex: ir.Regex, texts: tuple[str, ...]) -> ir.Regex:
    """The texts of `regex` that hold none of `texts`."""
    return ir.without(regex, ir.seq(ir.ANY_TEXT, ir.alt(*texts), ir.ANY_TEXT)) if texts else regex
