"""What a schema means: a set of JSON values, as a union of shapes of one kind each.

Nodes are expanded into shapes on demand, one level at a time, which is what lets them be recursive.
Nodes and shapes compare by identity, and a shape never changes once another can see it.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

from cfgdecode.frontends.json_schema.sets.conditions import TRUE, Condition
from cfgdecode.frontends.json_schema.sets.strings import Language

KINDS = OBJECT, ARRAY, STRING, NUMBER, BOOLEAN, NULL = range(6)
ENDLESS = 2**64  # Stands for no upper bound on a count.

Exact = int | Decimal
Raw = dict[str, Any]


class Node:
    """A set of values. It is `shallow` if expanding it cannot lead into a subschema."""

    __slots__ = ("shallow", "shapes")

    def __init__(self, shapes: list[Shape] | None, shallow: bool = True) -> None:
        self.shapes, self.shallow = shapes, shallow


class Source(Node):
    """A subschema as it is written. `scope` belongs to the reader, and is not interpreted here."""

    __slots__ = ("keywords", "raw", "scope")

    def __init__(self, raw: Raw, keywords: frozenset[str], scope: Any, shallow: bool) -> None:
        self.shapes = None
        self.shallow = shallow
        self.raw = raw
        self.keywords = keywords
        self.scope = scope


class Conjunction(Node):
    """An intersection.

    `parts` are in the order in which they declare properties. `start` is the intersection of the first few parts, whose
    expansion is reused.
    """

    __slots__ = ("parts", "start")

    def __init__(self, parts: tuple[Node, ...], start: Node, shallow: bool) -> None:
        super().__init__(None, shallow)
        self.parts, self.start = parts, start


class Disjunction(Node):
    __slots__ = ("options",)

    def __init__(self, options: list[Node]) -> None:
        super().__init__(None, False)
        self.options = options


class Negation(Node):
    __slots__ = ("operand",)

    def __init__(self, operand: Node) -> None:
        super().__init__(None, operand.shallow)
        self.operand = operand


@dataclass(eq=False, slots=True)
class Constants:
    """Scalars of one kind. Each exact value maps to the value as the schema wrote it."""

    kind: int
    values: dict[Any, Any]


@dataclass(eq=False, slots=True)
class Strings:
    kind: ClassVar[int] = STRING
    least: int = 0
    most: int = ENDLESS
    matched: tuple[Language, ...] = ()
    unmatched: tuple[Language, ...] = ()
    excluded: frozenset[str] = frozenset()


class Bound(NamedTuple):
    value: Exact
    exclusive: bool


@dataclass(eq=False, slots=True)
class Numbers:
    """Multiples of `step` but of no `excluded_steps`. If `integer`, the step is whole and no fraction is written."""

    kind: ClassVar[int] = NUMBER
    low: Bound | None = None
    high: Bound | None = None
    step: Fraction | None = None
    excluded_steps: tuple[Fraction, ...] = ()
    integer: bool = False
    origin: Raw | None = None  # The subschema with multipleOf, for errors.


class Contains(NamedTuple):
    """A `contains` constraint: from `least` to `most` of the items from index `start` on are in `node`."""

    start: int
    node: Node
    least: int
    most: int


NO_NAMES: Mapping[str, Any] = {}
NEVER = Node([])
ANYTHING = Node([])


@dataclass(eq=False, slots=True)
class Arrays:
    kind: ClassVar[int] = ARRAY
    prefix: tuple[Node, ...] = ()
    rest: Node = ANYTHING
    least: int = 0
    most: int = ENDLESS
    contains: tuple[Contains, ...] = ()
    unique: Raw | None = None  # The subschema with uniqueItems, if the items must differ.
    repeating: Raw | None = None  # The subschema with uniqueItems, if it is negated and so an item must repeat.
    evaluated: tuple[int | Node, ...] = ()  # For unevaluatedItems: lengths of prefixes, and what `contains` saw.
    constant: Hashable = None  # Set if the shape has at most one value. Equal values have equal keys here.

    def item(self, index: int) -> Node:
        return self.prefix[index] if index < len(self.prefix) else self.rest


@dataclass(eq=False, slots=True)
class Objects:
    """A name in `properties` is constrained only there. Each (keys, value) in `rules` constrains the other names."""

    kind: ClassVar[int] = OBJECT
    properties: Mapping[str, Node]
    required: Mapping[str, None]
    # The next three fields do not change which objects are valid, only which keys are written, and in what order.
    declared: Mapping[str, Any]
    branch_names: Mapping[str, Condition]  # Names that only some alternatives ask for, each with its condition.
    extra_keys: tuple[Node, ...] | None = None  # The other keys that the schema describes; None if it lists no keys.
    rules: tuple[tuple[Node, Node], ...] = ()
    condition: Condition = TRUE
    evaluated: tuple[Node, ...] = ()  # For unevaluatedProperties: sets of keys.
    constant: Hashable = None
    origin: Raw | None = None  # The subschema with minProperties or maxProperties, for errors.
    # The names that only a branch, such as `then`, requires. Each maps to whether only that branch declares it too. If
    # not, a model may skip the key before it has chosen the branch, so the flexible order lets later keys come first.
    branch_required: Mapping[str, bool] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Disputed:
    """Values of `outer` that are valid to some validators and not to others, since only some of them know `keyword`.

    They are never written. But they are not surely invalid either, so they are disputed in the complement too.
    """

    kind: int
    outer: Shape
    keyword: str


Shape = Constants | Strings | Numbers | Arrays | Objects | Disputed

ALL_OBJECTS = Objects(NO_NAMES, NO_NAMES, NO_NAMES, NO_NAMES)
ALL_ARRAYS = Arrays()
ALL_STRINGS = Strings()
ALL_NUMBERS = Numbers()
ALL_INTEGERS = Numbers(step=Fraction(1), integer=True)
ALL_BOOLEANS = Constants(BOOLEAN, {True: True, False: False})
ALL_NULLS = Constants(NULL, {None: None})
WHOLE_KINDS: list[Shape] = [ALL_OBJECTS, ALL_ARRAYS, ALL_STRINGS, ALL_NUMBERS, ALL_BOOLEANS, ALL_NULLS]
ANYTHING.shapes = WHOLE_KINDS

TYPES = {
    "object": Node([ALL_OBJECTS]),
    "array": Node([ALL_ARRAYS]),
    "string": Node([ALL_STRINGS]),
    "number": Node([ALL_NUMBERS]),
    "integer": Node([ALL_INTEGERS]),
    "boolean": Node([ALL_BOOLEANS]),
    "null": Node([ALL_NULLS]),
}
ANY_KEY = TYPES["string"]


def outer_shape(shape: Shape) -> Shape:
    """All the values that some validator may take to be in the shape."""
    return shape.outer if isinstance(shape, Disputed) else shape


def conjuncts(node: Node) -> tuple[Node, ...]:
    return node.parts if isinstance(node, Conjunction) else (node,)


def keys_named(names: Mapping[str, Any]) -> Node:
    return Node([Constants(STRING, {name: name for name in names})]) if names else NEVER
