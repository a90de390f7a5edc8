"""Intersection, union and complement of sets of JSON values. All of it is exact."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cfgdecode.frontends.json_schema.budget import Budget
from cfgdecode.frontends.json_schema.sets import arrays, scalars
from cfgdecode.frontends.json_schema.sets.conditions import (
    ALL_OF,
    ANY_OF,
    EVERY,
    FALSE,
    OPTIONAL,
    PRESENT,
    TRUE,
    Condition,
    Conditions,
)
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_OBJECTS,
    ANY_KEY,
    ANYTHING,
    KINDS,
    NEVER,
    NO_NAMES,
    OBJECT,
    WHOLE_KINDS,
    Arrays,
    Conjunction,
    Constants,
    Disjunction,
    Disputed,
    Negation,
    Node,
    Numbers,
    Objects,
    Shape,
    Source,
    Strings,
    conjuncts,
    keys_named,
    outer_shape,
)

# Past this many object shapes, a further union becomes a condition instead of multiplying the shapes.
_MAX_PRODUCT = 24


class Algebra:
    """The set operations, with their caches for one compilation. `read` expands a subschema into shapes."""

    def __init__(self, read: Callable[[Source], list[Shape]], budget: Budget) -> None:
        self._read, self.budget = read, budget
        self.spend: Callable[[int], None] = budget.spend
        self.conditions = Conditions(ANYTHING, NEVER, self.spend)
        self._conjunctions: dict[tuple[Node, ...], Node] = {}
        self._negations: dict[Node, Node] = {ANYTHING: NEVER, NEVER: ANYTHING}
        self._complements: dict[Shape, list[Shape]] = {}
        self._memberships: dict[tuple[Node, str], bool] = {}

    def shapes(self, node: Node) -> list[Shape]:
        if node.shapes is None:
            if isinstance(node, Source):
                node.shapes = self._read(node)
            elif isinstance(node, Conjunction):
                node.shapes = self._expand_conjunction(node)
            elif isinstance(node, Negation):
                node.shapes = self._expand_negation(node)
            else:
                assert isinstance(node, Disjunction)
                node.shapes = self.unite(self.shapes(option) for option in node.options)
        return node.shapes

    def sure_shapes(self, node: Node) -> list[Shape]:
        """The shapes that every validator accepts, and that may therefore be written."""
        return [shape for shape in self.shapes(node) if not isinstance(shape, Disputed)]

    def is_disputed(self, node: Node) -> bool:
        return any(isinstance(shape, Disputed) for shape in self.shapes(node))

    def conjoin(self, a: Node, b: Node) -> Node:
        if b is ANYTHING or a is b or a is NEVER:
            return a
        if a is ANYTHING or b is NEVER:
            return b
        first = conjuncts(a)
        added = [part for part in conjuncts(b) if part not in first]
        if not added:
            return a
        if any(self._negations.get(part) in first for part in added):
            return NEVER
        parts = (*first, *added)
        if parts not in self._conjunctions:
            self.spend(1 + len(parts) // 16)
            self._conjunctions[parts] = Conjunction(parts, a, a.shallow and b.shallow)
        return self._conjunctions[parts]

    def negate(self, node: Node) -> Node:
        if node not in self._negations:
            negation = self._negations[node] = Negation(node)
            self._negations[negation] = node
        return self._negations[node]

    def has_key(self, keys: Node, name: str) -> bool:
        if keys is ANY_KEY:
            return True
        if (keys, name) not in self._memberships:
            self._memberships[keys, name] = self._has_key(keys, name)
        return self._memberships[keys, name]

    def value_of(self, objects: Objects, name: str) -> Node:
        if name in objects.properties:
            return objects.properties[name]
        value = ANYTHING
        for keys, node in objects.rules:
            if self.has_key(keys, name):
                value = self.conjoin(value, node)
        return value

    def intersect(self, first: list[Shape], second: list[Shape]) -> list[Shape]:
        if first is WHOLE_KINDS:
            return second
        if second is WHOLE_KINDS:
            return first
        shapes = self._product(first, second)
        if len(shapes) > _MAX_PRODUCT:
            a, b, product = (sum(shape.kind == OBJECT for shape in side) for side in (first, second, shapes))
            if product > max(_MAX_PRODUCT, a + b):
                return self._product(first, self._folded(second, lambda objects: not objects.evaluated))
        return shapes

    def unite(self, options: Iterable[list[Shape]]) -> list[Shape]:
        shapes: list[Shape] = []
        constants: dict[int, dict[Any, Any]] = {}
        distinct = dict.fromkeys(shape for option in options for shape in option)
        for shape in distinct:
            whole = WHOLE_KINDS[shape.kind]
            if shape is whole or isinstance(shape, Arrays | Objects):
                shapes.append(shape)
            elif whole in distinct:
                continue
            elif isinstance(shape, Constants):
                if shape.kind not in constants:
                    shapes.append(Constants(shape.kind, constants.setdefault(shape.kind, {})))
                constants[shape.kind].update(shape.values)
            else:
                shapes.append(shape)
        return self._folded(shapes, lambda objects: objects.extra_keys is None and not objects.evaluated)

    def meet(self, a: Shape, b: Shape) -> Shape | None:
        """The intersection of two shapes of one kind. None if it is plainly empty."""
        whole = WHOLE_KINDS[a.kind]
        if a is whole or a is b:
            return b
        if b is whole:
            return a
        self.spend(2)
        if isinstance(disputed := a if isinstance(a, Disputed) else b, Disputed):
            outer = self.meet(outer_shape(a), outer_shape(b))
            return outer and Disputed(outer.kind, outer, disputed.keyword)
        if isinstance(a, Constants):
            self.spend(0 if isinstance(b, Constants) else len(a.values) // 16)
            return scalars.meet_constants(a, b)
        if isinstance(b, Constants):
            return self.meet(b, a)
        if isinstance(a, Objects) and isinstance(b, Objects):
            return self._meet_objects(a, b)
        if isinstance(a, Strings) and isinstance(b, Strings):
            return scalars.meet_strings(a, b)
        if isinstance(a, Numbers) and isinstance(b, Numbers):
            return scalars.meet_numbers(a, b)
        assert isinstance(a, Arrays) and isinstance(b, Arrays)
        return arrays.meet(self, a, b)

    def complement(self, shape: Shape) -> list[Shape]:
        """The values of the same kind that are not in `shape`."""
        if shape is WHOLE_KINDS[shape.kind]:
            return []
        if shape not in self._complements:
            if isinstance(shape, Constants):
                shapes = scalars.complement_constants(shape)
            elif isinstance(shape, Strings):
                shapes = scalars.complement_strings(shape)
            elif isinstance(shape, Numbers):
                shapes = scalars.complement_numbers(shape)
            elif isinstance(shape, Arrays):
                shapes = arrays.complement(self, shape)
            elif isinstance(shape, Disputed):
                shapes = [*self.complement(shape.outer), shape]
            else:
                opposite = self.conditions.opposite(self.as_condition(shape), self.negate)
                shapes = self._objects_where(opposite, shape.origin)
            self._complements[shape] = shapes
        return self._complements[shape]

    def subtract(self, shapes: list[Shape], removed: Shape) -> list[Shape]:
        """`shapes`, all of one kind, without `removed`."""
        left: list[Shape] = []
        for shape in shapes:
            left += self._product([shape], self.complement(removed)) if self.meet(shape, removed) else [shape]
        if len(left) < 2 or not isinstance(removed, Arrays | Strings):
            return left
        # The parts of a complement overlap, so most of these products are subsets of another. Drop those.
        kept: list[Shape] = []
        for shape in left:
            self.spend(len(kept))
            if not any(_covers(other, shape) for other in kept):
                kept = [*(other for other in kept if not _covers(shape, other)), shape]
        return kept

    def is_plainly_empty(self, node: Node) -> bool:
        # Only shallow nodes are looked into: any other may be the one that is being expanded.
        return node.shallow and not self.shapes(node)

    def _has_key(self, keys: Node, name: str) -> bool:
        if isinstance(keys, Conjunction):
            return all(self.has_key(part, name) for part in keys.parts)
        if isinstance(keys, Negation):
            return not self.has_key(keys.operand, name)
        return any(
            scalars.has_string(shape, name) if isinstance(shape, Strings) else name in shape.values
            for shape in self.shapes(keys)
            if isinstance(shape, Strings | Constants)
        )

    def _expand_conjunction(self, node: Conjunction) -> list[Shape]:
        shapes, parts = WHOLE_KINDS, node.parts
        if node.start.shapes is not None:
            shapes, parts = node.start.shapes, parts[len(conjuncts(node.start)) :]
        for part in parts:
            if shapes:
                shapes = self.intersect(shapes, self.shapes(part))
        return shapes

    def _expand_negation(self, node: Negation) -> list[Shape]:
        left = [[WHOLE_KINDS[kind]] for kind in KINDS]
        for shape in self.shapes(node.operand):
            left[shape.kind] = self.subtract(left[shape.kind], shape)
        return [shape for shapes in left for shape in shapes]

    def _product(self, first: list[Shape], second: list[Shape]) -> list[Shape]:
        return [met for a in first for b in second if a.kind == b.kind and (met := self.meet(a, b))]

    def _meet_objects(self, a: Objects, b: Objects) -> Objects | None:
        required = {**a.required, **b.required}
        self.spend(len(required) // 4)
        for name in required:
            x, y = self.value_of(a, name), self.value_of(b, name)
            if x is NEVER or y is NEVER:
                return None
            if x is not ANYTHING and y is not ANYTHING and self.is_plainly_empty(self.conjoin(x, y)):
                return None
        properties = {**a.properties, **b.properties}
        self.spend(1 + len(properties) // 8)
        for name in properties if a.rules or b.rules else a.properties.keys() & b.properties.keys():
            properties[name] = self.conjoin(self.value_of(a, name), self.value_of(b, name))
        return Objects(
            properties,
            required,
            {**a.declared, **b.declared},
            self._merge_branch_names(a, b) if a.branch_names or b.branch_names else NO_NAMES,
            b.extra_keys if a.extra_keys is None else a.extra_keys + (b.extra_keys or ()),
            tuple(dict.fromkeys(a.rules + b.rules)),
            self.conditions.join(ALL_OF, (a.condition, b.condition)),
            a.evaluated + b.evaluated,
            a.constant or b.constant,
            a.origin or b.origin,
            _required_by_branches(a, b) if a.branch_required or b.branch_required else NO_NAMES,
        )

    def _merge_branch_names(self, a: Objects, b: Objects) -> Mapping[str, Condition]:
        branch_names: dict[str, Condition] = {}
        for one, other in (a, b), (b, a):
            for name, when in one.branch_names.items():
                if name in other.branch_names or name not in other.declared:
                    branch_names[name] = self.conditions.join(ANY_OF, (branch_names.get(name, FALSE), when))
        return branch_names

    def as_condition(self, objects: Objects) -> Condition:
        atom = self.conditions.atom
        self.spend(len(objects.properties) + len(objects.required))
        parts = [atom(PRESENT, name, objects.properties.get(name, ANYTHING)) for name in objects.required]
        parts += (atom(OPTIONAL, x, node) for x, node in objects.properties.items() if x not in objects.required)
        if objects.rules:
            unnamed = self.negate(keys_named(objects.properties))
            parts += (atom(EVERY, self.conjoin(keys, unnamed), node) for keys, node in objects.rules)
        return self.conditions.join(ALL_OF, (*parts, objects.condition))

    def _objects_where(self, condition: Condition, origin: Any) -> list[Shape]:
        """The objects that meet `condition`. Demands on single keys become properties, so `meet` can see a conflict."""
        if condition is FALSE or condition is TRUE:
            return [ALL_OBJECTS] if condition is TRUE else []
        properties: dict[str, Node] = {}
        required: dict[str, None] = {}
        others = []
        for part in condition.conjuncts():
            if part.kind not in (PRESENT, OPTIONAL):
                others.append(part)
                continue
            properties[part.subject] = self.conjoin(properties.get(part.subject, ANYTHING), part.node)
            if part.kind == PRESENT:
                required[part.subject] = None
        rest = self.conditions.join(ALL_OF, others)
        asked = dict.fromkeys(required, False)
        return [Objects(properties, required, NO_NAMES, NO_NAMES, condition=rest, origin=origin, branch_required=asked)]

    def _folded(self, shapes: list[Shape], may_fold: Callable[[Objects], bool]) -> list[Shape]:
        """The same union, with the objects that `may_fold` merged into one shape whose condition is their union."""
        group = {shape: None for shape in shapes if isinstance(shape, Objects) and may_fold(shape)}
        if len(group) < 2:
            return shapes
        join = self.conditions.join
        options, declared = [], {}
        branch_names: dict[str, list[Condition]] = {}
        extra_keys: tuple[Node, ...] | None = None
        for objects in group:
            options.append(self.as_condition(objects))
            declared.update(dict.fromkeys(objects.declared))
            for name in {**objects.declared, **objects.required, **objects.branch_names}:
                branch_names.setdefault(name, []).append(
                    join(ALL_OF, (options[-1], objects.branch_names.get(name, TRUE)))
                )
            if objects.extra_keys is not None:
                extra_keys = (extra_keys or ()) + objects.extra_keys
        offered = {name: TRUE if len(when) == len(group) else join(ANY_OF, when) for name, when in branch_names.items()}
        origin = next((objects.origin for objects in group if objects.origin), None)
        folded = Objects(NO_NAMES, NO_NAMES, declared, offered, extra_keys, (), join(ANY_OF, options), origin=origin)
        return [folded, *(shape for shape in shapes if shape not in group)]


def _required_by_branches(a: Objects, b: Objects) -> Mapping[str, bool]:
    return {
        name: is_own and name not in other.declared
        for one, other in ((a, b), (b, a))
        for name, is_own in one.branch_required.items()
        if name in other.branch_required or name not in other.required
    }


def _covers(a: Shape, b: Shape) -> bool:
    """Whether `a` is known to include all of `b`. False may mean that it could not be shown."""
    if isinstance(a, Strings) and isinstance(b, Strings):
        return scalars.covers_strings(a, b)
    return isinstance(a, Arrays) and isinstance(b, Arrays) and arrays.covers(a, b)
