"""Reads the keywords that apply further subschemas to the same value."""

from collections.abc import Iterator
from dataclasses import replace

from cfgdecode.frontends.json_schema import keywords, values
from cfgdecode.frontends.json_schema.exclusion import exactly_one
from cfgdecode.frontends.json_schema.faults import Fault, shown
from cfgdecode.frontends.json_schema.reader import Reader
from cfgdecode.frontends.json_schema.references import Resolver
from cfgdecode.frontends.json_schema.shapes import (
    ANY_KEY,
    ANYTHING,
    ENDLESS,
    NEVER,
    NO_NAMES,
    WHOLE_KINDS,
    Arrays,
    Disjunction,
    Node,
    Objects,
    Shape,
    Source,
)

_NOT_OBJECTS: list[Shape] = [shape for shape in WHOLE_KINDS if not isinstance(shape, Objects)]


class Logic:
    def __init__(self, resolver: Resolver) -> None:
        self.reader = Reader(resolver, self._apply)
        self.algebra = self.reader.algebra
        self._open: set[Source] = set()
        self._annotated: dict[Node, list[Shape]] = {}

    def _apply(self, source: Source, annotating: bool) -> list[Shape]:
        if source in self._open:
            raise Fault(source.raw, why="it refers to itself without going into a property or an item")
        self._open.add(source)
        algebra, present = self.algebra, source.keywords
        closing = not present.isdisjoint(keywords.UNEVALUATED)
        tracking = annotating or closing
        shapes = self.reader.own_shapes(source, tracking)
        for factor in self._leading_factors(source, tracking):
            algebra.focus = source.raw
            shapes = algebra.intersect(shapes, factor)
        if "oneOf" in present:
            options = self._options(source, "oneOf", tracking)
            algebra.focus = source.raw
            shapes = algebra.intersect(shapes, exactly_one(algebra, options, shapes))
        for factor in self._trailing_factors(source, tracking):
            algebra.focus = source.raw
            shapes = algebra.intersect(shapes, factor)
        if closing:
            shapes = [closed for shape in shapes if (closed := self._close(source, shape, annotating))]
        self._open.remove(source)
        return shapes

    def _shapes(self, node: Node, annotating: bool) -> list[Shape]:
        if not annotating or node.shallow or not isinstance(node, Source):
            return self.algebra.shapes(node)
        if node not in self._annotated:
            self._annotated[node] = self.reader.read(node, True)
        return self._annotated[node]

    def _options(self, source: Source, keyword: str, annotating: bool) -> list[list[Shape]]:
        if not source.raw[keyword]:
            raise Fault(source.raw, keyword, why="must hold at least one schema")
        return [self._shapes(node, annotating) for node in self.reader.children(source, keyword)]

    def _leading_factors(self, source: Source, annotating: bool) -> Iterator[list[Shape]]:
        present = source.keywords
        for keyword in keywords.REFERENCES:
            if keyword in present:
                target, scope = self.reader.resolver.follow(source.raw, keyword, source.scope)
                yield self._shapes(self.reader.node(target, scope, source.raw, keyword), annotating)
        if "allOf" in present:
            yield from self._options(source, "allOf", annotating)
        if "anyOf" in present:
            options = self._options(source, "anyOf", annotating)
            yield self.algebra.unite([*options, self._overlaps(options)] if annotating else options)

    def _trailing_factors(self, source: Source, annotating: bool) -> Iterator[list[Shape]]:
        present = source.keywords
        if "if" in present and (annotating or "then" in present or "else" in present):
            yield self._conditional(source, annotating)
        for keyword in keywords.DEPENDENCIES:
            if keyword in present:
                for name in values.names(source.raw[keyword], source.raw, keyword):
                    yield self._dependency(source, keyword, name, annotating)
        if "not" in present:
            yield self.algebra.shapes(self.algebra.negate(self.reader.child(source, "not")))

    def _overlaps(self, options: list[list[Shape]]) -> list[Shape]:
        """What several options allow at once: every option that holds adds to what is evaluated."""
        singles: list[Shape] = []
        overlaps: list[Shape] = []
        for option in options:
            own: list[Shape] = [shape for shape in option if isinstance(shape, Arrays | Objects) and shape.evaluated]
            overlaps += self.algebra.intersect(singles + overlaps, own)
            singles += own
        return overlaps

    def _conditional(self, source: Source, annotating: bool) -> list[Shape]:
        algebra, test = self.algebra, self.reader.child(source, "if")
        then, otherwise = (
            self._shapes(self.reader.child(source, keyword), annotating) if keyword in source.keywords else WHOLE_KINDS
            for keyword in ("then", "else")
        )
        passing, failing = self._shapes(test, annotating), algebra.shapes(algebra.negate(test))
        # What the test declares has the same place whichever way it goes.
        declared = {name: None for shape in passing if isinstance(shape, Objects) for name in shape.declared}
        failing = [replace(x, declared={**declared, **x.declared}) if isinstance(x, Objects) else x for x in failing]
        return algebra.unite([algebra.intersect(passing, then), algebra.intersect(failing, otherwise)])

    def _dependency(self, source: Source, keyword: str, name: str, annotating: bool) -> list[Shape]:
        needs = source.raw[keyword][name]
        required, shapes = {name: None}, WHOLE_KINDS
        if isinstance(needs, list | tuple) and keyword != "dependentSchemas":
            required |= values.names(needs, source.raw, keyword, name)
        elif keyword == "dependentRequired":
            raise Fault(source.raw, keyword, name, why=f"must be a list; got {shown(needs)}")
        else:
            shapes = self._shapes(self.reader.node(needs, source.scope, source.raw[keyword], name), annotating)
        absent = Objects({name: NEVER}, NO_NAMES, NO_NAMES, NO_NAMES)
        present = self.algebra.intersect([Objects(NO_NAMES, required, NO_NAMES, NO_NAMES)], shapes)
        return self.algebra.unite([[absent], present, _NOT_OBJECTS])

    def _close(self, source: Source, shape: Shape, annotating: bool) -> Shape | None:
        """Applies the unevaluated keywords."""
        closed: Shape | None = shape
        if isinstance(shape, Objects) and "unevaluatedProperties" in source.keywords:
            keys = ANY_KEY
            for seen in shape.evaluated:
                keys = self.algebra.conjoin(keys, self.algebra.negate(seen))
            value = self.reader.child(source, "unevaluatedProperties")
            rules = () if keys is NEVER or value is ANYTHING else ((keys, value),)
            rest = Objects(NO_NAMES, NO_NAMES, NO_NAMES, NO_NAMES, (ANY_KEY,), rules, evaluated=(ANY_KEY,))
            closed = self.algebra.meet(shape, rest)
        elif isinstance(shape, Arrays) and "unevaluatedItems" in source.keywords:
            size = max((seen for seen in shape.evaluated if isinstance(seen, int)), default=0)
            if size < ENDLESS:
                value = self.reader.child(source, "unevaluatedItems")
                if contained := [seen for seen in shape.evaluated if isinstance(seen, Node)]:
                    value = Disjunction([*contained, value])
                closed = self.algebra.meet(shape, Arrays((ANYTHING,) * size, value, evaluated=(ENDLESS,)))
        if not annotating and isinstance(closed, Arrays | Objects) and closed.evaluated:
            return replace(closed, evaluated=())
        return closed
