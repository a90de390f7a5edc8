"""Reads the keywords that apply further subschemas to the same value."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cfgdecode.frontends.json_schema.faults import Fault, shown
from cfgdecode.frontends.json_schema.read import keywords, values
from cfgdecode.frontends.json_schema.read.reader import Reader, is_nullable, with_null
from cfgdecode.frontends.json_schema.read.references import Resolver
from cfgdecode.frontends.json_schema.sets.exclusion import exactly_one
from cfgdecode.frontends.json_schema.sets.shapes import (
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
_LISTS = "allOf", "anyOf", "oneOf"
_BRANCHING = frozenset(["anyOf", "oneOf", "if", *keywords.DEPENDENCIES])


class _Task(NamedTuple):
    """A subschema that waits for its operands. If `tracking`, they must record which keys and items they evaluate."""

    source: Source
    annotating: bool
    tracking: bool
    # By keyword. `if` has its test, `then` and `else`; a dependency has one node for each name.
    operands: dict[str, list[Node]]
    unseen: Iterator[tuple[Node, bool]]


class Logic:
    def __init__(self, resolver: Resolver) -> None:
        self.reader = Reader(resolver, self._apply)
        self.algebra = self.reader.algebra
        self._open: set[Source] = set()
        self._annotated: dict[Node, list[Shape]] = {}

    def _apply(self, source: Source, annotating: bool) -> list[Shape]:
        """Expands a subschema after its operands. It keeps its own stack, since chains of logic can be long."""
        tasks = [self._begin(source, annotating)]
        while True:
            for node, asked in tasks[-1].unseen:
                is_new = node not in self._annotated if asked else node.shapes is None
                if is_new and isinstance(node, Source) and not node.keywords.isdisjoint(keywords.LOGIC_KEYWORDS):
                    tasks.append(self._begin(node, asked))
                    break
            else:
                task = tasks.pop()
                shapes = self._finish(task)
                if not tasks:
                    return shapes
                if task.annotating:
                    self._annotated[task.source] = shapes
                else:
                    task.source.shapes = shapes

    def _begin(self, source: Source, annotating: bool) -> _Task:
        if source in self._open:
            raise Fault(source.raw, why="it refers to itself without going into a property or an item")
        self._open.add(source)
        keywords.check_values(source.raw, source.keywords)
        tracking = annotating or not source.keywords.isdisjoint(keywords.UNEVALUATED)
        operands = self.operands(source, tracking)
        unseen = [(node, tracking and word != "not") for word, nodes in operands.items() for node in nodes]
        if tracking and "if" in operands:  # The test is negated too, which needs its plain shapes.
            unseen.append((operands["if"][0], False))
        return _Task(source, annotating, tracking, operands, iter(unseen))

    def operands(self, source: Source, tracking: bool) -> dict[str, list[Node]]:
        """The subschemas that apply to the same value, by keyword, in the order in which they declare properties."""
        reader, raw, present = self.reader, source.raw, source.keywords
        operands: dict[str, list[Node]] = {}
        for keyword in filter(present.__contains__, keywords.APPLICATORS):
            if keyword in _LISTS:
                if not raw[keyword]:
                    raise Fault(raw, keyword, why="must hold at least one schema")
                operands[keyword] = reader.children(source, keyword)
            elif keyword in keywords.REFERENCES:
                operands[keyword] = [reader.node(*reader.resolver.follow(raw, keyword, source.scope), raw, keyword)]
            elif keyword in keywords.DEPENDENCIES:
                self.algebra.budget.add_subschemas(len(raw[keyword]))
                operands[keyword] = [self._needed(source, keyword, x) for x in values.names(raw[keyword], raw, keyword)]
            elif keyword == "not":
                operands[keyword] = [reader.child(source, keyword)]
            elif tracking or "then" in present or "else" in present:
                operands["if"] = [reader.child(source, x) if x in present else ANYTHING for x in ("if", "then", "else")]
        return operands

    def _needed(self, source: Source, keyword: str, name: str) -> Node:
        """The subschema that an object must satisfy if it has the key `name`."""
        needs = source.raw[keyword][name]
        if isinstance(needs, list | tuple) and keyword != "dependentSchemas":
            return Node([Objects(NO_NAMES, values.names(needs, source.raw, keyword, name), NO_NAMES, NO_NAMES)])
        if keyword == "dependentRequired":
            raise Fault(source.raw, keyword, name, why=f"must be a list; got {shown(needs)}")
        return self.reader.node(needs, source.scope, source.raw[keyword], name)

    def _finish(self, task: _Task) -> list[Shape]:
        (source, annotating, tracking, operands, _), algebra = task, self.algebra
        algebra.budget.focus = source.raw
        shapes = self.reader.own_shapes(source, tracking)
        for keyword, nodes in operands.items():
            if keyword == "not":
                factors = [algebra.shapes(algebra.negate(nodes[0]))]
            elif keyword == "if":
                factors = [self._conditional(nodes[0], nodes[1:], tracking)]
            else:
                factors = [self._shapes(node, tracking) for node in nodes]
                if keyword == "anyOf":
                    factors = [algebra.unite([*factors, self._overlaps(factors)] if tracking else factors)]
                elif keyword == "oneOf":
                    factors = [exactly_one(algebra, factors, shapes)]
                    # Null matches several nullable options, but their author did not mean oneOf to rule it out.
                    if sum(map(is_nullable, nodes)) > 1:
                        factors = [with_null(factors[0])]
                elif keyword in keywords.DEPENDENCIES:
                    factors = list(map(self._dependency, source.raw[keyword], factors))
            for factor in factors:
                if keyword in _BRANCHING and factor is not WHOLE_KINDS:
                    factor = [_as_branch(x, shapes, keyword) if isinstance(x, Objects) else x for x in factor]
                shapes = algebra.intersect(shapes, factor)
        if not source.keywords.isdisjoint(keywords.UNEVALUATED):
            shapes = [closed for shape in shapes if (closed := self._close(source, shape, annotating))]
        self._open.remove(source)
        # `nullable` often stands by itself beside a reference, in an allOf.
        flags = [x for x in operands.get("allOf", ()) if isinstance(x, Source) and x.keywords == {"nullable"}]
        return with_null(shapes) if is_nullable(source) or any(map(is_nullable, flags)) else shapes

    def _shapes(self, node: Node, annotating: bool) -> list[Shape]:
        if not annotating or node.shallow or not isinstance(node, Source):
            return self.algebra.shapes(node)
        if node not in self._annotated:
            self._annotated[node] = self.reader.read(node, True)
        return self._annotated[node]

    def _overlaps(self, options: list[list[Shape]]) -> list[Shape]:
        """The values that several options allow at once. Each option that holds adds to what is evaluated."""
        singles: list[Shape] = []
        overlaps: list[Shape] = []
        for option in options:
            own: list[Shape] = [shape for shape in option if isinstance(shape, Arrays | Objects) and shape.evaluated]
            overlaps += self.algebra.intersect(singles + overlaps, own)
            singles += own
        return overlaps

    def _conditional(self, test: Node, branches: list[Node], annotating: bool) -> list[Shape]:
        algebra = self.algebra
        then, otherwise = (self._shapes(branch, annotating) for branch in branches)
        passing, failing = self._shapes(test, annotating), algebra.shapes(algebra.negate(test))
        # The keys that the test declares keep their order, whichever branch is taken.
        declared = {name: None for shape in passing if isinstance(shape, Objects) for name in shape.declared}
        failing = [replace(x, declared={**declared, **x.declared}) if isinstance(x, Objects) else x for x in failing]
        return algebra.unite([algebra.intersect(passing, then), algebra.intersect(failing, otherwise)])

    def _dependency(self, name: str, needed: list[Shape]) -> list[Shape]:
        absent = Objects({name: NEVER}, NO_NAMES, NO_NAMES, NO_NAMES)
        present = self.algebra.intersect([Objects(NO_NAMES, {name: None}, NO_NAMES, NO_NAMES)], needed)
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


def _as_branch(objects: Objects, context: list[Shape], keyword: str) -> Objects:
    """Marks which keys a branch requires.

    A plain member of a union stays the same shape, so it is written only once.
    """
    is_declared_around = any(isinstance(shape, Objects) and shape.declared for shape in context)
    is_plain = keyword in _LISTS and not is_declared_around and objects.required.keys() <= objects.declared.keys()
    if is_plain or not objects.required:
        return objects
    asked = {name: name in objects.declared for name in objects.required}
    return replace(objects, branch_required={**asked, **objects.branch_required})
