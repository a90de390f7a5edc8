"""Finds sets that are empty. "Empty" is always right; "not empty" may only mean that it could not be shown."""

from collections.abc import Callable

from cfgdecode.frontends.json_schema.sets import scalars
from cfgdecode.frontends.json_schema.sets.algebra import Algebra
from cfgdecode.frontends.json_schema.sets.conditions import (
    ALL_OF,
    ANY_OF,
    EVERY,
    FALSE,
    OPTIONAL,
    OTHER_KEYS,
    PRESENT,
    SOME,
    TRUE,
    Condition,
)
from cfgdecode.frontends.json_schema.sets.shapes import (
    ANY_KEY,
    ANYTHING,
    NEVER,
    Arrays,
    Constants,
    Disputed,
    Negation,
    Node,
    Numbers,
    Objects,
    Shape,
    Source,
    Strings,
)

_MAX_DEPTH = 12
_STEPS_PER_REGEX = 30


class Emptiness:
    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self._known: dict[Node, bool] = {NEVER: True, ANYTHING: False}
        self._depth = 0

    def is_empty(self, node: Node) -> bool:
        if node not in self._known:
            if self._depth == _MAX_DEPTH:
                return False
            self._known[node] = False  # A recursive use of the node is assumed not to be empty.
            self._depth += 1
            self._known[node] = all(map(self._is_empty_shape, self.algebra.shapes(node)))
            self._depth -= 1
        return self._known[node]

    def split(self, node: Node, test: Node) -> tuple[Node, Node]:
        """The parts of `node` inside and outside `test`. If one is NEVER, the other is `node` itself."""
        algebra = self.algebra
        algebra.spend(1)
        if _are_copies(node, test):
            return node, NEVER
        if isinstance(test, Negation) and _are_copies(node, test.operand):
            return NEVER, node
        inside = algebra.conjoin(node, test)
        if inside is not node and self.is_empty(inside):
            return NEVER, node
        outside = algebra.conjoin(node, algebra.negate(test))
        if inside is node or self.is_empty(outside):
            return node, NEVER
        return inside, outside

    def other_members(self, objects: Objects, keys: Node = ANY_KEY) -> list[tuple[Node, Node]]:
        """Disjoint sets of `keys`, each with the values that the rules leave it."""
        cells = [(keys, ANYTHING)]
        for ruled, node in sorted(objects.rules, key=lambda rule: rule[1] is NEVER):
            cells = [
                (part, value)
                for cell, old in cells
                for part, value in zip(self.split(cell, ruled), (self.algebra.conjoin(old, node), old), strict=True)
                if part is not NEVER and value is not NEVER
            ]
        return cells

    def settle_names(self, objects: Objects, condition: Condition, value_of: Callable[[str], Node]) -> Condition:
        """`condition`, with the atoms about single names simplified where the rest of the shape decides them."""
        atom, required = self.algebra.conditions.atom, objects.required

        def by_presence(old: Condition) -> Condition:
            if old.kind in (PRESENT, OPTIONAL):
                if old.subject in required:
                    return TRUE if old.node is ANYTHING else atom(PRESENT, old.subject, old.node)
                if value_of(old.subject) is NEVER:
                    return TRUE if old.kind == OPTIONAL else FALSE
            return old

        def by_value(old: Condition) -> Condition:
            if old.kind not in (PRESENT, OPTIONAL) or old.node is ANYTHING or old.node is NEVER:
                return old
            inside, outside = self.split(value_of(old.subject), old.node)
            if inside is NEVER or outside is NEVER:
                return by_presence(atom(old.kind, old.subject, NEVER if inside is NEVER else ANYTHING))
            return old

        def by_shallow_value(old: Condition) -> Condition:
            return by_value(old) if old.kind in (PRESENT, OPTIONAL) and old.node.shallow else old

        for change in by_presence, by_shallow_value, by_value:  # The cheapest first: it often decides everything.
            condition = self.algebra.conditions.rewrite(condition, change)
        return condition

    def spread(self, condition: Condition, names: dict[str, None], others: list[tuple[Node, Node]]) -> Condition:
        """Expands each atom about a set of keys into an atom for each of `names`, and one for the keys in `others`."""
        algebra, conditions = self.algebra, self.algebra.conditions

        def change(old: Condition) -> Condition:
            joint, single = (ANY_OF, PRESENT) if old.kind == SOME else (ALL_OF, OPTIONAL)
            algebra.spend(len(names))
            parts = [conditions.atom(single, name, old.node) for name in names if algebra.has_key(old.subject, name)]
            deciding = algebra.negate(old.node) if old.kind == EVERY else old.node
            for keys, value in others:
                if not any(self.is_empty(algebra.conjoin(*pair)) for pair in ((value, deciding), (keys, old.subject))):
                    return conditions.join(joint, [*parts, old])
            return conditions.join(joint, parts)

        return conditions.rewrite(condition, change, {OTHER_KEYS})

    def _is_empty_shape(self, shape: Shape) -> bool:
        if isinstance(shape, Disputed):
            return self._is_empty_shape(shape.outer)
        if isinstance(shape, Constants):
            return False
        if isinstance(shape, Strings):
            self.algebra.spend(_STEPS_PER_REGEX * len(shape.matched + shape.unmatched))
            return scalars.string_regex(shape, sure=False) is None
        if isinstance(shape, Numbers):
            few = scalars.list_numbers(shape, 8)
            return few is not None and next(few, None) is None
        if isinstance(shape, Arrays):
            return self._is_empty_arrays(shape)
        return self._is_empty_objects(shape)

    def _is_empty_arrays(self, arrays: Arrays) -> bool:
        items = (*arrays.prefix, arrays.rest)
        return any(map(self.is_empty, items[: arrays.least])) or any(
            all(self.is_empty(self.algebra.conjoin(item, node)) for item in (*arrays.prefix[start:], arrays.rest))
            for start, node, least, _ in arrays.contains
            if least
        )

    def _is_empty_objects(self, objects: Objects) -> bool:
        def value_of(name: str) -> Node:
            return self.algebra.value_of(objects, name)

        if any(self.is_empty(value_of(name)) for name in objects.required):
            return True
        condition = self.settle_names(objects, objects.condition, value_of)
        if OTHER_KEYS in condition.topics:
            condition = self.spread(condition, dict.fromkeys(objects.properties), self.other_members(objects))
            condition = self.settle_names(objects, condition, value_of)
        return condition is FALSE


def _are_copies(a: Node, b: Node) -> bool:
    """Whether two subschemas are written alike, as in the branches of a oneOf. `repr` tells 1 from true."""
    if not isinstance(a, Source) or not isinstance(b, Source) or a.scope is not b.scope:
        return False
    return a.raw == b.raw and repr(a.raw) == repr(b.raw)
