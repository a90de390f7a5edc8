"""JSON Schema in, the grammar form out.

`read` turns a schema into the sets of values that `sets` computes with, and `write` spells those as a grammar.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import ArgumentTypeError
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema import arguments
from cfgdecode.frontends.json_schema.faults import Fault, too_deep
from cfgdecode.frontends.json_schema.read.logic import Logic
from cfgdecode.frontends.json_schema.read.references import Resolver
from cfgdecode.frontends.json_schema.sets.emptiness import Emptiness
from cfgdecode.frontends.json_schema.sets.shapes import Arrays, Node, Objects, Source
from cfgdecode.frontends.json_schema.write.arrays import spell_array
from cfgdecode.frontends.json_schema.write.objects import spell_object
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols


def compile_schema(
    schema: Mapping[str, Any] | bool | str,
    *,
    extra_properties: bool = False,
    whitespace: str = "flexible",
    ignore: Iterable[str] = (),
    documents: Mapping[str, Any] | None = None,
) -> ir.Program:
    """A grammar with at least one sentence, each of them valid under `schema`."""
    if not isinstance(extra_properties, bool):
        raise ArgumentTypeError(f"extra_properties must be True or False; got {type(extra_properties).__name__}")
    arguments.check_whitespace(whitespace)
    root, others = arguments.document(schema, "the schema"), arguments.documents(documents)
    try:
        resolver = Resolver(root, others, arguments.ignored_keywords(ignore))
        logic = Logic(resolver)
        node, emptiness = logic.reader.node(root, resolver.root, None, ""), Emptiness(logic.algebra)
        speller = Speller(emptiness, _spell_container, whitespace, extra_properties)
        if program := _program(speller, node):
            return program
        if not extra_properties and _program(Speller(emptiness, _spell_container, whitespace, True), node):
            raise Fault(root, why="only values with undeclared properties satisfy it. Pass extra_properties=True")
        raise _emptiness_fault(speller, node, root)
    except Fault as fault:
        raise fault.located({"": root, **others}) from None
    except RecursionError:
        raise too_deep("schema at #: its logic, a pattern or a constant") from None


def _spell_container(speller: Speller, shape: Arrays | Objects) -> list[Symbols]:
    return spell_object(speller, shape) if isinstance(shape, Objects) else spell_array(speller, shape)


def _program(speller: Speller, node: Node) -> ir.Program | None:
    start = speller.root(node)
    if start is None:
        return None
    program = speller.program(start)
    return None if start in speller.doubtful and languages.byte_engine().bind(speller, program).is_empty else program


def _emptiness_fault(speller: Speller, node: Node, root: Any) -> Fault:
    """Follows what is required down to the innermost subschema that has no value."""
    blamed, why, seen = root, "nothing satisfies it", set()
    while node not in seen:
        seen.add(node)
        blamed = node.raw if isinstance(node, Source) else blamed
        shapes = speller.algebra.shapes(node)
        needed: dict[str, Node] = {}
        if len(shapes) == 1 and isinstance(shapes[0], Objects):
            needed = {f"the property {x!r}": speller.algebra.value_of(shapes[0], x) for x in shapes[0].required}
        elif len(shapes) == 1 and isinstance(shapes[0], Arrays):
            needed = {
                f"item {x}": item for x, item in enumerate((*shapes[0].prefix, shapes[0].rest)[: shapes[0].least])
            }
        culprit = next((what for what, child in needed.items() if speller.symbols.get(child, 0) is None), None)
        if culprit is None:
            if speller.symbols.get(node) is not None:
                why = "nothing satisfies it: every value would have to hold another, without end"
            break
        node = needed[culprit]
        if not isinstance(node, Source):
            return Fault(blamed, why=f"nothing satisfies it: it requires {culprit}, which no value fits")
    return Fault(blamed, why=why)
