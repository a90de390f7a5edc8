"""Compiles a JSON Schema to an `ir.Program`.

`read` turns a schema into the sets of values that `sets` computes with, and `write` spells those as a grammar.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import advice, warn
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema import arguments
from cfgdecode.frontends.json_schema.faults import Fault, too_deep
from cfgdecode.frontends.json_schema.read.intent import Intents
from cfgdecode.frontends.json_schema.read.logic import Logic
from cfgdecode.frontends.json_schema.read.references import Resolver
from cfgdecode.frontends.json_schema.read.roots import check_root
from cfgdecode.frontends.json_schema.sets.emptiness import Emptiness
from cfgdecode.frontends.json_schema.sets.shapes import Arrays, Node, Objects, Source
from cfgdecode.frontends.json_schema.write.arrays import spell_array
from cfgdecode.frontends.json_schema.write.objects import spell_object
from cfgdecode.frontends.json_schema.write.spelling import Options, Speller, Symbols
from cfgdecode.limits import check_deadline


class Schema:
    """A schema while it is compiled. Call `speller` only inside `reading`."""

    def __init__(self, schema: object, ignore: Iterable[str], documents: Mapping[str, Any] | None = None) -> None:
        self.root, self._others = arguments.document(schema, "the schema"), arguments.documents(documents)
        self._ignored = arguments.ignored_keywords(ignore)

    @contextmanager
    def reading(self, warning_prefix: str | None = "") -> Iterator[Node]:
        """Yields the root's node. Inside the block, faults become errors with a place, and remarks become warnings.

        `warning_prefix` is None for the schema of a Python type. Nobody wrote that by hand, so it gets no warnings.
        """
        check_deadline()  # A source can hold thousands of schemas.
        documents = {"": self.root, **self._others}
        try:
            if warning_prefix is not None:
                check_root(self.root)
            resolver = Resolver(self.root, self._others, self._ignored)
            logic = Logic(resolver)
            self._emptiness, self._intents = Emptiness(logic.algebra), Intents(logic)
            node = logic.reader.node(self.root, resolver.root, None, "")
            yield node
        except Fault as fault:
            raise fault.located(documents) from None
        except RecursionError:
            raise too_deep("schema at #: its logic, a pattern or a constant") from None
        if warning_prefix is None:
            return
        for remark in logic.reader.remarks.values():
            # A server must not keep a warning for each schema that it was ever sent.
            warn(warning_prefix + remark.message(documents), each_time=True)

    def speller(self, options: Options) -> Speller:
        return Speller(self._emptiness, _spell_container, self._intents.kinds, options)


def compile_schema(
    source: Mapping[str, Any] | bool | str,
    options: Options,
    *,
    ignore: Iterable[str] = (),
    documents: Mapping[str, Any] | None = None,
    warning_prefix: str | None = "",
) -> ir.Program:
    """A grammar with at least one sentence, each of them valid under the schema."""
    schema = Schema(source, ignore, documents)
    with schema.reading(warning_prefix) as node:
        speller = schema.speller(options)
        if program := _program(speller, node):
            return program
        if not options.extra_properties and _program(schema.speller(options._replace(extra_properties=True)), node):
            way = advice("Pass extra_properties=True", "Declare them, or allow them with additionalProperties")
            raise Fault(schema.root, why=f"only values with undeclared properties satisfy it. {way}")
        raise _emptiness_fault(speller, node, schema.root)


def _spell_container(speller: Speller, shape: Arrays | Objects) -> list[Symbols]:
    return spell_object(speller, shape) if isinstance(shape, Objects) else spell_array(speller, shape)


def _program(speller: Speller, node: Node) -> ir.Program | None:
    start = speller.root(node)
    if start is None:
        return None
    program = speller.program(start)
    may_have_no_text = start in speller.unresolved or speller.options.excluded
    return None if may_have_no_text and languages.byte_engine().bind(speller, program).is_empty else program


def _emptiness_fault(speller: Speller, node: Node, root: Any) -> Fault:
    """The error for an empty schema. It follows required members down to the innermost subschema that has no value."""
    blamed, why, seen = root, "nothing satisfies it", set()
    while node not in seen:
        seen.add(node)
        blamed = node.raw if isinstance(node, Source) else blamed
        shapes = speller.algebra.sure_shapes(node)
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
